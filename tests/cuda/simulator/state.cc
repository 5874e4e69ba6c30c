#include "tests/cuda/simulator/state.h"

#include <cstdlib>
#include <string>

namespace lull::simulator {
namespace {

State& NewState() {
  State& state = *new State;
  const auto read = [](const std::string& name, auto& setting) {
    const char* text = std::getenv(("LULL_SIMULATOR_" + name).c_str());
    if (text != nullptr) setting = std::stoll(text);
  };
  read("SEED", state.seed);
  read("DEVICES", state.settings.devices);
  read("CAPACITY", state.settings.capacity);
  read("ARCHITECTURE", state.settings.architecture);
  read("DRIVER_VERSION", state.settings.driver_version);
  read("INIT_ERROR", state.settings.init_error);
  read("EMPTY_HEURISTICS", state.settings.empty_heuristics);
  read("RELU_DROPS_NAN", state.settings.relu_drops_nan);
  read("FAULT", state.settings.fault);
  read("COMPUTES", state.settings.computes);
  return state;
}

}  // namespace

State& GetState() {
  static State& state = NewState();
  return state;
}

ThreadState& ThisThread() {
  // Leaked, since the destructors of a program's statics call the driver after those of its
  // threads.
  thread_local ThreadState& state = *new ThreadState;
  return state;
}

}  // namespace lull::simulator

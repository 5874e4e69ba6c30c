#include "tests/cuda/simulator/simulator.h"

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>

#include "tests/cuda/simulator/rules.h"
#include "tests/cuda/simulator/services.h"

namespace lull::simulator {
namespace {

const Services& Find() {
  const char* path = std::getenv("LULL_CUDA_PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    void* const driver = dlopen((folder + "/libcuda.so.1").c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const found = driver != nullptr ? dlsym(driver, "kSimulatorServices") : nullptr;
    if (found != nullptr) return *static_cast<const Services*>(found);
  }
  Fail("no folder of LULL_CUDA_PATH has the simulated driver");
}

}  // namespace

const Services& GetServices() {
  static const Services& services = Find();
  return services;
}

Settings& GetSettings() { return GetServices().settings(); }
Counters GetCounters() { return GetServices().counters(); }
std::vector<std::string> LoadedImages() { return GetServices().images(); }

}  // namespace lull::simulator

// A training run that resumes from its checkpoint, and whose last rank can be made to go wrong.
//
// Usage: job CHECKPOINT STEPS plain|sharded|noisy [FAULT]. Each rank prints its final weights.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>

#include "lull/lull.h"
#include "lull/mpi.h"

namespace {

namespace distributed = lull::distributed;
using lull::Tensor;

constexpr int kFaultyStep = 5;

void Print(const char* what, const Tensor& x) {
  std::string line = what;
  for (const float element : x.to_vector()) line += " " + std::to_string(element);
  std::fputs((line + "\n").c_str(), stdout);  // In one piece, since ranks share the output.
  std::fflush(stdout);
}

void Train(const std::string& path, int steps, const std::string& kind, const std::string& fault) {
  distributed::init();
  distributed::seed(3);
  const lull::Parameters parameters;
  const lull::nn::Linear layer(parameters, 3, 3);
  distributed::DataParallel adam(lull::optim::Adam(parameters.trainable(), {.learning_rate = 0.1}),
                                 {.shard_state = kind != "plain"});
  int i = std::filesystem::exists(path)
              ? distributed::load_checkpoint(path, parameters, adam).at("step").item<int>()
              : 0;
  const bool is_last = distributed::rank() == distributed::world_size() - 1;
  for (; i < steps; ++i) {
    const lull::Step step;
    const auto suffers = [&](const char* name) {
      return is_last && i == kFaultyStep && fault == name;
    };
    if (suffers("dies")) std::raise(SIGKILL);
    if (suffers("crashes")) std::abort();
    if (suffers("stalls")) pause();
    if (suffers("rate")) adam.set_learning_rate(0.5);
    if (suffers("ends")) return;
    if (suffers("throws")) throw std::runtime_error("no data");
    distributed::all_reduce(lull::zeros({suffers("shape") ? 3 : 2}));
    const Tensor x =
        distributed::shard(reshape(sin(lull::arange(12, lull::f32) * (i + 1)), {4, 3}));
    const Tensor labels = distributed::shard(lull::tensor({0, 1, 2, suffers("label") ? 731 : 1}));
    Tensor loss = cross_entropy(layer(dropout(x, kind == "noisy" ? 0.5 : 0)), labels);
    // No gradient depends on this index.
    loss += take(lull::zeros({2}), lull::tensor(suffers("index") ? 731 : 0));
    std::optional<lull::DebugMode> debug;
    if (suffers("nan")) debug.emplace();
    loss += where(lull::tensor(true), 0, log(lull::tensor(suffers("nan") ? -1.0 : 1.0)));
    try {
      adam.minimize(loss);
    } catch (const lull::Error&) {
      Print("stopped at", layer.weight);
      throw;
    }
    if (i % 2 == 1)
      distributed::save_checkpoint(path, parameters, adam, {{"step", lull::tensor(i + 1)}});
  }
  Print("weights", layer.weight);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::invalid_argument("too few arguments");
  Train(argv[1], std::stoi(argv[2]), argv[3], argc > 4 ? argv[4] : "");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error on %d: %s\n", distributed::rank(), error.what());
  return 1;
}

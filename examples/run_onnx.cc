// Runs any ONNX file on .npy inputs, and prints its outputs' shapes and its time.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "examples/common/flags.h"
#include "lull/onnx.h"

namespace {

using namespace lull;
using Paths = std::vector<std::filesystem::path>;

NamedTensors load_inputs(const onnx::Model& model, const Paths& paths) {
  if (paths.size() != model.inputs().size()) {
    std::ostringstream message;
    message << "the model needs a .npy file for each of its inputs, in this order:";
    for (const std::string& name : model.inputs())
      message << "\n  " << name << ": " << model.spec(name);
    throw std::invalid_argument(message.str());
  }
  NamedTensors inputs;
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string& name = model.inputs()[i];
    const Tensor x = load_array(paths[i]);
    // NumPy's floats are f64 by default.
    eval(inputs[name] = x.dtype() == f64 ? x.to(model.spec(name).dtype.value_or(f64)) : x);
  }
  return inputs;
}

void run(const std::string& path, const Paths& paths, int runs, const std::string& output) {
  const onnx::Model model(path);
  const NamedTensors given = load_inputs(model, paths);
  NamedTensors results;
  std::vector<double> times(runs);
  for (double& ms : times) {
    // A new tensor each time, or the memo would serve the whole model.
    NamedTensors inputs;
    for (const auto& [name, x] : given) {
      const Span<std::byte> bytes = as_span<std::byte>(x);
      inputs[name] = borrow(bytes.data(), x.shape(), x.dtype(), [bytes] {}).to(x.device());
    }
    const auto start = std::chrono::steady_clock::now();
    results = model(inputs);
    Tensors all;
    for (const auto& [name, y] : results) all.push_back(y);
    eval(all);
    ms =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  for (const std::string& name : model.outputs())
    std::cout << name << ": " << results[name].dtype() << " " << results[name].shape() << '\n';
  const double first = times[0];
  std::ranges::sort(times);
  std::printf("The first run took %.3f ms, and the median of %d took %.3f ms.\n", first, runs,
              times[runs / 2]);
  if (!output.empty()) save(output, results);
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("run_onnx", "Runs an ONNX model, and prints its time.");
  std::filesystem::path model, output;
  Paths inputs;
  int runs = 20;
  flags.add("model", model, "an ONNX file");
  flags.add("inputs", inputs, "a .npy file for each of its inputs, in their order");
  flags.add("--runs", runs, 1, "how often to run it");
  flags.add("--output", output, "a .npz or .safetensors file for its outputs");
  flags.require("model");
  if (!flags.parse(argc, argv)) return 0;
  const Defaults on(flags.device());
  run(model, inputs, runs, output);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "run_onnx: %s\n", error.what());
  return 1;
}

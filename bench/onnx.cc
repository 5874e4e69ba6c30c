// lull's side of bench/compare onnx. Usage: onnx MODEL INPUTS.npz OUTPUT.npy [--profile]
#include "lull/onnx.h"

#include <exception>
#include <iostream>
#include <optional>
#include <string>

#include "bench/report.h"

namespace {

using namespace lull;

constexpr double kMilliseconds = 2000;
constexpr size_t kLeastRuns = 6;

// New values at each call, so that the memo serves none of them.
Tensor run(const onnx::Model& model, const NamedTensors& given) {
  NamedTensors inputs;
  for (const auto& [name, x] : given)
    inputs[name] = borrow(as_span<std::byte>(x).data(), x.shape(), x.dtype(), nullptr);
  Tensor y = model(inputs).at(model.outputs()[0]);
  eval(y);
  return y;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: onnx MODEL INPUTS.npz OUTPUT.npy [--profile]");
  const NamedTensors inputs = load(argv[2]);
  for (const auto& [name, x] : inputs) eval(x);
  bench::Report report;
  std::optional<onnx::Model> model;
  Tensor y;
  report["first_ms"] = {bench::milliseconds_of([&] { y = run(model.emplace(argv[1]), inputs); })};
  std::vector<double>& times = report["ms"];
  double spent = 0;
  while (spent < kMilliseconds || times.size() < kLeastRuns)
    spent += times.emplace_back(bench::milliseconds_of([&] { y = run(*model, inputs); }));
  save_array(argv[3], y);
  if (argc > 4) std::cerr << profile([&] { run(*model, inputs); });
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

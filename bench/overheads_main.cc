// Prints what forward mode, profiling, Autocast, automatic checkpoints and a large table cost, as
// JSON. Each entry has the figure without the feature, the figure with it, and their ratio.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <iostream>
#include <optional>
#include <vector>

#include "bench/data_stream.h"
#include "bench/inputs.h"
#include "bench/workloads.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;
using lull::Tensors;

struct Figures {
  double plain, changed, ratio;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Milliseconds, and the median ratio of interleaved pairs, after two of those for warming up.
Figures compare(int pairs, const std::function<void(bool changed)>& step) {
  const auto time = [&](bool changed) {
    const auto start = std::chrono::steady_clock::now();
    step(changed);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  };
  std::vector<double> plain, changed, ratios;
  for (int pair = -2; pair < pairs; ++pair) {
    const double without = time(false), with = time(true);
    if (pair < 0) continue;
    plain.push_back(without);
    changed.push_back(with);
    ratios.push_back(with / without);
  }
  return {median(plain), median(changed), median(ratios)};
}

// The model of `mlp`, with a tangent for each weight and bias.
Figures forward_mode() {
  bench::DataStream stream;
  Tensors weights, directions;
  for (const lull::Shape& shape :
       {lull::Shape{256, 784}, {256}, {128, 256}, {128}, {10, 128}, {10}}) {
    weights.push_back(bench::uniform(stream, shape, 0.05));
    directions.push_back(bench::uniform(stream, shape));
  }
  const Tensor x = bench::uniform(stream, {128, 784});
  int steps = 0;
  const lull::MultiFunction logits = [&](const Tensors& w) {
    const Tensor h = relu(linear(relu(linear(x * bench::drift(steps++), w[0], w[1])), w[2], w[3]));
    return Tensors{linear(h, w[4], w[5])};
  };
  return compare(501, [&](bool forward) {
    const lull::Step step;
    if (!forward) return eval(logits(weights));
    const auto [values, tangents] = jvp(logits, weights, directions);
    lull::eval({values[0], tangents[0]});
  });
}

Figures profiling() {
  const bench::Workload gpt = bench::workloads().at("gpt").make();
  int steps = 0;
  const auto step = [&] { gpt.step(steps++); };
  return compare(31, [&](bool profiled) { profiled ? void(lull::profile(step)) : step(); });
}

Figures autocast() {
  const bench::Workload gpt = bench::workloads().at("gpt").make();
  int steps = 0;
  return compare(31, [&](bool narrow) {
    std::optional<lull::Autocast> guard;
    if (narrow) guard.emplace(lull::bf16);
    gpt.step(steps++);
  });
}

// The time and the peak megabytes, beyond the weights and their gradients, of 64 layers with
// dropout.
std::pair<Figures, Figures> checkpoints() {
  constexpr int width = 256, batch = 4096;
  bench::DataStream stream;
  lull::Variables weights;
  weights.reserve(64);
  for (int layer = 0; layer < 64; ++layer)
    weights.emplace_back(bench::uniform(stream, {width, width}, 0.06));
  const Tensor x = bench::uniform(stream, {batch, width});
  Figures memory{};
  const Figures time = compare(7, [&](bool automatic) {
    for (lull::Variable& weight : weights) weight.clear_grad();
    lull::reset_peak_memory();
    const lull::AutoCheckpoint guard(automatic);
    const lull::Step step;
    Tensor h = x;
    for (const lull::Variable& weight : weights) h = dropout(tanh(linear(h, weight)), 0.1);
    h = mean(square(h));
    backward(h);
    const lull::Memory after = lull::memory();
    (automatic ? memory.changed : memory.plain) =
        static_cast<double>(after.peak_bytes - after.bytes) / 1e6;
  });
  memory.ratio = memory.changed / memory.plain;
  return {time, memory};
}

Figures large_table() {
  const std::array tables = {bench::embedding(10'000), bench::embedding(1'000'000)};
  int steps = 0;
  return compare(1001, [&](bool large) { tables[large ? 1 : 0].step(steps++ / 2); });
}

void print(const char* before, const char* name, const Figures& figures) {
  std::printf("%s\"%s\": [%g, %g, %g]", before, name, figures.plain, figures.changed,
              figures.ratio);
}

}  // namespace

int main() try {
  print("{", "forward mode, time", forward_mode());
  print(", ", "profile, time", profiling());
  print(", ", "Autocast, time", autocast());
  const auto [time, memory] = checkpoints();
  print(", ", "AutoCheckpoint, time", time);
  print(", ", "AutoCheckpoint, memory", memory);
  print(", ", "a table of 1,000,000 rows, time", large_table());
  std::puts("}");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "overheads: " << error.what() << '\n';
  return 1;
}

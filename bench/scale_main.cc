// Prints what large graphs and many shapes cost, as JSON.
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/report.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;

// Records about this many nodes.
using Graph = std::function<Tensor(int64_t nodes)>;

double resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages * sysconf(_SC_PAGESIZE));
}

Tensor stored(const lull::Shape& shape) {
  const Tensor x = lull::random::uniform(shape);
  eval(x);
  return x;
}

Tensor chain(int64_t nodes) {
  const Tensor w = stored({16});
  Tensor x = stored({16});
  for (int64_t i = 0; i < nodes; i += 3) x = tanh(x * w + w);
  return x;
}

// Nothing fuses, and nothing is independent.
Tensor recurrence(int64_t nodes) {
  const Tensor w = stored({8, 8});
  Tensor x = stored({1, 8});
  for (int64_t i = 0; i < nodes; i += 2) x = tanh(matmul(x, w));
  return x;
}

// Independent examples of ten layers each, which are batched.
Tensor examples(int64_t nodes) {
  const Tensor w = stored({8, 8});
  lull::Tensors results;
  for (int64_t i = 0; i < nodes; i += 20) {
    Tensor x = lull::tensor({{1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0, static_cast<double>(i)}});
    for (int layer = 0; layer < 10; ++layer) x = tanh(matmul(x, w));
    results.push_back(x);
  }
  return concat(results);
}

// Nanoseconds for each node: to record it, and to plan and run it. The best of several runs.
void time_per_node(const std::string& name, const Graph& graph, bench::Report& report) {
  for (const int64_t nodes : {100'000, 1'000'000}) {
    double recording = 1e9, reading = 1e9;
    for (int run = 0; run < 5; ++run) {
      lull::clear_caches();
      Tensor result;
      recording = std::min(recording, bench::milliseconds_of([&] { result = graph(nodes); }));
      reading = std::min(reading, bench::milliseconds_of([&] { eval(result); }));
    }
    report[name + ", recording"].push_back(recording * 1e6 / static_cast<double>(nodes));
    report[name + ", first read"].push_back(reading * 1e6 / static_cast<double>(nodes));
  }
}

double bytes_per_pending_node() {
  const Tensor warm = chain(1000);
  const double before = resident_bytes();
  const int64_t nodes_before = lull::memory().nodes;
  const Tensor pending = chain(1'000'000);
  return (resident_bytes() - before) / static_cast<double>(lull::memory().nodes - nodes_before);
}

// Resident megabytes after 5,000 and 10,000 training steps, each with shapes of its own.
std::vector<double> megabytes_over_shapes() {
  const lull::Variable filters(stored({16, 4, 3, 3})), weight(stored({8, 16}));
  std::vector<double> megabytes;
  for (int64_t i = 0; i < 10'000; ++i) {
    const lull::Step step;
    const int64_t shuffled = i * 7919 % 10'000;  // So that large ones do not come last.
    const Tensor images = stored({1, 4, 8 + shuffled / 100, 8 + shuffled % 100});
    const Tensor features = mean(relu(conv2d(images, filters)), {2, 3});
    backward(sum(square(linear(features, weight))));
    if (i % 5000 == 4999) megabytes.push_back(resident_bytes() / 1e6);
  }
  return megabytes;
}

}  // namespace

int main(int argc, char** argv) try {
  // Each in a process of its own, since memory that was freed hides what the next one takes.
  const std::string part = argc == 2 ? argv[1] : "";
  bench::Report report;
  // Recording would otherwise compute most of a large graph, in stretches.
  if (part != "shapes") lull::configure({.pending_limit = -1});
  if (part == "node") {
    report["bytes"] = {bytes_per_pending_node()};
  } else if (part == "shapes") {
    report["megabytes"] = megabytes_over_shapes();
  } else if (part == "time") {
    time_per_node("a chain", chain, report);
    time_per_node("a recurrence", recurrence, report);
    time_per_node("examples", examples, report);
  } else {
    throw std::invalid_argument("give one of node, shapes and time");
  }
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "scale: " << error.what() << '\n';
  return 1;
}

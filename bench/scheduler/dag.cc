#include "bench/scheduler/dag.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <queue>
#include <random>
#include <ranges>
#include <stdexcept>
#include <string>
#include <utility>

namespace lull::bench {
namespace {

// Negative predecessors stand for none. Returns the new task.
int32_t Add(Dag& dag, std::vector<int32_t> predecessors, double weight = 1) {
  std::ranges::sort(predecessors);
  int32_t last = -1;
  for (const int32_t before : predecessors) {
    if (before > last) dag.edges.push_back({last = before, dag.tasks()});
  }
  dag.weights.push_back(weight);
  return dag.tasks() - 1;
}

void Chain(Dag& dag, int32_t tasks) {
  for (int32_t i = 0; i < tasks; ++i) Add(dag, {i - 1});
}

// One task, then all but one side by side, then the last.
void Fan(Dag& dag, int32_t tasks) {
  const int32_t source = Add(dag, {});
  std::vector<int32_t> middle(tasks - 2);
  for (int32_t& task : middle) task = Add(dag, {source});
  Add(dag, middle);
}

// From the root to the leaves.
void Tree(Dag& dag, int32_t tasks) {
  for (int32_t i = 0; i < tasks; ++i) Add(dag, {(i + 1) / 2 - 1});
}

// A square, whose last row may be short. A cell waits for those above it and to its left.
void Wavefront(Dag& dag, int32_t tasks) {
  const auto width = static_cast<int32_t>(std::ceil(std::sqrt(tasks)));
  for (int32_t i = 0; i < tasks; ++i) Add(dag, {i - width, i % width == 0 ? -1 : i - 1});
}

// One to four predecessors, from a window that lets both depth and width grow with the size.
void Random(Dag& dag, int32_t tasks) {
  std::mt19937 bits(1);  // The standard fixes its output, but not that of the distributions.
  const auto window = static_cast<uint32_t>(4 * std::sqrt(tasks));
  for (int32_t i = 0; i < tasks; ++i) {
    std::vector<int32_t> predecessors(1 + bits() % 4);
    for (int32_t& before : predecessors) before = i - 1 - static_cast<int32_t>(bits() % window);
    Add(dag, predecessors);
  }
}

// A layer is a product and an activation. Backward, the chain of input gradients sheds a weight
// gradient and an update at each layer; the update waits until the old weight has been read.
void Training(Dag& dag, int32_t tasks) {
  constexpr int32_t kTasksPerLayer = 6;
  constexpr double kElementwise = 0.15, kUpdate = 0.4;
  const int32_t layers = (tasks - 1) / kTasksPerLayer;
  const auto product = [](int32_t layer) { return std::array{1.0, 4.0, 2.0, 0.5}[layer % 4]; };
  std::vector<int32_t> activations = {-1};
  for (int32_t layer = 0; layer < layers; ++layer) {
    const int32_t linear = Add(dag, {activations.back()}, product(layer));
    activations.push_back(Add(dag, {linear}, kElementwise));
  }
  int32_t upstream = activations.back();
  for (int32_t i = layers * kTasksPerLayer; i < tasks; ++i) {  // The loss.
    upstream = Add(dag, {upstream}, kElementwise);
  }
  for (int32_t layer = layers - 1; layer >= 0; --layer) {
    const int32_t delta = Add(dag, {upstream, activations[layer + 1]}, kElementwise);
    upstream = Add(dag, {delta}, product(layer));
    const int32_t weight_gradient = Add(dag, {delta, activations[layer]}, product(layer));
    Add(dag, {weight_gradient, upstream}, kUpdate * product(layer));
  }
}

// The heaviest path that starts with each task.
std::vector<double> Paths(const Dag& dag) {
  std::vector<double> paths = dag.weights;
  for (const auto [before, after] : dag.edges | std::views::reverse) {
    paths[before] = std::max(paths[before], dag.weights[before] + paths[after]);
  }
  return paths;
}

}  // namespace

Dag MakeDag(std::string_view shape, int32_t tasks) {
  constexpr std::array kMakers = {Chain, Fan, Tree, Wavefront, Random, Training};
  const auto* found = std::ranges::find(kShapes, shape);
  if (found == kShapes.end() || tasks < kMinTasks) {
    throw std::invalid_argument("no " + std::string(shape) + " of " + std::to_string(tasks));
  }
  Dag dag;
  kMakers[found - kShapes.begin()](dag, tasks);
  const double mean = std::reduce(dag.weights.begin(), dag.weights.end()) / tasks;
  for (double& weight : dag.weights) weight /= mean;
  return dag;
}

double LowerBound(const Dag& dag, int threads) {
  return std::max(std::ranges::max(Paths(dag)), static_cast<double>(dag.tasks()) / threads);
}

double ListSchedule(const Dag& dag, int threads) {
  const std::vector<double> paths = Paths(dag);
  std::vector<std::vector<int32_t>> successors(dag.tasks());
  std::vector<int32_t> waiting_for(dag.tasks());
  for (const auto [before, after] : dag.edges) {
    successors[before].push_back(after);
    ++waiting_for[after];
  }
  using Entry = std::pair<double, int32_t>;
  std::priority_queue<Entry> ready;                                        // By path.
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> running;  // By end.
  for (int32_t task = 0; task < dag.tasks(); ++task) {
    if (waiting_for[task] == 0) ready.emplace(paths[task], task);
  }
  double now = 0;
  while (!ready.empty() || !running.empty()) {
    for (; !ready.empty() && std::ssize(running) < threads; ready.pop()) {
      running.emplace(now + dag.weights[ready.top().second], ready.top().second);
    }
    for (now = running.top().first; !running.empty() && running.top().first == now; running.pop()) {
      for (const int32_t next : successors[running.top().second]) {
        if (--waiting_for[next] == 0) ready.emplace(paths[next], next);
      }
    }
  }
  return now;
}

}  // namespace lull::bench

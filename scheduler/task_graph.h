// A graph of tasks, prepared once and run many times.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace lull::scheduler {

// Task `after` starts once task `before` has finished.
struct Edge {
  int32_t before, after;
};

// Immutable, so any number of threads may run one at once.
class TaskGraph {
 public:
  TaskGraph() = default;
  // Task i takes about costs_ns[i] on one thread. Takes linear time. Throws std::invalid_argument
  // for a cycle, or for an edge that names no task.
  TaskGraph(std::span<const double> costs_ns, std::span<const Edge> edges);

  // Calls body(task) for each task. A small or serial graph runs on the caller. After an exception
  // no dependent task starts, and it is rethrown once the running tasks have finished.
  void Run(const std::function<void(int32_t)>& body) const;

  // Whether its branches are worth running side by side.
  bool parallel() const { return parallel_; }

 private:
  class Execution;

  std::span<const int32_t> Successors(int32_t task) const {
    return {successors_.data() + first_successor_[task],
            successors_.data() + first_successor_[task + 1]};
  }
  void Sort();

  std::vector<int32_t> first_successor_, successors_;
  std::vector<int32_t> predecessor_counts_;
  std::vector<int32_t> serial_order_;
  std::vector<bool> worth_a_steal_;
  bool parallel_ = false;
};

}  // namespace lull::scheduler

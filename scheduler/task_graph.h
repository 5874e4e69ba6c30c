// A graph of tasks, prepared once and run many times.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace lull::scheduler {

// Task `after` starts once task `before` has finished.
struct Edge {
  int32_t before, after;
};

struct RunOptions {
  // Once this is set, by any thread or a signal handler, no further task starts.
  const std::atomic<bool>* cancel = nullptr;
  // Whether a small or serial graph may run on the caller, with no call into TBB.
  bool may_inline = true;
  // What each task loses if its data was written on another core. Branches must save more.
  double handover_ns = 0;
};

// Any number of threads may run one at once.
class TaskGraph {
 public:
  using Body = std::function<void(int32_t)>;

  TaskGraph() = default;
  // Task i takes about costs_ns[i] on one thread. Takes linear time. Throws std::invalid_argument
  // for a cycle, an edge that names no task, or a cost that is negative or not finite.
  TaskGraph(std::span<const double> costs_ns, std::span<const Edge> edges);
  // For tasks of unknown cost. They count as costly until a run has timed them.
  static TaskGraph WithoutCosts(int32_t tasks, std::span<const Edge> edges);

  // Calls body(task) for each task, which may itself run graphs and loops. Returns false if it was
  // cancelled before every task had started. After an exception no further task starts, and it is
  // rethrown once the running tasks have finished. While it waits, the caller may run tasks of
  // other runs, so it must hold no lock that one of those takes.
  bool Run(const Body& body, const RunOptions& options = {}) const;

  int32_t size() const { return static_cast<int32_t>(serial_order_.size()); }
  // Whether its branches are worth running side by side, by its costs and the last run's time.
  bool parallel() const { return Pays(scale_.Get(), 0); }

 private:
  class ParallelRun;

  // How far a run has come.
  struct Progress {
    int32_t done = 0;
    double work_ns = 0;  // Summed over threads; 0 if it was not timed.
    double scale = 1;    // The best guess for the rest.
  };

  // Measured time over stated cost. Runs share it, and it only ever guides them.
  class Scale {
   public:
    Scale() = default;
    // A graph may be copied while it runs.
    Scale(const Scale& other) noexcept : value_(other.Get()) {}
    Scale& operator=(const Scale& other) noexcept {
      Set(other.Get());
      return *this;
    }

    float Get() const { return value_.load(std::memory_order_relaxed); }
    void Set(float value) const { value_.store(value, std::memory_order_relaxed); }

   private:
    mutable std::atomic<float> value_ = 1;
  };

  std::span<const int32_t> Successors(int32_t task) const {
    return {successors_.data() + first_successor_[task],
            successors_.data() + first_successor_[task + 1]};
  }
  void Link(std::span<const Edge> edges);
  void Sort();
  void Weigh();
  bool Pays(double scale, double handover_ns) const;
  void Learn(double work_ns) const;
  // Stops early if it is cancelled, or if it is `timed` and the rest is worth a parallel run.
  Progress RunSerially(const Body& body, const std::atomic<bool>& cancel, bool timed,
                       double handover_ns) const;
  // Goes on from a serial run.
  Progress RunInParallel(const Body& body, const std::atomic<bool>& cancel, Progress from) const;

  std::vector<int32_t> first_successor_, successors_;
  std::vector<int32_t> predecessor_counts_;
  std::vector<int32_t> serial_order_, roots_;
  std::vector<float> cost_ns_;
  std::vector<float> path_ns_;  // The costliest path that starts with the task.
  double total_ns_ = 0;
  double slack_ns_ = 0;  // The work off the critical path.
  Scale scale_;
};

}  // namespace lull::scheduler

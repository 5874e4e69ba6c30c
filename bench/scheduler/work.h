// The task body that every runner calls.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "bench/scheduler/dag.h"

namespace lull::bench {

class Work {
 public:
  // A task takes its weight times `task_ns`. The graph must outlive this.
  Work(const Dag& dag, double task_ns);

  const Dag& dag() const { return dag_; }
  double task_ns() const { return task_ns_; }

  // Spins on the clock, so its length does not follow the processor's speed. It is never inlined,
  // so that an empty task costs every runner one call.
  [[gnu::noinline]] void Do(int32_t task);

  // Watches one run, and says what was wrong with it; empty if each task ran once, in a legal
  // order. It allocates nothing unless something was wrong.
  std::string Check(const std::function<void()>& run);

 private:
  struct Record {
    std::atomic<int32_t> runs;
    std::atomic<int64_t> start, end;  // In events.
  };

  void Spin(int32_t task) const;

  const Dag& dag_;
  double task_ns_;
  std::vector<uint32_t> ticks_;  // Empty for empty tasks.
  std::vector<Record> records_;
  bool watching_ = false;
  alignas(64) std::atomic<int64_t> events_ = 0;
};

}  // namespace lull::bench

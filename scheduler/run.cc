// The two ways to run a graph: in order on the caller, and by counting dependencies in the arena.
#include <algorithm>
#include <chrono>
#include <utility>

#include "scheduler/arena.h"
#include "scheduler/task_graph.h"
#include "scheduler/threads.h"

namespace lull::scheduler {
namespace {

// A steal costs about 1 us, so less work than this stays with the thread that made it ready.
constexpr double kMinStolenNs = 2000;
// A task this long goes to TBB by itself. Shorter ones wait in their thread's own queue.
constexpr double kMinSpawnedNs = 5000;
// A look at the clock costs as much as ten empty tasks, so the looks grow this much further apart.
constexpr int64_t kLapGrowth = 4;
constexpr int64_t kMaxLap = 4096;

class Stopwatch {
 public:
  // The time since the last lap.
  double Lap() {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double, std::nano>(now - std::exchange(last_, now)).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace

TaskGraph::Progress TaskGraph::RunSerially(const Body& body, const std::atomic<bool>& cancel,
                                           bool timed) const {
  Progress progress;
  // Returns the stated cost of what it ran.
  const auto run_until = [&](int64_t end) {
    float stated_ns = 0;
    int32_t done = progress.done;
    for (; done < end && !cancel.load(std::memory_order_relaxed); ++done) {
      stated_ns += cost_ns_[serial_order_[done]];
      body(serial_order_[done]);
    }
    progress.done = done;
    return stated_ns;
  };
  if (!timed) {
    run_until(size());
    return progress;
  }
  Stopwatch stopwatch;
  double last_scale = 0;
  for (int64_t lap = 1; progress.done < size() && !cancel;
       lap = std::min(lap * kLapGrowth, kMaxLap)) {
    const double stated_ns = run_until(std::min<int64_t>(progress.done + lap, size()));
    const double lap_ns = stopwatch.Lap();
    progress.work_ns += lap_ns;
    // One slow lap may only have been preempted, or have met a cold cache.
    const double scale = lap_ns / std::max(stated_ns, 1.0);
    progress.scale = std::min(scale, std::exchange(last_scale, scale));
    if (progress.work_ns > kMinStolenNs && Pays(progress.scale)) break;
  }
  return progress;
}

class TaskGraph::ParallelRun {
 public:
  ParallelRun(const TaskGraph& graph, const Body& body, const std::atomic<bool>& cancel,
              Progress from)
      : graph_(graph),
        body_(body),
        cancel_(cancel),
        min_stolen_ns_(static_cast<float>(kMinStolenNs / from.scale)),
        min_spawned_ns_(static_cast<float>(kMinSpawnedNs / from.scale)),
        waiting_for_(graph.predecessor_counts_),
        done_(from.done),
        work_ns_(static_cast<int64_t>(from.work_ns)) {}

  Progress Run() {
    const std::vector<int32_t> ready = ReadyAfterSerialRun();
    ForkAndJoin([&](tbb::task_group& group) {
      group_ = &group;
      Queue queue;
      for (const int32_t task : ready) Offer(task, queue);
      Drain(queue);
    });
    return {done_, static_cast<double>(work_ns_)};
  }

 private:
  // What one thread will run itself: cheap tasks, oldest first, and then one costly one.
  struct Queue {
    std::vector<int32_t> cheap;
    size_t next = 0;
    int32_t costly = -1;

    size_t waiting() const { return cheap.size() - next; }
  };

  std::vector<int32_t> ReadyAfterSerialRun() {
    if (done_ == 0) return graph_.roots_;
    const std::span<const int32_t> order = graph_.serial_order_;
    for (const int32_t task : order.first(done_)) {
      for (const int32_t next : graph_.Successors(task)) --waiting_for_[next];
    }
    std::vector<int32_t> ready;
    for (const int32_t task : order.subspan(done_)) {
      if (waiting_for_[task] == 0) ready.push_back(task);
    }
    return ready;
  }

  void Spawn(Queue queue) {
    queues_.fetch_add(1, std::memory_order_relaxed);
    // TBB calls a task as const, though only once.
    group_->run([this, own = std::move(queue)] { Drain(const_cast<Queue&>(own)); });
  }

  void Offer(int32_t task, Queue& queue) {
    if (graph_.cost_ns_[task] < min_spawned_ns_) {
      queue.cheap.push_back(task);
    } else if (queue.costly < 0) {
      queue.costly = task;
    } else {
      Spawn({.costly = task});
    }
  }

  // Gives an idle thread the costly task, or else the later half of the cheap ones.
  void Share(Queue& queue) {
    if (queue.costly >= 0) return Spawn({.costly = std::exchange(queue.costly, -1)});
    const auto count = static_cast<ptrdiff_t>(queue.waiting() / 2);
    if (count == 0) return;
    const auto half = queue.cheap.end() - count;
    if (graph_.path_ns_[*half] * static_cast<float>(count) < min_stolen_ns_) return;
    Spawn({.cheap = {half, queue.cheap.end()}});
    queue.cheap.erase(half, queue.cheap.end());
  }

  // Returns -1 if it is empty.
  int32_t Pop(Queue& queue) {
    if (queue.waiting() == 0) return std::exchange(queue.costly, -1);
    if (queues_.load(std::memory_order_relaxed) < threads_) Share(queue);
    const int32_t task = queue.cheap[queue.next++];
    if (queue.waiting() == 0) {
      queue.cheap.clear();
      queue.next = 0;
    }
    return task;
  }

  void Drain(Queue& queue) {
    Stopwatch stopwatch;
    int32_t done = 0;
    for (int32_t task = Pop(queue); task >= 0 && !Stopped(); task = Pop(queue), ++done) {
      try {
        body_(task);
      } catch (...) {
        failed_ = true;
        throw;
      }
      for (const int32_t next : graph_.Successors(task)) {
        if (Arrive(next)) Offer(next, queue);
      }
    }
    queues_.fetch_sub(1, std::memory_order_relaxed);
    done_.fetch_add(done, std::memory_order_relaxed);
    work_ns_.fetch_add(static_cast<int64_t>(stopwatch.Lap()), std::memory_order_relaxed);
  }

  // Whether that was the last task that it waited for. The last one need not write.
  bool Arrive(int32_t task) {
    const std::atomic_ref waiting_for(waiting_for_[task]);
    return waiting_for.load(std::memory_order_acquire) == 1 ||
           waiting_for.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  bool Stopped() const {
    return failed_.load(std::memory_order_relaxed) || cancel_.load(std::memory_order_relaxed);
  }

  const TaskGraph& graph_;
  const Body& body_;
  const std::atomic<bool>& cancel_;
  const float min_stolen_ns_, min_spawned_ns_;  // In the units of the stated costs.
  const int threads_ = Threads();
  std::vector<int32_t> waiting_for_;
  tbb::task_group* group_ = nullptr;
  std::atomic<bool> failed_ = false;

  // Written as queues start and end, so kept off the line that every task reads.
  alignas(64) std::atomic<int> queues_ = 1;  // Spawned or running.
  std::atomic<int32_t> done_;
  std::atomic<int64_t> work_ns_;
};

TaskGraph::Progress TaskGraph::RunInParallel(const Body& body, const std::atomic<bool>& cancel,
                                             Progress from) const {
  return ParallelRun(*this, body, cancel, from).Run();
}

}  // namespace lull::scheduler

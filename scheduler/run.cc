// The two ways to run a graph: in order on the caller, and by counting dependencies in the arena.
#include <oneapi/tbb/spin_mutex.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "scheduler/arena.h"
#include "scheduler/task_graph.h"
#include "scheduler/threads.h"

namespace lull::scheduler {
namespace {

// Less work than this stays with the thread that made it ready, since passing it on costs as much.
constexpr double kMinStolenNs = 1500;
// A task is always within every thread's reach if it takes this long for each thread, since all of
// them share the pool's lock.
constexpr double kMinPooledNsPerThread = 400;
// Twice the time of a steal. Any longer would hold up the loops inside tasks, which need this
// thread.
constexpr double kPatienceNs = 2000;
// A look at the clock costs as much as ten empty tasks, so the looks grow this much further apart.
constexpr int64_t kLapGrowth = 4;
constexpr int64_t kMaxLap = 4096;

constexpr int32_t kNone = -1;

// For a count that is written under a lock.
int Read(const std::atomic<int>& count) { return count.load(std::memory_order_relaxed); }
void Add(std::atomic<int>& count, int change) {
  count.store(Read(count) + change, std::memory_order_relaxed);
}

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
                                           bool timed, double handover_ns) const {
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
    if (progress.work_ns > kMinStolenNs && Pays(progress.scale, handover_ns)) break;
  }
  return progress;
}

// Each worker, a TBB task, drains a queue of its own and then takes more from a shared pool. Costly
// tasks go to the pool as they become ready, and cheap ones only when a thread has nothing to do.
class TaskGraph::ParallelRun {
 public:
  ParallelRun(const TaskGraph& graph, const Body& body, const std::atomic<bool>& cancel,
              Progress from)
      : graph_(graph),
        body_(body),
        cancel_(cancel),
        min_stolen_ns_(static_cast<float>(kMinStolenNs / from.scale)),
        min_pooled_ns_(static_cast<float>(kMinPooledNsPerThread * Threads() / from.scale)),
        state_(graph.predecessor_counts_),
        progress_(from) {}

  Progress Run() {
    ForkAndJoin([&](Group& group) {
      group_ = &group;
      Work(FirstQueue());
    });
    return progress_;
  }

 private:
  // Ready tasks, oldest first, linked through state_.
  struct List {
    int32_t first = kNone, last = kNone, size = 0;
  };
  // What one thread will run itself: cheap tasks, and then one costly one.
  struct Queue {
    List cheap;
    int32_t costly = kNone;

    bool empty() const { return cheap.size == 0 && costly == kNone; }
  };

  void Append(List& list, const List& more) {
    (list.size == 0 ? list.first : state_[list.last]) = more.first;
    list.last = more.last;
    list.size += more.size;
  }

  List RemoveFirst(List& list, int32_t count) {
    List front{list.first, list.first, count};
    for (int32_t i = 1; i < count; ++i) front.last = state_[front.last];
    list.first = state_[front.last];
    list.size -= count;
    return front;
  }

  // What is ready after the serial run, if there was one.
  Queue FirstQueue() {
    const std::span<const int32_t> order = graph_.serial_order_;
    const int32_t done = progress_.done;
    for (const int32_t task : order.first(done)) {
      for (const int32_t next : graph_.Successors(task)) --state_[next];
    }
    // Found before any is offered, since other threads then change the counts.
    List ready;
    for (const int32_t task : done == 0 ? std::span(graph_.roots_) : order.subspan(done)) {
      if (state_[task] == 0) Append(ready, {task, task, 1});
    }
    Queue queue;
    while (ready.size > 0) Offer(RemoveFirst(ready, 1).first, queue);
    return queue;
  }

  void Offer(int32_t task, Queue& queue) {
    if (graph_.cost_ns_[task] < min_pooled_ns_) return Append(queue.cheap, {task, task, 1});
    // The thread keeps the task with the most work behind it.
    if (queue.costly == kNone || graph_.path_ns_[task] > graph_.path_ns_[queue.costly]) {
      std::swap(task, queue.costly);
    }
    if (task != kNone) Post(costly_, {task, task, 1});
  }

  // Gives an idle thread the costly task, or else half of the cheap ones.
  void Share(Queue& queue) {
    if (const int32_t task = std::exchange(queue.costly, kNone); task != kNone) {
      return Post(costly_, {task, task, 1});
    }
    const int32_t half = queue.cheap.size / 2;
    if (half > 0 &&
        graph_.path_ns_[queue.cheap.first] * static_cast<float>(half) >= min_stolen_ns_) {
      Post(cheap_, RemoveFirst(queue.cheap, half));
    }
  }

  void Post(List& pooled, const List& tasks) {
    tbb::spin_mutex::scoped_lock lock(mutex_);
    if (&pooled == &costly_ || pooled.size == 0) Add(offers_, 1);
    Append(pooled, tasks);
    if (workers_ >= std::min(threads_, Read(busy_) + Read(offers_))) return;
    ++workers_;
    lock.release();
    group_->run([this] { Work(Refill()); });
  }

  void Work(Queue queue) {
    for (; !queue.empty(); queue = Refill()) {
      const Progress made = Drain(queue);
      const tbb::spin_mutex::scoped_lock lock(mutex_);
      Add(busy_, -1);
      progress_.done += made.done;
      progress_.work_ns += made.work_ns;
    }
  }

  Progress Drain(Queue queue) {
    Stopwatch stopwatch;
    int32_t done = 0;
    for (; !queue.empty() && !Stopped(); ++done) {
      if (queue.cheap.size > 0 && Read(busy_) + Read(offers_) < threads_) Share(queue);
      const int32_t task = queue.cheap.size > 0 ? RemoveFirst(queue.cheap, 1).first
                                                : std::exchange(queue.costly, kNone);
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
    return {done, stopwatch.Lap()};
  }

  // Whether the pool has work now. A worker waits a little before it leaves, since it would take
  // longer to call back.
  bool AwaitOffer() const {
    Stopwatch stopwatch;
    for (double waited_ns = 0; Read(offers_) == 0; waited_ns += stopwatch.Lap()) {
      if (Read(busy_) == 0 || waited_ns > kPatienceNs) return false;
    }
    return true;
  }

  // Empty if this worker is to leave.
  Queue Refill() {
    while (true) {
      const bool offered = AwaitOffer();
      const tbb::spin_mutex::scoped_lock lock(mutex_);
      if (Read(offers_) > 0 && !Stopped()) {
        Add(busy_, 1);
        Add(offers_, -1);
        if (cheap_.size > 0) return {.cheap = std::exchange(cheap_, {})};
        return {.costly = RemoveFirst(costly_, 1).first};
      }
      if (!offered || Stopped()) {
        --workers_;
        return {};
      }
    }
  }

  // Whether that was the last task that it waited for. The last one need not write.
  bool Arrive(int32_t task) {
    const std::atomic_ref waiting_for(state_[task]);
    return waiting_for.load(std::memory_order_acquire) == 1 ||
           waiting_for.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  bool Stopped() const {
    return failed_.load(std::memory_order_relaxed) || cancel_.load(std::memory_order_relaxed);
  }

  const TaskGraph& graph_;
  const Body& body_;
  const std::atomic<bool>& cancel_;
  const float min_stolen_ns_, min_pooled_ns_;  // In the units of the stated costs.
  const int threads_ = Threads();
  // How many tasks each one waits for, and once it is ready, the next in its list.
  std::vector<int32_t> state_;
  Group* group_ = nullptr;
  std::atomic<bool> failed_ = false;

  // The pool, kept off the cache line that every task reads.
  alignas(64) tbb::spin_mutex mutex_;
  List cheap_, costly_;
  int workers_ = 1;  // Spawned or running.
  // These two change under the lock, and are read without it too.
  std::atomic<int> busy_ = 1;    // Workers that have a queue.
  std::atomic<int> offers_ = 0;  // Each costly task, and the cheap ones together.
  Progress progress_;
};

TaskGraph::Progress TaskGraph::RunInParallel(const Body& body, const std::atomic<bool>& cancel,
                                             Progress from) const {
  return ParallelRun(*this, body, cancel, from).Run();
}

}  // namespace lull::scheduler

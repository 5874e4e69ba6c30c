#include "scheduler/task_graph.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <string>

#include "scheduler/arena.h"
#include "scheduler/threads.h"

namespace lull::scheduler {
namespace {

// A steal costs 1 to 2.5 us, so less work than this stays with the thread that made it ready.
constexpr double kMinStolenNs = 5000;
// Waking an idle worker costs up to 70 us. A graph with less work off its critical path than this
// does better on the caller, with only its large tasks split.
constexpr double kMinSlackNs = 50000;

}  // namespace

// One parallel run.
class TaskGraph::Execution {
 public:
  Execution(const TaskGraph& graph, const std::function<void(int32_t)>& body)
      : graph_(graph),
        body_(body),
        waiting_for_(graph.predecessor_counts_.begin(), graph.predecessor_counts_.end()) {}

  void Start(tbb::task_group& group) {
    group_ = &group;
    Ready ready;
    for (const int32_t task : graph_.serial_order_) {
      if (graph_.predecessor_counts_[task] == 0) Offer(task, ready);
    }
    Drain(ready);
  }

 private:
  // What one thread will run itself: the cheap tasks, and then one costly one.
  struct Ready {
    std::vector<int32_t> cheap;
    int32_t costly = -1;
  };

  void Offer(int32_t task, Ready& ready) {
    if (!graph_.worth_a_steal_[task]) {
      ready.cheap.push_back(task);
    } else if (ready.costly < 0) {
      ready.costly = task;
    } else {
      group_->run([this, task] {
        Ready stolen{.costly = task};
        Drain(stolen);
      });
    }
  }

  void Drain(Ready& ready) {
    while (ready.costly >= 0 || !ready.cheap.empty()) {
      int32_t task = 0;
      if (ready.cheap.empty()) {
        task = std::exchange(ready.costly, -1);
      } else {
        task = ready.cheap.back();
        ready.cheap.pop_back();
      }
      body_(task);
      for (const int32_t next : graph_.Successors(task)) {
        if (graph_.predecessor_counts_[next] == 1 || --waiting_for_[next] == 0) Offer(next, ready);
      }
    }
  }

  const TaskGraph& graph_;
  const std::function<void(int32_t)>& body_;
  std::vector<std::atomic<int32_t>> waiting_for_;
  tbb::task_group* group_ = nullptr;
};

TaskGraph::TaskGraph(std::span<const double> costs_ns, std::span<const Edge> edges)
    : first_successor_(costs_ns.size() + 1),
      successors_(edges.size()),
      predecessor_counts_(costs_ns.size()),
      worth_a_steal_(costs_ns.size()) {
  const auto count = static_cast<int32_t>(costs_ns.size());
  for (const auto [before, after] : edges) {
    if (std::min(before, after) < 0 || std::max(before, after) >= count) {
      throw std::invalid_argument("TaskGraph: edge " + std::to_string(before) + " -> " +
                                  std::to_string(after) + " names none of the " +
                                  std::to_string(count) + " tasks");
    }
    ++first_successor_[before];
    ++predecessor_counts_[after];
  }
  std::partial_sum(first_successor_.begin(), first_successor_.end(), first_successor_.begin());
  for (const auto [before, after] : edges | std::views::reverse) {
    successors_[--first_successor_[before]] = after;
  }
  Sort();

  // A cheap task is worth a steal too if it leads to much work.
  std::vector<double> path_ns(count);
  double total_ns = 0;
  double critical_ns = 0;
  for (const int32_t task : serial_order_ | std::views::reverse) {
    double rest_ns = 0;
    for (const int32_t next : Successors(task)) rest_ns = std::max(rest_ns, path_ns[next]);
    path_ns[task] = costs_ns[task] + rest_ns;
    worth_a_steal_[task] = path_ns[task] >= kMinStolenNs;
    total_ns += costs_ns[task];
    critical_ns = std::max(critical_ns, path_ns[task]);
  }
  parallel_ = total_ns - critical_ns >= kMinSlackNs;
}

// Keeps the caller's order wherever the edges allow it, since that is likely to suit the caches.
void TaskGraph::Sort() {
  std::vector<int32_t> waiting_for = predecessor_counts_;
  const auto count = static_cast<int32_t>(waiting_for.size());
  serial_order_.reserve(count);
  size_t done = 0;
  for (int32_t task = 0; task < count; ++task) {
    if (waiting_for[task] == 0) serial_order_.push_back(task);
    for (; done < serial_order_.size(); ++done) {
      for (const int32_t next : Successors(serial_order_[done])) {
        if (--waiting_for[next] == 0 && next <= task) serial_order_.push_back(next);
      }
    }
  }
  if (std::ssize(serial_order_) < count) {
    const auto stuck = std::ranges::find_if(waiting_for, [](int32_t n) { return n > 0; });
    throw std::invalid_argument("TaskGraph: task " + std::to_string(stuck - waiting_for.begin()) +
                                " is in a cycle, or waits for one");
  }
}

void TaskGraph::Run(const std::function<void(int32_t)>& body) const {
  if (!parallel_ || Threads() == 1) {
    for (const int32_t task : serial_order_) body(task);
    return;
  }
  Execution execution(*this, body);
  ForkAndJoin([&](tbb::task_group& group) { execution.Start(group); });
}

}  // namespace lull::scheduler

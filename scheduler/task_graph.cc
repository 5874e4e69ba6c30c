// Preparing a graph, and choosing how to run it.
#include "scheduler/task_graph.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <string>

#include "scheduler/arena.h"
#include "scheduler/threads.h"

namespace lull::scheduler {
namespace {

// A fork and join costs 1 to 2.5 us, and other threads can save no more than the slack.
constexpr double kMinSlackNs = 2000;
// What a task costs in a parallel run, beyond a serial one: its counters pass between cores.
constexpr double kParallelTaskNs = 40;
// The time of a call. No task is free, and this lets stated costs of zero be scaled up.
constexpr double kMinCostNs = 2;
constexpr double kMaxCostNs = 1e18;
// Enough to run in parallel, each task within the reach of any thread.
constexpr double kUnknownCostNs = 1e5;

[[noreturn]] void Reject(const std::string& problem) {
  throw std::invalid_argument("TaskGraph: " + problem);
}

}  // namespace

TaskGraph::TaskGraph(std::span<const double> costs_ns, std::span<const Edge> edges) {
  if (std::max(costs_ns.size(), edges.size()) >= std::numeric_limits<int32_t>::max()) {
    Reject("it takes fewer than 2^31 tasks and edges");
  }
  cost_ns_.reserve(costs_ns.size());
  for (const double cost : costs_ns) {
    if (!(cost >= 0 && cost < std::numeric_limits<double>::infinity())) {
      Reject("task " + std::to_string(cost_ns_.size()) + " has the cost " + std::to_string(cost));
    }
    cost_ns_.push_back(static_cast<float>(std::clamp(cost, kMinCostNs, kMaxCostNs)));
  }
  Link(edges);
  Sort();
  Weigh();
}

TaskGraph TaskGraph::WithoutCosts(int32_t tasks, std::span<const Edge> edges) {
  if (tasks < 0) Reject("the number of tasks is " + std::to_string(tasks));
  return {std::vector(tasks, kUnknownCostNs), edges};
}

void TaskGraph::Link(std::span<const Edge> edges) {
  const auto count = static_cast<int32_t>(cost_ns_.size());
  first_successor_.resize(count + 1);
  successors_.resize(edges.size());
  predecessor_counts_.resize(count);
  for (const auto [before, after] : edges) {
    if (std::min(before, after) < 0 || std::max(before, after) >= count) {
      Reject("edge " + std::to_string(before) + " -> " + std::to_string(after) + " leaves the " +
             std::to_string(count) + " tasks, which are numbered from 0");
    }
    ++first_successor_[before];
    ++predecessor_counts_[after];
  }
  std::partial_sum(first_successor_.begin(), first_successor_.end(), first_successor_.begin());
  for (const auto [before, after] : edges | std::views::reverse) {
    successors_[--first_successor_[before]] = after;
  }
  roots_.reserve(std::ranges::count(predecessor_counts_, 0));
  for (int32_t task = 0; task < count; ++task) {
    if (predecessor_counts_[task] == 0) roots_.push_back(task);
  }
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
  if (size() == count) return;

  // Each stuck task waits for another, so a long enough walk back along those ends in a cycle.
  std::vector<int32_t> blocker(count);
  int32_t member = 0;
  for (int32_t task = 0; task < count; ++task) {
    if (waiting_for[task] == 0) continue;
    member = task;
    for (const int32_t next : Successors(task)) blocker[next] = task;
  }
  for (int32_t step = 0; step < count; ++step) member = blocker[member];
  Reject("edge " + std::to_string(blocker[member]) + " -> " + std::to_string(member) +
         " is part of a cycle");
}

void TaskGraph::Weigh() {
  // In doubles, whose sums leave a chain with no slack to speak of.
  std::vector<double> path_ns(size());
  double critical_ns = 0;
  for (const int32_t task : serial_order_ | std::views::reverse) {
    double rest_ns = 0;
    for (const int32_t next : Successors(task)) rest_ns = std::max(rest_ns, path_ns[next]);
    path_ns[task] = cost_ns_[task] + rest_ns;
    total_ns_ += cost_ns_[task];
    critical_ns = std::max(critical_ns, path_ns[task]);
  }
  path_ns_.assign(path_ns.begin(), path_ns.end());
  slack_ns_ = total_ns_ - critical_ns;
}

bool TaskGraph::Pays(double scale, double handover_ns) const {
  return scale * slack_ns_ >= kMinSlackNs + (kParallelTaskNs + handover_ns) * size();
}

void TaskGraph::Learn(double work_ns) const {
  // Stated costs that are roughly right stand, so that a graph runs the same way each time.
  const double scale = work_ns / total_ns_;
  scale_.Set(scale > 0.5 && scale < 2 ? 1 : static_cast<float>(scale));
}

bool TaskGraph::Run(const Body& body, const RunOptions& options) const {
  static constexpr std::atomic<bool> kNever = false;
  const std::atomic<bool>& cancel = options.cancel != nullptr ? *options.cancel : kNever;
  const bool may_fork = slack_ns_ > 0 && Threads() > 1 && HasWorkers();
  Progress progress{.scale = scale_.Get()};
  if ((options.may_inline || !HasWorkers()) &&
      !(may_fork && Pays(progress.scale, options.handover_ns))) {
    progress = RunSerially(body, cancel, /*timed=*/may_fork, options.handover_ns);
  }
  if (progress.done < size() && !cancel) progress = RunInParallel(body, cancel, progress);
  if (progress.done < size()) return false;
  if (progress.work_ns > 0) Learn(progress.work_ns);
  return true;
}

}  // namespace lull::scheduler

#include "scheduler/streams.h"

#include <algorithm>
#include <limits>

namespace lull::scheduler {

std::vector<StreamTask> AssignStreams(std::span<const double> costs_ns, std::span<const Edge> edges,
                                      int streams, double wait_ns) {
  std::vector<StreamTask> tasks(costs_ns.size());
  std::vector<double> finish_ns(tasks.size());
  // The first stream is the caller's, and any other must wait for that to start.
  std::vector<double> free_ns(streams, wait_ns);
  free_ns[0] = 0;
  // For each stream, the last task of each other one that it has waited for.
  std::vector<std::vector<int32_t>> seen(streams, std::vector<int32_t>(streams, -1));
  std::vector<int32_t> needed(streams);

  auto edge = edges.begin();
  for (int32_t task = 0; task < std::ssize(tasks); ++task) {
    std::ranges::fill(needed, -1);
    for (; edge != edges.end() && edge->after == task; ++edge) {
      int32_t& last = needed[tasks[edge->before].stream];
      last = std::max(last, edge->before);
    }
    const auto must_wait = [&](int stream, int other) {
      return other != stream && needed[other] > seen[stream][other];
    };
    int& chosen = tasks[task].stream;
    double best_ns = std::numeric_limits<double>::infinity();
    for (int stream = 0; stream < streams; ++stream) {
      double start_ns = free_ns[stream];
      for (int other = 0; other < streams; ++other) {
        if (must_wait(stream, other))
          start_ns = std::max(start_ns, finish_ns[needed[other]] + wait_ns);
      }
      if (start_ns >= best_ns) continue;
      best_ns = start_ns;
      chosen = stream;
    }
    for (int other = 0; other < streams; ++other) {
      if (!must_wait(chosen, other)) continue;
      tasks[task].waits_for.push_back(seen[chosen][other] = needed[other]);
      tasks[needed[other]].awaited = true;
    }
    free_ns[chosen] = finish_ns[task] = best_ns + costs_ns[task];
  }
  return tasks;
}

}  // namespace lull::scheduler

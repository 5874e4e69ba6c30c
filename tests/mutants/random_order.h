#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "scheduler/task_graph.h"

namespace lull::test {

// Any order that the edges allow, and the same for the same graph.
inline std::vector<int32_t> RandomOrder(int32_t tasks, std::span<const scheduler::Edge> edges) {
  std::vector<int32_t> waiting_for(tasks), ready, order;
  for (const auto [before, after] : edges) ++waiting_for[after];
  for (int32_t task = 0; task < tasks; ++task) {
    if (waiting_for[task] == 0) ready.push_back(task);
  }
  for (std::minstd_rand draw(tasks + edges.size()); !ready.empty();) {
    std::swap(ready[draw() % ready.size()], ready.back());
    order.push_back(ready.back());
    ready.pop_back();
    for (const auto [before, after] : edges) {
      if (before == order.back() && --waiting_for[after] == 0) ready.push_back(after);
    }
  }
  return order;
}

}  // namespace lull::test

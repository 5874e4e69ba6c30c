// Kernels that are one loop over independent items.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "kernels/cpu/bind.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {

// Covers [0, count) with calls of body(begin, end), on so many threads.
template <class Body>
void ForRanges(int64_t count, int workers, const Body& body) {
  if (count > 0 && (workers == 1 || count == 1)) return body(0, count);
  // A few ranges for each worker let the others make up for one that starts late.
  const int64_t length = std::max<int64_t>(count / (4 * int64_t{workers}), 1);
  const auto run_range = [&](int64_t range, int) {
    body(range * length, std::min(count, (range + 1) * length));
  };
  scheduler::ParallelFor(DivideRoundingUp(count, length), workers, std::cref(run_range));
}

// An executable that covers [0, count) with calls of body(frame, begin, end), in parallel if that
// pays.
template <class Body>
Executable OverRanges(int64_t count, double ns_per_item, Body body) {
  const double cost_ns = static_cast<double>(count) * ns_per_item;
  auto run = [count, workers = scheduler::WorkersFor(cost_ns), body = std::move(body)](
                 const Frame& frame, std::byte*) {
    ForRanges(count, workers, [&](int64_t begin, int64_t end) { body(frame, begin, end); });
  };
  return {std::move(run), cost_ns};
}

}  // namespace lull::kernels::cpu

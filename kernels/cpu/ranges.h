// Kernels that are one loop over independent items.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "kernels/cpu/bind.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {

// Covers [0, count) with calls of body(begin, end, worker), on so many threads.
template <class Body>
void ForRangesOfWorkers(int64_t count, int workers, const Body& body) {
  if (count > 0 && (workers == 1 || count == 1)) return body(0, count, 0);
  // A few ranges for each worker let the others make up for one that starts late.
  const int64_t length = std::max<int64_t>(count / (4 * int64_t{workers}), 1);
  const auto run_range = [&](int64_t range, int worker) {
    body(range * length, std::min(count, (range + 1) * length), worker);
  };
  scheduler::ParallelFor(DivideRoundingUp(count, length), workers, std::cref(run_range));
}

// The same with body(begin, end).
template <class Body>
void ForRanges(int64_t count, int workers, const Body& body) {
  ForRangesOfWorkers(count, workers, [&](int64_t begin, int64_t end, int) { body(begin, end); });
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

// The same with body(frame, begin, end, scratch), which has so many bytes to itself.
template <class Body>
Executable OverRanges(int64_t count, double ns_per_item, int64_t scratch_bytes, Body body) {
  const double cost_ns = static_cast<double>(count) * ns_per_item;
  const auto workers = static_cast<int>(std::min<int64_t>(scheduler::WorkersFor(cost_ns), count));
  const int64_t share = WholeLines(scratch_bytes);
  auto run = [=, body = std::move(body)](const Frame& frame, std::byte* scratch) {
    ForRangesOfWorkers(count, workers, [&](int64_t begin, int64_t end, int worker) {
      body(frame, begin, end, scratch + worker * share);
    });
  };
  return {std::move(run), cost_ns, workers * share};
}

}  // namespace lull::kernels::cpu

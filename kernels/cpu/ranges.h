// Kernels that are one loop over independent items.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "kernels/cpu/bind.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {

// An executable that covers [0, count) with calls of body(frame, begin, end), in parallel if that
// pays.
template <class Body>
Executable OverRanges(int64_t count, double ns_per_item, Body body) {
  const double cost_ns = static_cast<double>(count) * ns_per_item;
  const int lanes = scheduler::LanesFor(cost_ns);
  if (count > 0 && (lanes == 1 || count == 1)) {
    return {
        [count, body = std::move(body)](const Frame& frame, std::byte*) { body(frame, 0, count); },
        cost_ns};
  }
  // A few ranges for each lane let the others make up for one that starts late.
  const int64_t length = std::max<int64_t>(count / (4 * int64_t{lanes}), 1);
  auto run = [=, body = std::move(body)](const Frame& frame, std::byte*) {
    const auto run_range = [&](int64_t range, int) {
      body(frame, range * length, std::min(count, (range + 1) * length));
    };
    scheduler::ParallelFor(DivideRoundingUp(count, length), lanes, std::cref(run_range));
  };
  return {std::move(run), cost_ns};
}

}  // namespace lull::kernels::cpu

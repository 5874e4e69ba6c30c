// What a piece of code costs, by counts.
#pragma once

#include <cstdint>
#include <functional>

#include "lull/lull.h"

namespace lull::test {

inline constexpr int64_t kMegabyte = 1 << 20;

struct Cost {
  int64_t elements, plans;
  int64_t peak_bytes;  // Beyond those in use before.
};

// With empty caches. The memo stays out of it, since it has a budget of its own.
inline Cost CostOf(const std::function<void()>& body) {
  const Config outer = config();
  Config inner = outer;
  inner.memoize = false;
  configure(inner);
  clear_caches();
  reset_peak_memory();
  const int64_t bytes = memory().bytes;
  const Stats before = stats();
  body();
  const Stats after = stats();
  configure(outer);
  return {after.elements_computed - before.elements_computed,
          after.plans_built - before.plans_built, memory().peak_bytes - bytes};
}

}  // namespace lull::test

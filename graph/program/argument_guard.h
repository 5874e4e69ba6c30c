#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace lull::graph {

// What a pass has learnt from a run's arguments. Its plan serves the runs that would tell it the
// same, so that no result depends on which run came first.
struct ArgumentGuard {
  bool AreEqual(std::span<const uint64_t> arguments) const {
    return std::ranges::all_of(
        pairs, [&](auto pair) { return arguments[pair.first] == arguments[pair.second]; });
  }

  std::vector<std::pair<int32_t, int32_t>> pairs;
  bool are_equal = true;  // Whether each pair is.
};

inline bool GuardsHold(std::span<const ArgumentGuard> guards, std::span<const uint64_t> arguments) {
  return std::ranges::all_of(guards, [&](const ArgumentGuard& guard) {
    return guard.AreEqual(arguments) == guard.are_equal;
  });
}

}  // namespace lull::graph

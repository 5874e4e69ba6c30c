// Sets of the placeholders that instructions depend on. Nearly every instruction has the set of one
// of its operands, so sets are shared, and deep nesting costs little.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iterator>
#include <span>

#include "absl/container/inlined_vector.h"

namespace lull::graph {

class PlaceholderSets {
 public:
  using Key = int32_t;
  using Keys = absl::InlinedVector<Key, 6>;
  using Set = int32_t;
  static constexpr Set kEmpty = 0;

  // Sorted, and valid for as long as the sets are.
  std::span<const Key> KeysOf(Set set) const { return sets_[set]; }

  Set Of(std::span<const Key> keys) {
    Keys sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    return Add(std::move(sorted));
  }

  Set Union(Set a, Set b) {
    if (a == b || a == kEmpty || b == kEmpty) return std::max(a, b);
    if (sets_[a].size() < sets_[b].size()) std::swap(a, b);
    if (std::ranges::includes(sets_[a], sets_[b])) return a;
    Keys both;
    both.reserve(sets_[a].size() + sets_[b].size());
    std::ranges::set_union(sets_[a], sets_[b], std::back_inserter(both));
    return Add(std::move(both));
  }

  Set Without(Set set, Set bound) {
    if (set == kEmpty || bound == kEmpty) return set;
    if (std::ranges::includes(sets_[bound], sets_[set])) return kEmpty;
    Keys rest;
    std::ranges::set_difference(sets_[set], sets_[bound], std::back_inserter(rest));
    return rest.size() == sets_[set].size() ? set : Add(std::move(rest));
  }

 private:
  Set Add(Keys keys) {
    sets_.push_back(std::move(keys));
    return static_cast<Set>(sets_.size() - 1);
  }

  std::deque<Keys> sets_ = std::deque<Keys>(1);
};

}  // namespace lull::graph

// Sets of the placeholders that instructions depend on. Nearly every instruction has the set of one
// of its operands, so sets are shared, and deep nesting costs little.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

namespace lull::graph {

class PlaceholderSets {
 public:
  using Key = int64_t;
  using Set = int32_t;
  static constexpr Set kEmpty = 0;

  // Sorted, and valid for as long as the sets are.
  std::span<const Key> KeysOf(Set set) const { return sets_[set]; }

  Set Of(Key key) { return Add({key}); }

  Set Union(Set a, Set b) {
    if (sets_[a].size() < sets_[b].size()) std::swap(a, b);
    if (a == b || std::ranges::includes(sets_[a], sets_[b])) return a;
    std::vector<Key> both;
    both.reserve(sets_[a].size() + sets_[b].size());
    std::ranges::set_union(sets_[a], sets_[b], std::back_inserter(both));
    return Add(std::move(both));
  }

  // The keys are sorted.
  Set Without(Set set, std::span<const Key> keys) {
    std::vector<Key> rest;
    std::ranges::set_difference(sets_[set], keys, std::back_inserter(rest));
    return rest.size() == sets_[set].size() ? set : rest.empty() ? kEmpty : Add(std::move(rest));
  }

 private:
  Set Add(std::vector<Key> keys) {
    sets_.push_back(std::move(keys));
    return static_cast<Set>(sets_.size() - 1);
  }

  std::vector<std::vector<Key>> sets_ = {{}};
};

}  // namespace lull::graph

#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <list>
#include <utility>

#include "kernels/memory/hash_map.h"

namespace lull {

// Keeps the values that were used last, up to a number and a total weight. It has no lock.
template <class Key, class Value>
class BoundedCache {
 public:
  struct Entry {
    Key key;
    Value value;
    int64_t weight;
  };

  explicit BoundedCache(size_t max_size, int64_t max_weight = std::numeric_limits<int64_t>::max())
      : max_size_(max_size), max_weight_(max_weight) {}

  // Null if there is none. It counts as a use, and stays valid until the next change.
  Value* Find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  // Replaces any value for that key. A failed allocation leaves the cache whole.
  void Insert(const Key& key, Value value, int64_t weight = 0) {
    if (weight > max_weight_) return Erase(key);
    std::list<Entry> added;
    added.push_back({key, std::move(value), weight});
    if (const auto [place, is_new] = index_.try_emplace(key, added.begin()); !is_new) {
      weight_ -= place->second->weight;
      entries_.erase(std::exchange(place->second, added.begin()));
    }
    entries_.splice(entries_.begin(), added);
    weight_ += weight;
    while (entries_.size() > max_size_ || weight_ > max_weight_) Erase(entries_.back().key);
  }

  // Nothing is stored if make() throws.
  template <class Make>
  Value Get(const Key& key, const Make& make) {
    if (const Value* found = Find(key)) return *found;
    Value value = make();
    Insert(key, value);
    return value;
  }

  void Erase(const Key& key) {
    const auto entry = index_.extract(key);
    if (!entry) return;
    weight_ -= entry.mapped()->weight;
    entries_.erase(entry.mapped());
  }

  void Clear() {
    index_.clear();
    entries_.clear();
    weight_ = 0;
  }

  // The one that was used last comes first.
  const std::list<Entry>& entries() const { return entries_; }

 private:
  const size_t max_size_;
  const int64_t max_weight_;
  std::list<Entry> entries_;
  HashMap<Key, typename std::list<Entry>::iterator> index_;
  int64_t weight_ = 0;
};

}  // namespace lull

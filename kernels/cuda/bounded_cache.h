#pragma once

#include <cstddef>
#include <utility>

#include "kernels/hash_map.h"

namespace lull::kernels::cuda {

// Keeps at most twice `size` values, among them the `size` that were last used. It has no lock.
template <class Key, class Value>
class BoundedCache {
 public:
  explicit BoundedCache(size_t size) : size_(size) {}

  // Nothing is stored if make() throws.
  template <class Make>
  Value Get(const Key& key, const Make& make) {
    if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
    const auto old = older_.extract(key);
    Value value = old ? old.mapped() : make();
    if (recent_.size() == size_) older_ = std::exchange(recent_, {});
    recent_.emplace(key, value);
    return value;
  }

 private:
  size_t size_;
  HashMap<Key, Value> recent_, older_;
};

}  // namespace lull::kernels::cuda

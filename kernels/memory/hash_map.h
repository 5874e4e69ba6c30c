// Hash tables that survive a failed allocation. One of Abseil's that fails to grow is corrupt, and
// crashes in its destructor.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "absl/hash/hash.h"

namespace lull {

template <class Key, class Value, class Hash = absl::Hash<Key>>
using HashMap = std::unordered_map<Key, Value, Hash>;
template <class Key>
using HashSet = std::unordered_set<Key, absl::Hash<Key>>;

}  // namespace lull

// What the saved forms of a run's state share.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "imperative/record.h"

namespace lull::internal {

// Of the keys and their meaning. Raise it when they change, and keep reading the older ones.
inline constexpr int64_t kStateVersion = 1;

// While it lives, flushes do not take along what was pending before. That would compute the initial
// values that a restore is about to replace, and double its memory.
class LeavePending {
 public:
  LeavePending() : earlier_(std::exchange(graph::ThisThread().taken_along, {})) {}
  LeavePending(const LeavePending&) = delete;
  LeavePending& operator=(const LeavePending&) = delete;
  ~LeavePending() {
    std::vector<graph::WeakNode>& later = graph::ThisThread().taken_along;
    later.insert(later.begin(), earlier_.begin(), earlier_.end());
  }

 private:
  std::vector<graph::WeakNode> earlier_;
};

inline const Tensor& EntryOf(const NamedTensors& state, const std::string& key,
                             const Shape& shape) {
  const auto found = state.find(key);
  if (found == state.end()) Fail<ValueError>("the state has no entry '", key, "'");
  if (ShapeOf(found->second) != shape) {
    Fail<ShapeError>("the entry '", key, "' must have shape ", shape, ", but has shape ",
                     ShapeOf(found->second));
  }
  return found->second;
}

inline void CheckVersion(const NamedTensors& state) {
  if (const double version = EntryOf(state, "version", {}).item(); version != kStateVersion) {
    Fail<ValueError>("the state has version ", version, ", but this lull reads only version ",
                     kStateVersion);
  }
}

}  // namespace lull::internal

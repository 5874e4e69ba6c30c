// What the saved forms of a run's state share.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "imperative/core/record.h"

namespace lull::internal {

// The version of the keys and their meaning. Raise it when they change, and keep reading the older
// ones.
inline constexpr int64_t kStateVersion = 2;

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

// Throws unless there is one of that shape.
const Tensor& EntryOf(const NamedTensors& state, const std::string& key, const Shape& shape);

// Throws unless this lull can read it.
int64_t VersionOf(const NamedTensors& state);

// The entries whose keys start with the prefix, without it.
NamedTensors Under(const NamedTensors& state, const std::string& prefix);

// The value in the variable's type and on its device, and quantized if either is. Throws ShapeError
// if it does not fit.
Tensor RestoredValue(const Variable& variable, const std::string& name, const Tensor& value);

// Assigns computed values, and leaves no write pending: the next step would be batched otherwise
// than in a run that never stopped, and round otherwise.
void AssignNow(Variables variables, const Tensors& values);

}  // namespace lull::internal

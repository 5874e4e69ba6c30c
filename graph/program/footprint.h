// Estimates of the memory that a Program needs, before it has been fused or laid out. A pass that
// merges or moves instructions uses them to count what it would keep alive.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// What any one kind of laziness may add to the peak of eager evaluation, whatever that is.
inline constexpr int64_t kSlackBytes = int64_t{16} << 20;

// No memory holds more, and sums of these cannot overflow.
inline constexpr int64_t kMaxCountedBytes = int64_t{1} << 38;
// 0 for a size that is unknown.
inline int64_t CappedBytes(const Type& type) {
  return HasUnknownSize(type) ? 0 : std::min(type.bytes(), kMaxCountedBytes);
}

// Whether its value lies in its first operand's memory.
bool SharesMemory(const Program& program, Id id);

// 0 for an input, a fill, a view, and whatever else takes no memory of its own.
int64_t BytesMade(const Program& program, Id id);

// Whether all that it makes fits in the slack together, so that no order can matter.
bool FitsInSlack(const Program& program);

// Distances in a sequence of instructions or kernels, in the bytes that are made on the way.
// Keeping a value for so much longer raises the peak by no more.
class Distances {
 public:
  Distances() = default;
  explicit Distances(const Program& program);

  void Add(int64_t bytes) { totals_.push_back(totals_.back() + bytes); }
  // The bytes made after `from` and before `to`.
  int64_t Between(size_t from, size_t to) const {
    return from + 1 < to ? totals_[to] - totals_[from + 1] : 0;
  }

 private:
  std::vector<int64_t> totals_ = {0};
};

// Whether a value of that size would have to wait too long over that distance.
inline bool IsFar(int64_t distance, int64_t bytes) {
  return distance > std::max(kSlackBytes / 4, 2 * bytes);
}

// Whether a copy of that much is cheaper than keeping the whole array.
inline bool IsSmallPart(int64_t bytes, int64_t whole_bytes) { return 2 * bytes <= whole_bytes; }

// The most that those instructions have alive at once, besides the outputs. They are in order.
int64_t PeakBytes(const Program& program, std::span<const Id> ids, std::span<const Id> outputs);
int64_t PeakBytes(const Program& program);

}  // namespace lull::graph

// What batching rules take, and those that many ops share.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "graph/program/value.h"

namespace lull::graph {

// An op, and its operands for `count` elements, which is not 0. An operand that varies has them
// along a new first axis, and the others have the types of y's own. At least one varies.
struct Batch {
  using Operands = absl::InlinedVector<Value, 3>;

  Value y;
  int64_t count;
  Operands operands;
  Chunk chunk = {};  // Which of a vmap's elements these are.

  Value operator[](int i) const { return operands[i]; }
  bool Varies(int i) const { return operands[i].shape().rank() != y[i].shape().rank(); }
  Type type() const { return {WithAxis(y.shape(), 0, count), y.dtype()}; }

  // With the new axis, whether it varies or not.
  Value Spread(int i) const;
  Operands AllSpread() const;
  // In a shape that broadcasts as the original did to that rank, or to y's.
  Value Aligned(int i, int rank) const;
  Value Aligned(int i) const { return Aligned(i, y.shape().rank()); }
  Value Element(int i, int64_t index) const;

  // y's op on other operands, with the new axis in its result.
  Value Repeat(Values sources, Attribute attribute) const;
  Value Repeat(std::initializer_list<Value> sources, Attribute attribute) const {
    return Repeat(Values(sources), attribute);
  }
  // Repeats y's op on operands that give a result which is folded at that axis.
  Value RepeatFolded(std::initializer_list<Value> sources, int axis) const;
};

// Merges the first axis into that one of the rest, as its outer part, and back.
Value Fold(Value x, int axis);
Value Unfold(Value x, int axis, int64_t count);

// The attribute of an op along an axis, once a new one stands before that.
template <class T>
T WithNextAxis(Value y) {
  T attribute = y.Attr<T>();
  ++attribute.axis;
  return attribute;
}

// For ops that take no notice of axes, that work along one, and that broadcast.
Value BatchAlike(const Batch& x);
template <class T>
Value BatchAlongAxis(const Batch& x) {
  return x.Repeat(x.AllSpread(), WithNextAxis<T>(x.y));
}
Value BatchBroadcasting(const Batch& x);
// For any op, with a kernel for each element.
Value BatchOneByOne(const Batch& x);

// For an op that draws `size` numbers, which are that chunk of a draw: the chunk that all of x's
// elements draw. Empty if theirs are not neighbours, and BatchInChunksOfOne must see to them.
std::optional<Chunk> JointDraws(const Batch& x, Chunk own, int64_t size);
Value BatchInChunksOfOne(const Batch& x);

}  // namespace lull::graph

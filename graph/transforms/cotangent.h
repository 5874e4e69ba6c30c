// Cotangents that know which of their elements were not selected.
//
// An element that a where, a maximum, an index or a seed left out must stay zero, even against an
// infinite slope. A zero that was computed must not, since the product's limit may be anything. A
// tagged cotangent tells them apart by their sign: -0 is left out, and a computed zero is always
// +0. So the tags take no memory, pass through every op that moves elements, and survive a sum
// exactly where all of its terms have them.
#pragma once

#include "graph/program/value.h"

namespace lull::graph {

struct Cotangent {
  explicit operator bool() const { return static_cast<bool>(value); }

  Value value;          // Empty if it is zero.
  bool tagged = false;  // Without tags, every element counts as selected.
};

// What an element that was not selected holds.
constexpr double Unselected(bool tagged) { return tagged ? -0.0 : 0.0; }

Cotangent Tagged(Cotangent cotangent);
// Its value for a user, who should see no tags.
Value Untagged(Cotangent cotangent);
// A boolean for each element of a tagged cotangent.
Value SelectedIn(Cotangent cotangent);

// Leaves out the elements whose flag is false.
Cotangent Restrict(Cotangent cotangent, Value flags);
Cotangent Times(Cotangent cotangent, Value factor);
// In the lane type, so that a 16-bit sum is rounded only once. Either may be empty.
Cotangent Plus(Cotangent a, Cotangent b);
Cotangent CastTo(Cotangent cotangent, DType dtype);
// The transpose of BroadcastTo. Keeping the tags takes a second reduction.
Cotangent SumTo(Cotangent cotangent, const Shape& shape, bool keeps_tags);

}  // namespace lull::graph

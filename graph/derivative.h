// The operands and the attribute of kGradient and kTangent, as nodes and as instructions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/op.h"

namespace lull::graph {

enum DerivativeFlag : uint8_t {
  kClips = 1,      // A gradient's argument is the bound, as an f64.
  kKeepsTags = 2,  // Its results are tagged, as in cotangent.h.
  kSeeded = 4,     // The seeds are the user's, and a zero in them leaves its element out.
};

constexpr int64_t PackDerivative(size_t ys, size_t rules, int flags) {
  return static_cast<int64_t>(ys << 32 | rules << 3) | flags;
}
constexpr bool Clips(int64_t attribute) { return (attribute & kClips) != 0; }

// In this order. A gradient has a seed for each y, and a tangent for each target.
template <class T>
struct DerivativeOperands {
  DerivativeOperands(Op op, int64_t attribute, std::span<const T> all)
      : ys(all.first(attribute >> 32)), rules(all.last(static_cast<uint32_t>(attribute) >> 3)) {
    const std::span rest = all.subspan(ys.size(), all.size() - ys.size() - rules.size());
    seeds = rest.first(op == Op::kGradient ? ys.size() : rest.size() / 2);
    targets = rest.subspan(seeds.size());
  }

  std::span<const T> ys, seeds, targets, rules;
};

}  // namespace lull::graph

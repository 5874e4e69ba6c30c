// The operands of kGradient and kTangent, as nodes and as instructions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/program/op.h"

namespace lull::graph {

// In this order. A gradient has a seed for each y, and a tangent for each target.
template <class T>
struct DerivativeOperands {
  DerivativeOperands(Op op, Attribute attribute, std::span<const T> all)
      : ys(all.first(attribute.As<DerivativeSpec>().ys)),
        rules(all.last(attribute.As<DerivativeSpec>().rules)) {
    const std::span rest = all.subspan(ys.size(), all.size() - ys.size() - rules.size());
    seeds = rest.first(op == Op::kGradient ? ys.size() : rest.size() / 2);
    targets = rest.subspan(seeds.size());
  }

  std::span<const T> ys, seeds, targets, rules;
};

}  // namespace lull::graph

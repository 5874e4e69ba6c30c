// The families of primitives, which RulesOf joins into one table.
#pragma once

#include <cstdlib>
#include <span>

#include "graph/value.h"

namespace lull::graph {

std::span<const OpRules> SourceOps();
std::span<const OpRules> ViewOps();
std::span<const OpRules> ElementwiseOps();
std::span<const OpRules> ReductionOps();
std::span<const OpRules> MatmulOps();
std::span<const OpRules> SparseOps();
std::span<const OpRules> ConvolutionOps();
std::span<const OpRules> PoolingOps();
std::span<const OpRules> AttentionOps();
std::span<const OpRules> MovementOps();
std::span<const OpRules> GatherOps();
std::span<const OpRules> ScanOps();
std::span<const OpRules> CollectiveOps();

// What several families use.
inline bool Always(const Program& /*program*/, Id /*id*/) { return true; }
inline bool Never(const Program& /*program*/, Id /*id*/) { return false; }

// Whether they differ at most in their length along the axis.
inline bool AgreeBeside(const Type& a, const Type& b, int axis) {
  return axis < a.shape.rank() && axis < b.shape.rank() && a.dtype == b.dtype &&
         WithSize(a.shape, axis, 0) == WithSize(b.shape, axis, 0);
}

// Whether `part` could be every step-th element along an axis of `whole`.
inline bool IsSliceOf(const Type& part, const Type& whole, Strided slice) {
  return AgreeBeside(part, whole, slice.axis) &&
         (part.shape[slice.axis] - 1) * std::abs(int64_t{slice.step}) < whole.shape[slice.axis];
}

inline Type SameType(Types operands, Attribute /*attribute*/) { return *operands[0]; }

inline kernels::AroundAxis Around(const Type& type, int axis) {
  const Shape& shape = type.shape;
  return {kernels::Product(Part(shape, 0, axis)), shape[axis],
          kernels::Product(Part(shape, axis + 1, shape.rank())) * kernels::SizeOf(type.dtype)};
}

}  // namespace lull::graph

// The families of primitives, which RulesOf joins into one table.
#pragma once

#include <span>

#include "graph/op.h"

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
inline Type SameType(Types operands, int64_t /*attribute*/) { return *operands[0]; }

inline kernels::AroundAxis Around(const Type& type, int axis) {
  const Shape& shape = type.shape;
  return {kernels::Product(Part(shape, 0, axis)), shape[axis],
          kernels::Product(Part(shape, axis + 1, shape.rank())) * kernels::SizeOf(type.dtype)};
}

}  // namespace lull::graph

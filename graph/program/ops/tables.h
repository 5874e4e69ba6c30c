// The families of primitives, which RulesOf joins into one table.
#pragma once

#include <cstdlib>
#include <span>
#include <type_traits>

#include "graph/program/value.h"

namespace lull::graph {

std::span<const OpRules> SourceOps();
std::span<const OpRules> ViewOps();
std::span<const OpRules> ElementwiseOps();
std::span<const OpRules> ReductionOps();
std::span<const OpRules> MatmulOps();
std::span<const OpRules> SparseOps();
std::span<const OpRules> QuantizedOps();
std::span<const OpRules> ConvolutionOps();
std::span<const OpRules> PoolingOps();
std::span<const OpRules> AttentionOps();
std::span<const OpRules> MovementOps();
std::span<const OpRules> GatherOps();
std::span<const OpRules> ScanOps();
std::span<const OpRules> CollectiveOps();
std::span<const OpRules> ComplexOps();
std::span<const OpRules> SolveOps();
std::span<const OpRules> SpectralOps();
std::span<const OpRules> FourierOps();

// What several families use.
// The function takes y, its operands' views, and the view of its result or those of its results.
template <auto kDescribe>
auto DescribeWith(Value y, Views x, Views results) {
  if constexpr (std::is_invocable_v<decltype(kDescribe), Value, Views, Views>) {
    return kDescribe(y, x, results);
  } else {
    return kDescribe(y, x, *results[0]);
  }
}
template <auto kDescribe>
inline constexpr KernelRule kKernel = {
    kernels::KindOf<decltype(DescribeWith<kDescribe>({}, {}, {}))>(),
    [](Value y, Views x, Views results) -> kernels::Kernel {
      return DescribeWith<kDescribe>(y, x, results);
    }};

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

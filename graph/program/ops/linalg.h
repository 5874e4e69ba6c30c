// What the rules of linear algebra share.
#pragma once

#include "graph/program/ops/batch.h"
#include "graph/program/ops/matrices.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {

using Routine = kernels::LinalgKernel::Routine;

Type InferLinalg(Types x, Attribute attribute);
kernels::LinalgKernel DescribeLinalg(Value y, Views x, const kernels::View& out);
bool LinalgAccepts(int i, const Shape& shape, const kernels::View& view);
// Each element of a result depends on all of its own matrix, and on no other.
Value LinalgReaches(Value y, Value flags, int i);

constexpr OpRules LinalgOp(Op op, const char* name, Value (*pullback)(Value, Value, int),
                           Value (*batch)(const Batch&) = BatchAlike) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kKernel,
          .attribute = kAttribute<LinalgMode>,
          .is_pure = Always,
          .is_batchable = Always,
          .worth_keeping = true,
          .infer = InferLinalg,
          .slope = Slope::kSingular,
          .pullback = pullback,
          .reaches = LinalgReaches,
          .batch = batch,
          .accepts = LinalgAccepts,
          .kernel = kKernel<DescribeLinalg>};
}

Value Dot(Value a, Value b);
// Each element's column less its row, in a shape that broadcasts to x's.
Value DiagonalNumbers(Value x);
Value IdentityLike(Value x);
// Zero above, or below, that diagonal.
Value LowerOf(Value x, int diagonal = 0);
Value UpperOf(Value x, int diagonal = 0);
// With the last two axes reduced to 1.
Value OverMatrices(Op reduction, Value x);
// Of a factorization's column-major result.
Value PackedRows(Value packed, int64_t first, int64_t count);

// These three have no derivative of their own.
Value LuOf(Value a);
Value SvdOf(Value a);
Value DeterminantSignOf(Value a);
// With the shape [..., 1, 1].
Value DeterminantOf(Value a, Value lu);
Value InverseOfTranspose(Value a, Value lu);
// The derivative of a's determinant, which is right for a singular one too.
Value CofactorsOf(Value a, Value lu);

}  // namespace lull::graph

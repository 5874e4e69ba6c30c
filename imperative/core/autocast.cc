#include "imperative/core/autocast.h"

#include <mutex>

namespace lull::internal {
namespace {

using kernels::SizeOf;

// What x is an exact widening of, while that is pending and no gradient could be asked for x.
Tensor BeforeWidening(const Tensor& x) {
  const Node* const cast = NodeOf(x);
  if (cast->op != Op::kCast || cast->tracked || cast->trace != graph::tracing.trace) return x;
  const std::lock_guard lock(graph::GraphMutex());
  // A variable that was converted under NoGrad must get no gradient through the product.
  if (cast->evaluated || (cast->inputs[0]->tracked && !graph::modes.no_grad)) return x;
  const DType from = cast->inputs[0]->type.dtype, to = cast->type.dtype;
  const bool is_exact = SizeOf(from) < SizeOf(to) && (IsFloat(to) || !IsFloat(from));
  return is_exact ? Wrap(Handle(cast->inputs[0])) : x;
}

}  // namespace

Tensor ProductTypes::Factor(const Tensor& x) const {
  const Tensor stored = BeforeWidening(x);
  const bool rounds =
      graph::modes.autocast.dtype && SizeOf(factors) == 2 && SizeOf(DTypeOf(stored)) > 1;
  if (rounds) return Cast(DTypeOf(stored) == factors ? stored : x, factors);
  return SizeOf(DTypeOf(stored)) < SizeOf(sums) ? stored : Cast(x, sums);
}

// A 16-bit bias is widened in the loop that adds it, and not in a kernel of its own.
Tensor ProductTypes::Biased(const Tensor& product, const Tensor& bias) const {
  const Tensor stored = Factor(bias);
  const bool is_narrow = DTypeOf(stored) == result && SizeOf(result) == 2;
  return product + Cast(is_narrow ? broadcast_to(stored, ShapeOf(product)) : stored, sums);
}

}  // namespace lull::internal

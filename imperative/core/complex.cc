#include "imperative/core/complex.h"

#include "imperative/core/promotion.h"

namespace lull::internal {

Tensor Joined(const ComplexParts& z) {
  const std::optional<Shape> shape = graph::Broadcast(ShapeOf(z.re), ShapeOf(z.im));
  if (!shape)
    Fail<ShapeError>("shapes ", ShapeOf(z.re), " and ", ShapeOf(z.im), " do not broadcast");
  return Apply(Op::kComplex,
               {NodeOf(broadcast_to(z.re, *shape)), NodeOf(broadcast_to(z.im, *shape))});
}

ComplexParts Parted(const Tensor& z) {
  return {Apply(Op::kComplexPart, {NodeOf(z)}, graph::Number{0}),
          Apply(Op::kComplexPart, {NodeOf(z)}, graph::Number{1})};
}

Tensor AsPairs(const Tensor& z) { return Apply(Op::kReinterpret, {NodeOf(z)}); }

Tensor FromPairs(const Tensor& pairs) { return Apply(Op::kReinterpret, {NodeOf(pairs)}); }

Tensor CastComplex(const Tensor& x, DType dtype) {
  const graph::Override on(graph::modes.device, NodeOf(x)->device);
  const DType real = kernels::RealOf(dtype);
  if (!IsComplex(DTypeOf(x))) return Joined({Cast(x, real), Convert(0, real)});
  if (IsComplex(dtype)) return ByParts(x, [&](const Tensor& part) { return Cast(part, real); });
  if (dtype != boolean) graph::FailForComplex(DTypeOf(x));
  const auto [re, im] = Parted(x);
  return (re != 0) | (im != 0);
}

}  // namespace lull::internal

#include <cmath>

#include "imperative/core/record.h"
#include "lull/attention.h"

namespace lull {

using namespace internal;

Tensor rotary_embedding(Input x, RotaryOptions options) {
  const Call call("rotary_embedding", x);
  const Shape& shape = ShapeOf(x);
  if (shape.rank() < 2 || !RequireEqual(Size(shape[-1]) / 2 * 2, shape[-1])) {
    Fail<ShapeError>("x must be [..., time, width] with an even width, but its shape is ", shape);
  }
  if (!(options.base > 0)) Fail<ValueError>("the base must be positive, but is ", options.base);
  const int last = shape.rank() - 1;
  const Size pairs = Size(shape[-1]) / 2;
  // f32 would lose the angle at a late position.
  const Tensor speeds =
      exp(IotaAlong({pairs.code()}, 0, f64) * -std::log(options.base) / ScalarOf(pairs, f64));
  const Tensor angles = (IotaAlong(shape, last - 1, f64) + options.offset) * speeds;
  return InFloatLanes(x, [&](const Tensor& wide) {
    const Tensor cosine = Cast(cos(angles), DTypeOf(wide));
    const Tensor sine = Cast(sin(angles), DTypeOf(wide));
    const int64_t step = options.interleaved ? 2 : 1;
    const Tensor a = SliceAxis(wide, last, 0, pairs, step);
    const Tensor b =
        SliceAxis(wide, last, options.interleaved ? Min(pairs, 1) : pairs, pairs, step);
    const Tensors turned = {a * cosine - b * sine, b * cosine + a * sine};
    return options.interleaved ? Reshape(stack(turned, -1), shape) : concat(turned, -1);
  });
}

}  // namespace lull

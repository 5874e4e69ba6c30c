#include <array>
#include <cmath>
#include <optional>

#include "imperative/core/record.h"
#include "imperative/core/still_pending.h"
#include "lull/attention.h"

namespace lull {

using namespace internal;

namespace {

// All that the cosines and sines depend on, besides the given positions and frequencies.
struct Turning {
  bool operator==(const Turning&) const = default;

  int64_t time, pairs, offset;
  double base;
  DType dtype;
};

void CheckTurns(const Shape& shape, const RotaryOptions& options) {
  if (!(options.base > 0)) Fail<ValueError>("the base must be positive, but is ", options.base);
  const Shape rows = graph::Part(shape, 0, shape.rank() - 1),
              pairs = {(Size(shape[-1]) / 2).code()};
  if (options.frequencies.defined() && !RequireEqual(ShapeOf(options.frequencies), pairs)) {
    Fail<ShapeError>("x has shape ", shape, ", so the frequencies must have shape ", pairs,
                     ", but theirs is ", ShapeOf(options.frequencies));
  }
  if (!options.positions.defined()) return;
  const std::optional<Shape> both = graph::Broadcast(ShapeOf(options.positions), rows);
  if (!both || !RequireEqual(*both, rows)) {
    Fail<ShapeError>("the positions must broadcast to ", rows, ", but their shape is ",
                     ShapeOf(options.positions));
  }
}

std::array<Tensor, 2> CosinesAndSines(const Turning& turning, const RotaryOptions& options) {
  // f32 would lose the angle at a late position.
  const Tensor speeds = options.frequencies.defined()
                            ? Cast(options.frequencies, f64)
                            : exp(IotaAlong({turning.pairs}, 0, f64) * -std::log(turning.base) /
                                  ScalarOf(turning.pairs, f64));
  const Tensor times = options.positions.defined() ? expand_dims(Cast(options.positions, f64), -1)
                                                   : IotaAlong({turning.time, 1}, 0, f64);
  const Tensor angles = (times + turning.offset) * speeds;
  return {Cast(cos(angles), turning.dtype), Cast(sin(angles), turning.dtype)};
}

}  // namespace

Tensor rotary_embedding(Input x, RotaryOptions options) {
  const Call call("rotary_embedding", x);
  const Shape& shape = ShapeOf(x);
  if (shape.rank() < 2 || !RequireEqual(Size(shape[-1]) / 2 * 2, shape[-1])) {
    Fail<ShapeError>("x must be [..., time, width] with an even width, but its shape is ", shape);
  }
  CheckTurns(shape, options);
  const int last = shape.rank() - 1;
  const Size pairs = Size(shape[-1]) / 2;
  return InFloatLanes(x, [&](const Tensor& wide) {
    const Turning turning{shape[-2], pairs.code(), options.offset, options.base, DTypeOf(wide)};
    const auto [cosine, sine] =
        StillPending<Turning, 2, 2>::Get(turning, {&options.positions, &options.frequencies},
                                         [&] { return CosinesAndSines(turning, options); });
    const int64_t step = options.interleaved ? 2 : 1;
    const Tensor a = SliceAxis(wide, last, 0, pairs, step);
    const Tensor b =
        SliceAxis(wide, last, options.interleaved ? Min(pairs, 1) : pairs, pairs, step);
    const Tensors turned = {a * cosine - b * sine, b * cosine + a * sine};
    return options.interleaved ? Reshape(stack(turned, -1), shape) : concat(turned, -1);
  });
}

}  // namespace lull

// Windows, and transforms of short frames.
#include <numbers>
#include <utility>
#include <vector>

#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "lull/fft.h"

namespace lull::fft {

using namespace internal;

namespace {

// a0 - a1 cos(x) + a2 cos(2 x), over one turn.
Tensor CosineWindow(const char* name, int64_t size, const WindowOptions& options, Location location,
                    double a0, double a1, double a2) {
  const Call call(name, location, options.options);
  const DType dtype = options.options.dtype.value_or(DefaultDType());
  if (!IsFloat(dtype)) Fail<ShapeError>("the type must be a float, but is ", dtype);
  if (size <= 1) return ones({size}, dtype);
  const auto period = static_cast<double>(options.symmetric ? size - 1 : size);
  const Tensor wave = cos(arange(size, f64) * (2 * std::numbers::pi / period));
  return Cast(a0 - a2 + wave * (2 * a2 * wave - a1), dtype);
}

struct Framing {
  Framing(int64_t frame, const StftOptions& options, DType dtype)
      : size(frame),
        hop(options.hop.value_or(std::max<int64_t>(size / 4, 1))),
        margin(options.center ? size / 2 : 0),
        transform{size, -1, options.normalized ? Norm::ortho : Norm::backward} {
    if (size < 1 || hop < 1)
      Fail<ValueError>("the size and the hop must be positive, but are ", size, " and ", hop);
    window = options.window.defined() ? Cast(options.window, dtype) : ones({size}, dtype);
    const Shape& shape = KnownShape(window);
    if (shape.rank() != 1 || shape[0] > size)
      Fail<ShapeError>("the window must be a vector of at most ", size, ", but its shape is ",
                       shape);
    const int64_t spare = size - shape[0];
    window = pad(window, {{spare / 2, spare - spare / 2}});
  }

  int64_t size, hop, margin;
  FftOptions transform;
  Tensor window;
};

Tensor PaddedAlong(const Tensor& x, int axis, int64_t before, int64_t after, auto... mode) {
  std::vector<std::pair<int64_t, int64_t>> margins(ShapeOf(x).rank());
  margins.end()[axis] = {before, after};
  return pad(x, margins, mode...);
}

// From [..., time] to [..., frames, size]. Each frame is a few whole hops, which are copied as
// rows.
Tensor Frames(const Tensor& x, const Framing& framing) {
  const int last = ShapeOf(x).rank() - 1;
  const int64_t length = ShapeOf(x)[last], hop = std::min(framing.hop, length);
  const int64_t count = (length - framing.size) / framing.hop + 1;
  const int64_t hops = kernels::DivideRoundingUp(framing.size, hop), rows = count + hops - 1;
  const Tensor whole = SliceAxis(PaddedAlong(x, -1, 0, std::max<int64_t>(rows * hop - length, 0)),
                                 last, 0, rows * hop);
  const Shape batch = graph::Part(ShapeOf(x), 0, last);
  const Tensor places = IotaAlong({count, 1}, 0, i64) + IotaAlong({hops}, 0, i64);
  const Tensor frames =
      TakeChecked(Reshape(whole, graph::Joined(batch, {rows, hop})), places, last);
  return SliceAxis(flatten(frames, -2), last + 1, 0, framing.size);
}

// The transpose of Frames.
Tensor OverlapAndAdd(const Tensor& frames, int64_t hop) {
  const Shape& shape = ShapeOf(frames);
  const int last = shape.rank() - 2;
  const int64_t count = shape[-2], size = shape[-1], hops = kernels::DivideRoundingUp(size, hop);
  const Shape batch = graph::Part(shape, 0, last);
  const Tensor parts = Reshape(PaddedAlong(frames, -1, 0, hops * hop - size),
                               graph::Joined(batch, {count, hops, hop}));
  const Tensor places = IotaAlong({count, 1}, 0, i64) + IotaAlong({hops}, 0, i64);
  const Tensor rows = scatter_add(
      zeros(graph::Joined(batch, {count + hops - 1, hop}), DTypeOf(frames)), places, parts, last);
  return SliceAxis(flatten(rows, -2), last, 0, (count - 1) * hop + size);
}

DType LaneOfSignal(const Input& x) {
  return kernels::LaneOf(FloatFor(kernels::RealOf(DTypeOf(x))));
}

}  // namespace

Tensor hann_window(int64_t size, WindowOptions options, Location location) {
  return CosineWindow("fft::hann_window", size, options, location, 0.5, 0.5, 0);
}

Tensor hamming_window(int64_t size, WindowOptions options, Location location) {
  return CosineWindow("fft::hamming_window", size, options, location, 0.54, 0.46, 0);
}

Tensor blackman_window(int64_t size, WindowOptions options, Location location) {
  return CosineWindow("fft::blackman_window", size, options, location, 0.42, 0.5, 0.08);
}

Tensor stft(Input x, int64_t size, const StftOptions& options) {
  const Call call("fft::stft", x);
  const Framing framing(size, options, LaneOfSignal(x));
  const int last = AxisIn(KnownShape(x.tensor()), -1);
  const int64_t length = ShapeOf(x)[last], margin = framing.margin;
  if (const int64_t least = options.center ? margin + 1 : size; length < least) {
    Fail<ShapeError>("frames of ", size, " need a signal of at least ", least,
                     ", but the shape is ", ShapeOf(x));
  }
  const Tensor frames =
      Frames(PaddedAlong(x.tensor(), -1, margin, margin, PadMode::reflect), framing) *
      framing.window;
  return swapaxes((IsComplex(DTypeOf(x)) ? fft : rfft)(frames, framing.transform), -1, -2);
}

Tensor istft(Input x, int64_t size, const StftOptions& options, std::optional<int64_t> length) {
  const Call call("fft::istft", x);
  const Framing framing(size, options, LaneOfSignal(x));
  const Shape& shape = KnownShape(x.tensor());
  if (shape.rank() < 2 || shape[-2] != size / 2 + 1 || shape[-1] == 0)
    Fail<ShapeError>("it needs [..., ", size / 2 + 1, ", frames], but the shape is ", shape);
  if (length && *length < 0) Fail<ValueError>("the length cannot be negative, but is ", *length);
  const Tensor frames = irfft(swapaxes(x, -1, -2), framing.transform) * framing.window;
  const Tensor sums = OverlapAndAdd(frames, framing.hop);
  const Tensor weights =
      OverlapAndAdd(broadcast_to(square(framing.window), {shape[-1], size}), framing.hop);
  const int64_t rest = weights.size() - framing.margin,
                wanted = length.value_or(rest - framing.margin);
  const auto kept = [&](const Tensor& all) {
    return SliceAxis(all, ShapeOf(all).rank() - 1, framing.margin, std::min(wanted, rest));
  };
  const Tensor signal =
      Vetted(kept(sums) / kept(weights), kept(weights) <= 1e-11 * max(weights),
             [](int64_t place) { return graph::Text("no window covers sample ", place); });
  return PaddedAlong(signal, -1, 0, std::max<int64_t>(wanted - rest, 0));
}

}  // namespace lull::fft

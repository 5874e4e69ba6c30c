// The kernel takes real signals of an even length with small prime factors. The others go as
// complex ones.
#include "lull/fft.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "imperative/core/complex.h"

namespace lull::fft {

using namespace internal;

namespace {

using kernels::FourierKernel;
using Kind = FourierKernel::Kind;

// A chirp's phase is the square of an index, in an i64.
constexpr int64_t kMaxLength = int64_t{1} << 31;

// One axis of a transform.
struct Line {
  int axis;
  int64_t size;
  uint8_t root_count;  // As in FourierMode.
};

Line LineOf(const Tensor& x, const FftOptions& options, Kind kind) {
  const int axis = AxisIn(KnownShape(x), options.axis);
  const int64_t given = ShapeOf(x)[axis];
  const int64_t size = options.size.value_or(kind == Kind::kToReal ? 2 * (given - 1) : given);
  if (!options.size && size < 1)
    Fail<ShapeError>("axis ", axis, " of shape ", ShapeOf(x), " is too short to imply a size");
  if (size < 1 || size > kMaxLength)
    Fail<ShapeError>("the size must lie in [1, ", kMaxLength, "], but is ", size);
  const bool is_inverse = kind == Kind::kBackward || kind == Kind::kToReal;
  const bool divides = is_inverse == (options.norm == Norm::backward);
  return {axis, size, static_cast<uint8_t>(options.norm == Norm::ortho ? 1 : divides ? 2 : 0)};
}

Tensor CutOrPadded(const Tensor& x, int axis, int64_t size) {
  const int64_t given = ShapeOf(x)[axis];
  if (size <= given) return size == given ? x : SliceAxis(x, axis, 0, size);
  std::vector<std::pair<int64_t, int64_t>> margins(ShapeOf(x).rank());
  margins[axis].second = size - given;
  return pad(x, margins);
}

Tensor AsComplex(const Tensor& x) {
  return IsComplex(DTypeOf(x)) ? x : Cast(x, kernels::ComplexOf(FloatFor(DTypeOf(x))));
}

// Calls body(x, line) with the line's axis last.
Tensor AlongLastAxis(const Tensor& x, Line line, const auto& body) {
  const int axis = std::exchange(line.axis, ShapeOf(x).rank() - 1);
  return axis == line.axis ? body(x, line) : swapaxes(body(swapaxes(x, axis, -1), line), axis, -1);
}

Tensor Transform(const Tensor& z, Kind kind, Line line) {
  const Shape& shape = ShapeOf(z);
  const int64_t inner = kernels::Product(graph::Part(shape, line.axis + 1, shape.rank()));
  // The kernel takes an outer axis as columns, which must fill its lanes and fit its cache.
  if (inner > 1 && (inner < 4 || line.size > 8192 || !FourierKernel::HasRadices(line.size))) {
    return AlongLastAxis(
        z, line, [&](const Tensor& rows, Line last) { return Transform(rows, kind, last); });
  }
  const Tensor pairs = AsPairs(z);
  const auto from_end = static_cast<int8_t>(line.axis - ShapeOf(pairs).rank());
  return FromPairs(Apply(Op::kFourier, NodeOf(pairs)->type, {NodeOf(pairs)},
                         graph::FourierMode{kind, from_end, line.root_count}));
}

Tensor AlongOneAxis(const Tensor& x, const FftOptions& options, Kind kind) {
  const Line line = LineOf(x, options, kind);
  return Transform(CutOrPadded(AsComplex(x), line.axis, line.size), kind, line);
}

bool SuitsRealKernel(int64_t n) { return n % 2 == 0 && FourierKernel::HasRadices(n); }

Tensor FromReal(const Tensor& x, Line line) {
  const int64_t count = line.size / 2 + 1;
  if (!SuitsRealKernel(line.size))
    return SliceAxis(Transform(AsComplex(x), Kind::kForward, line), line.axis, 0, count);
  const Type spectrum{graph::WithSize(ShapeOf(x), line.axis, count),
                      kernels::ComplexOf(DTypeOf(x))};
  return FromPairs(Apply(Op::kFourier, graph::AsPairs(spectrum), {NodeOf(x)},
                         graph::FourierMode{Kind::kFromReal, 0, line.root_count}));
}

Tensor ToReal(const Tensor& z, Line line) {
  const int64_t n = line.size, count = n / 2 + 1;
  if (!SuitsRealKernel(n)) {
    // Each frequency but the ends stands for its mirror image too.
    const Tensor index = IotaAlong({count}, 0, i64);
    const Tensor doubled = where((index > 0) & (2 * index < n), z + z, real(z));
    return real(Transform(CutOrPadded(doubled, line.axis, n), Kind::kBackward, line));
  }
  const Type signal{graph::WithSize(ShapeOf(z), line.axis, n), kernels::RealOf(DTypeOf(z))};
  return Apply(Op::kFourier, signal, {NodeOf(AsPairs(z))},
               graph::FourierMode{Kind::kToReal, 0, line.root_count});
}

std::vector<FftOptions> OptionsOfEachAxis(const Tensor& x, const FftnOptions& options) {
  Dims axes = AxesIn(ShapeOf(x), options.axes);
  const auto count = std::ssize(options.sizes);
  if (!options.axes.list && count > 0 && count < std::ssize(axes))
    axes.erase(axes.begin(), axes.end() - count);
  if (count > 0 && count != std::ssize(axes))
    Fail<ShapeError>("there are ", axes.size(), " axes, but ", count, " sizes");
  if (axes.empty()) Fail<ShapeError>("it needs at least one axis");
  std::vector<FftOptions> each;
  for (const int64_t axis : axes) {
    each.push_back({count > 0 ? std::optional(options.sizes[each.size()]) : std::nullopt,
                    static_cast<int>(axis), options.norm});
  }
  return each;
}

Tensor OverAxes(Tensor x, std::span<const FftOptions> axes, Kind kind) {
  for (const FftOptions& options : axes) x = AlongOneAxis(x, options, kind);
  return x;
}

Tensor Frequencies(int64_t size, double spacing, const Options& options, bool is_real) {
  if (size < 1) Fail<ValueError>("the size must be positive, but is ", size);
  const Tensor index = arange(is_real ? size / 2 + 1 : size);
  const Tensor turns = is_real ? index : where(index < size - size / 2, index, index - size);
  return Cast(Cast(turns, f64) / (static_cast<double>(size) * spacing),
              options.dtype.value_or(DefaultDType()));
}

Tensor Shifted(Tensor x, const Axes& axes, int direction) {
  for (const int64_t axis : AxesIn(KnownShape(x), axes))
    x = roll(x, direction * (ShapeOf(x).begin()[axis] / 2), static_cast<int>(axis));
  return x;
}

}  // namespace

Tensor fft(Input x, FftOptions options) {
  const Call call("fft::fft", x);
  return AlongOneAxis(x.tensor(), options, Kind::kForward);
}

Tensor ifft(Input x, FftOptions options) {
  const Call call("fft::ifft", x);
  return AlongOneAxis(x.tensor(), options, Kind::kBackward);
}

Tensor rfft(Input x, FftOptions options) {
  const Call call("fft::rfft", x);
  const Line line = LineOf(x.tensor(), options, Kind::kFromReal);
  const Tensor signal = Cast(x.tensor(), kernels::LaneOf(FloatFor(DTypeOf(x))));
  return AlongLastAxis(CutOrPadded(signal, line.axis, line.size), line, FromReal);
}

Tensor irfft(Input x, FftOptions options) {
  const Call call("fft::irfft", x);
  const Line line = LineOf(x.tensor(), options, Kind::kToReal);
  return AlongLastAxis(CutOrPadded(AsComplex(x.tensor()), line.axis, line.size / 2 + 1), line,
                       ToReal);
}

Tensor fftn(Input x, const FftnOptions& options) {
  const Call call("fft::fftn", x);
  return OverAxes(x.tensor(), OptionsOfEachAxis(x.tensor(), options), Kind::kForward);
}

Tensor ifftn(Input x, const FftnOptions& options) {
  const Call call("fft::ifftn", x);
  return OverAxes(x.tensor(), OptionsOfEachAxis(x.tensor(), options), Kind::kBackward);
}

Tensor rfftn(Input x, const FftnOptions& options) {
  const Call call("fft::rfftn", x);
  const std::vector<FftOptions> each = OptionsOfEachAxis(x.tensor(), options);
  return OverAxes(rfft(x, each.back()), std::span(each).first(each.size() - 1), Kind::kForward);
}

Tensor irfftn(Input x, const FftnOptions& options) {
  const Call call("fft::irfftn", x);
  const std::vector<FftOptions> each = OptionsOfEachAxis(x.tensor(), options);
  return irfft(OverAxes(x.tensor(), std::span(each).first(each.size() - 1), Kind::kBackward),
               each.back());
}

Tensor fftfreq(int64_t size, double spacing, Options options, Location location) {
  const Call call("fft::fftfreq", location, options);
  return Frequencies(size, spacing, options, /*is_real=*/false);
}

Tensor rfftfreq(int64_t size, double spacing, Options options, Location location) {
  const Call call("fft::rfftfreq", location, options);
  return Frequencies(size, spacing, options, /*is_real=*/true);
}

Tensor fftshift(Input x, const Axes& axes) {
  const Call call("fft::fftshift", x);
  return Shifted(x.tensor(), axes, 1);
}

Tensor ifftshift(Input x, const Axes& axes) {
  const Call call("fft::ifftshift", x);
  return Shifted(x.tensor(), axes, -1);
}

}  // namespace lull::fft

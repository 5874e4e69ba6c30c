// Resizing, one axis at a time. The places and weights depend on the sizes alone, so the host finds
// them.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "imperative/ops/cubic_filter.h"
#include "imperative/ops/lookup.h"
#include "lull/resampling.h"

namespace lull {

using namespace internal;

namespace {

// Of the host's tables for one axis.
constexpr double kMaxTaps = 1 << 28;

bool PicksNearest(Interpolation mode) { return mode < Interpolation::linear; }

double FilterAt(double distance, const ResampleOptions& options) {
  if (options.mode == Interpolation::linear) return std::max(1 - distance, 0.0);
  return distance <= 1  ? InnerCubic(distance, options.cubic_slope)
         : distance < 2 ? OuterCubic(distance, options.cubic_slope)
                        : 0;
}

Tensor NearestAlong(const Tensor& x, std::span<const double> positions, int axis) {
  const int64_t size = ShapeOf(x)[axis], count = std::ssize(positions), times = count / size;
  std::vector<int64_t> places(count);
  bool repeats = times > 0 && count % size == 0;
  for (int64_t i = 0; i < count; ++i) {
    places[i] = static_cast<int64_t>(std::clamp<double>(positions[i] + 0.5, 0, size - 1));
    repeats = repeats && places[i] == i / times;
  }
  return repeats ? repeat(x, times, axis) : TakeChecked(x, from_data(places), axis);
}

// Both are [taps, positions].
struct Taps {
  std::vector<int64_t> places;
  std::vector<double> weights;
};

Taps TapsFor(std::span<const double> positions, int64_t size, int64_t taps, double reach,
             const ResampleOptions& options) {
  const int64_t count = std::ssize(positions);
  Taps all{std::vector<int64_t>(taps * count), std::vector<double>(taps * count)};
  for (int64_t i = 0; i < count; ++i) {
    const double position = std::clamp(positions[i], -reach, static_cast<double>(size) + reach);
    const int64_t first = static_cast<int64_t>(std::floor(position - reach)) + 1;
    double total = 0;
    int64_t heaviest = i;
    for (int64_t tap = 0, at = i; tap < taps; ++tap, at += count) {
      all.places[at] = std::clamp<int64_t>(first + tap, 0, size - 1);
      if (options.repeats_edge || all.places[at] == first + tap) {
        const double distance = std::abs(static_cast<double>(first + tap) - position);
        total += all.weights[at] = FilterAt(distance / options.widening, options);
      }
      if (all.weights[at] > all.weights[heaviest]) heaviest = at;
    }
    for (int64_t at = i; at < taps * count; at += count) {
      if (total != 0) all.weights[at] /= total;
      // A tap without weight must not bring in a neighbour's NaN.
      if (all.weights[at] == 0) all.places[at] = all.places[heaviest];
    }
  }
  return all;
}

// The longest length of even runs of positions, within which no tap's place changes.
int64_t SharedPlaces(const std::vector<int64_t>& places, int64_t count) {
  int64_t length = std::max<int64_t>(count, 1);
  for (int64_t i = 1; i < std::ssize(places) && length > 1; ++i) {
    if (places[i] != places[i - 1]) length = std::gcd(length, i);
  }
  return length;
}

Tensor FilteredAlong(const Tensor& x, std::span<const double> positions, int axis,
                     const ResampleOptions& options) {
  const double reach = (options.mode == Interpolation::linear ? 1 : 2) * options.widening;
  const int64_t count = std::ssize(positions);
  if (2 * reach * static_cast<double>(std::max<int64_t>(count, 1)) > kMaxTaps)
    Fail<ValueError>("an axis has at most ", int64_t(kMaxTaps), " weights in all its filters");
  const auto taps = static_cast<int64_t>(std::ceil(2 * reach));
  const Taps all = TapsFor(positions, ShapeOf(x)[axis], taps, reach, options);
  // Neighbours with the same places share one lookup, unless they are too few to fill vectors.
  const bool is_last = axis == ShapeOf(x).rank() - 1;
  const int64_t shared = is_last ? 1 : SharedPlaces(all.places, count), distinct = count / shared;
  std::vector<int64_t> places(taps * distinct);
  for (int64_t i = 0; i < std::ssize(places); ++i) places[i] = all.places[i * shared];
  const Shape inner = graph::ToShape(Dims(ShapeOf(x).rank() - axis - 1, 1));
  // A few taps fuse into one sum. For many, one lookup keeps the graph small.
  const int64_t run = taps <= 16 ? 1 : taps;
  Tensor total;
  for (int64_t tap = 0; tap < taps; tap += run) {
    const Tensor rows =
        from_data(std::span(places).subspan(tap * distinct, run * distinct), {run, distinct, 1});
    const Tensor weights = from_data(std::span(all.weights).subspan(tap * count, run * count),
                                     graph::Joined({run, distinct, shared}, inner), DTypeOf(x));
    const Tensor term = TakeChecked(x, rows, axis) * weights;
    total = total.defined() ? total + term : run == 1 ? term : sum(term, axis);
  }
  return Reshape(total, graph::WithSize(ShapeOf(x), axis, count));
}

// PyTorch's, which finds the nearest in f32.
std::vector<double> PositionsFor(int64_t size, int64_t count, double step,
                                 const InterpolateOptions& options) {
  if (options.align_corners)
    step = count > 1 ? static_cast<double>(size - 1) / static_cast<double>(count - 1) : 0;
  std::vector<double> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  for (double& at : positions) {
    if (PicksNearest(options.mode)) {
      if (options.mode == Interpolation::nearest_exact) at += 0.5;
      at = std::floor(static_cast<float>(at * static_cast<float>(step)));
    } else {
      at = options.align_corners && !options.antialias ? at * step : (at + 0.5) * step - 0.5;
    }
  }
  return positions;
}

struct Resizing {
  int axis;
  int64_t count;
  double step;
};

std::vector<Resizing> ResizingsOf(const Tensor& x, const InterpolateOptions& options) {
  const int axes = ShapeOf(x).rank() - 2;
  if (axes < 1) Fail<ShapeError>("x must be [batch, channels, ...], but its shape is ", ShapeOf(x));
  const int64_t given = std::ssize(options.size) + std::ssize(options.scale);
  if (options.size.empty() == options.scale.empty() || (given != 1 && given != axes))
    Fail<ValueError>("it needs a size or a scale, with one number or ", axes, " for ", ShapeOf(x));
  std::vector<Resizing> all;
  all.reserve(axes);
  for (int axis = 2; axis < axes + 2; ++axis) {
    if (!Size(ShapeOf(x)[axis]).known()) KnownShape(x);
    const auto size = static_cast<double>(ShapeOf(x)[axis]);
    const int own = given == 1 ? 0 : axis - 2;
    const double count = options.scale.empty() ? static_cast<double>(options.size[own])
                                               : std::floor(size * options.scale[own]);
    if (!(size >= 1 && count >= 1 && count <= kMaxTaps))
      Fail<ValueError>("axis ", axis, " of shape ", ShapeOf(x), " cannot get the size ", count);
    all.push_back({axis, static_cast<int64_t>(count),
                   options.scale.empty() ? size / count : 1 / options.scale[own]});
  }
  // The last axis is looked up one element at a time, so it goes when there are the fewest.
  if (all.back().step < 1) std::ranges::reverse(all);
  return all;
}

}  // namespace

Tensor resample(Input x, std::span<const double> positions, int axis, ResampleOptions options) {
  const Call call("resample", x);
  axis = AxisIn(ShapeOf(x), axis);
  if (!Size(ShapeOf(x)[axis]).known()) KnownShape(x.tensor());
  if (ShapeOf(x)[axis] == 0) Fail<ShapeError>("axis ", axis, " of ", ShapeOf(x), " is empty");
  if (!std::ranges::all_of(positions, [](double at) { return std::isfinite(at); }))
    Fail<ValueError>("the positions must be finite");
  if (!(options.widening >= 1) || !std::isfinite(options.cubic_slope))
    Fail<ValueError>("the widening must be at least 1, and the slope finite");
  if (PicksNearest(options.mode)) return NearestAlong(x.tensor(), positions, axis);
  return InFloatLanes(x,
                      [&](const Tensor& y) { return FilteredAlong(y, positions, axis, options); });
}

Tensor interpolate(Input x, const InterpolateOptions& options) {
  const Call call("interpolate", x);
  const bool is_nearest = PicksNearest(options.mode);
  if (is_nearest && (options.align_corners || options.antialias))
    Fail<ValueError>("align_corners and antialias are for the linear and cubic modes");
  const auto resize = [&](Tensor y) {
    for (auto [axis, count, step] : ResizingsOf(y, options)) {
      const int64_t size = ShapeOf(y)[axis];
      if (count == size && (step == 1 || options.mode != Interpolation::cubic || options.antialias))
        continue;
      const std::vector<double> positions = PositionsFor(size, count, step, options);
      if (count > 1) step = positions[1] - positions[0];
      y = resample(y, positions, axis,
                   options.antialias
                       ? ResampleOptions{options.mode, std::max(step, 1.0), -0.5, false}
                       : ResampleOptions{options.mode});
    }
    return y;
  };
  return is_nearest ? resize(x.tensor()) : InFloatLanes(x, resize);
}

}  // namespace lull

// Sampling at points that are data. Each tap looks up a pixel's channels as one row.
#include <numeric>
#include <utility>
#include <vector>

#include "imperative/core/promotion.h"
#include "imperative/ops/cubic_filter.h"
#include "imperative/ops/lookup.h"
#include "lull/resampling.h"

namespace lull {

using namespace internal;

namespace {

struct GridTap {
  Tensor place;  // Always within the image.
  Tensor weight;
  Tensor counts;  // Whether it was so by itself, or by the padding.
};

class GridAxis {
 public:
  GridAxis(Size size, DType lane, GridSampleOptions options)
      : size_(ScalarOf(size, lane)),
        last_(ScalarOf(size - 1, lane)),
        index_type_(size.known() && std::in_range<int32_t>(size.code()) ? i32 : i64),
        options_(options) {}

  std::vector<GridTap> TapsAt(const Tensor& point) const {
    Tensor at = options_.align_corners ? (point + 1) / 2 * last_ : ((point + 1) * size_ - 1) / 2;
    if (options_.mode != Interpolation::cubic) at = Padded(at);
    if (options_.mode < Interpolation::linear) return {TapAt(round(Detach(at)), ones_like(at))};
    const Tensor low = floor(Detach(at)), past = at - low, short_of = 1 - past;
    if (options_.mode == Interpolation::linear) return {TapAt(low, short_of), TapAt(low + 1, past)};
    constexpr double kSlope = ResampleOptions().cubic_slope;
    return {TapAt(Padded(low - 1), OuterCubic(past + 1, kSlope)),
            TapAt(Padded(low), InnerCubic(past, kSlope)),
            TapAt(Padded(low + 1), InnerCubic(short_of, kSlope)),
            TapAt(Padded(low + 2), OuterCubic(short_of + 1, kSlope))};
  }

 private:
  Tensor Padded(Tensor at) const {
    if (options_.padding == GridPadding::zeros) return at;
    if (options_.padding == GridPadding::reflection) {
      const double margin = options_.align_corners ? 0 : 0.5;
      const Tensor span = maximum(last_ + 2 * margin, 1), turned = (at + margin) % (2 * span);
      at = where(turned <= span, turned, 2 * span - turned) - margin;
    }
    return where(at <= 0, 0, where(at >= last_, last_, at));
  }

  GridTap TapAt(const Tensor& at, Tensor weight) const {
    const Tensor is_inside = (at >= 0) & (at <= last_);
    return {Cast(Cast(where(is_inside, at, 0), index_type_), i64), std::move(weight),
            options_.mode < Interpolation::linear ? is_inside : is_inside | isnan(at)};
  }

  Tensor size_, last_;
  DType index_type_;  // AVX2 converts floats only to i32.
  GridSampleOptions options_;
};

void CheckGrid(const Shape& x, const Shape& grid) {
  const int axes = x.rank() - 2;
  bool fits = axes >= 1 && axes <= 3 && grid.rank() == x.rank() && RequireEqual(grid[0], x[0]) &&
              RequireEqual(grid[-1], axes);
  for (int axis = 2; fits && axis < x.rank(); ++axis) fits = RequireAtMost(1, x[axis]);
  if (!fits) {
    Fail<ShapeError>(
        "x must be [batch, channels] and 1 to 3 axes that are not empty, and the grid the batch, "
        "as many axes, and their number; but the shapes are ",
        x, " and ", grid);
  }
}

}  // namespace

Tensor grid_sample(Input x, Input grid, GridSampleOptions options) {
  const Call call("grid_sample", x);
  const Shape& shape = ShapeOf(x);
  CheckGrid(shape, ShapeOf(grid));
  const int axes = shape.rank() - 2;
  const DType dtype = FloatFor(RequireReal(Promote(DTypeOf(x), DTypeOf(grid))));
  const DType lane = kernels::LaneOf(dtype);
  const Tensors points = split(Cast(grid.tensor(), lane), axes, -1);
  std::vector<GridTap> corners = {
      {IotaAlong(ShapeOf(grid), 0, i64), ScalarOf(1, lane), ones({}, boolean)}};
  for (int axis = 2; axis < shape.rank(); ++axis) {
    const std::vector taps = GridAxis(shape[axis], lane, options).TapsAt(points.end()[1 - axis]);
    for (const GridTap& corner : std::exchange(corners, {})) {
      for (const GridTap& tap : taps) {
        corners.push_back({corner.place * ScalarOf(shape[axis], i64) + tap.place,
                           corner.weight * tap.weight, corner.counts & tap.counts});
      }
    }
  }
  std::vector<int> order(shape.rank());
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  const bool is_nearest = options.mode < Interpolation::linear;
  const Tensor turned = transpose(is_nearest ? x.tensor() : Cast(x.tensor(), lane), order);
  const Tensor pixels =
      Reshape(Apply(Op::kCopy, {NodeOf(flatten(turned))}),
              {graph::CountOf(graph::Part(ShapeOf(turned), 0, axes + 1)).code(), shape[1]});
  Tensor total;
  for (const auto& [place, weight, counts] : corners) {
    const Tensor rows = TakeChecked(pixels, squeeze(place, -1), 0);
    const Tensor term = where(counts, is_nearest ? rows : rows * weight, false);
    total = total.defined() ? total + term : term;
  }
  std::iota(order.begin() + 1, order.end(), 0);
  order[1] = axes + 1;
  return transpose(is_nearest ? total : Cast(total, dtype), order);
}

Tensor affine_grid(Input theta, const Shape& size, bool align_corners) {
  const Call call("affine_grid", theta);
  const int axes = size.rank();
  graph::CheckShape(size);
  if (ShapeOf(theta).rank() != 3 ||
      !RequireEqual(graph::Part(ShapeOf(theta), 1, 3), {axes, axes + 1})) {
    Fail<ShapeError>("for the size ", size, ", theta must be [batch, ", axes, ", ", axes + 1,
                     "], but its shape is ", ShapeOf(theta));
  }
  return InFloatLanes(theta, [&](const Tensor& matrices) {
    const Shape spread =
        graph::Joined(graph::Joined({ShapeOf(theta)[0]}, graph::ToShape(Dims(axes, 1))), {axes});
    const Tensors columns = split(matrices, axes + 1, -1);
    Tensor grid = Reshape(columns.back(), spread);
    for (int axis = 0; axis < axes; ++axis) {
      const int64_t count = size[axis],
                    span = std::max<int64_t>(count - (align_corners ? 1 : 0), 1);
      const Tensor index = IotaAlong(graph::Joined(size, {1}), axis, DTypeOf(grid));
      grid += (2 * index - (count - 1)) / span * Reshape(columns[axes - 1 - axis], spread);
    }
    return grid;
  });
}

}  // namespace lull

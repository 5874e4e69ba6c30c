#include "imperative/core/record.h"
#include "imperative/ops/windows.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

// A window, and the number of places that it takes down and across.
struct Pooling {
  graph::Window window;
  Size rows, columns;

  Tensor Of(Op op, const Tensor& images) const {
    const Shape& shape = ShapeOf(images);
    const Type type{{shape[0], shape[1], rows.code(), columns.code()}, DTypeOf(images)};
    return op == Op::kMaxPool ? Apply(op, type, {NodeOf(images), NodeOf(images)}, window)
                              : Apply(op, type, {NodeOf(images)}, window);
  }
};

void CheckImages(const Shape& shape) {
  if (shape.rank() < 3 || shape.rank() > 4 || !RequireAtMost(1, shape[-2]) ||
      !RequireAtMost(1, shape[-1])) {
    Fail<ShapeError>(
        "x must be [batch, channels, height, width] or [channels, height, width], with at least "
        "one pixel, but its shape is ",
        shape);
  }
}

Size Places(Size length, const kernels::Slide& slide, bool ceil_mode) {
  const Size slack = length + (2 * slide.padding - slide.size + (ceil_mode ? slide.stride - 1 : 0));
  if (!RequireAtMost(0, slack)) {
    Fail<ShapeError>("the window spans ", slide.size, " elements, but x has only ",
                     length + 2 * slide.padding, " with its padding");
  }
  // No window starts in the far padding.
  return Min(slack, length + (slide.padding - 1)) / slide.stride + 1;
}

Pooling Sliding(const Shape& shape, PerAxis size, const PoolOptions& options) {
  CheckImages(shape);
  const PerAxis stride = options.stride.value_or(size);
  const PerAxis padding = options.padding;
  AlongAxes("the size", size, 2, 1);
  AlongAxes("stride", stride, 2, 1);
  AlongAxes("padding", padding, 2, 0);
  if (padding.rows > size.rows / 2 || padding.columns > size.columns / 2) {
    Fail<ValueError>("padding must be at most half of the size, ", size, ", but is ", padding);
  }
  const kernels::Slide down{size.rows, stride.rows, padding.rows};
  const kernels::Slide across{size.columns, stride.columns, padding.columns};
  return {{down, across},
          Places(shape[-2], down, options.ceil_mode),
          Places(shape[-1], across, options.ceil_mode)};
}

Pooling Adaptive(const Shape& shape, PerAxis result_size) {
  CheckImages(shape);
  AlongAxes("the result's size", result_size, 2, 0);
  return {{}, result_size.rows, result_size.columns};
}

Tensor Largest(const Tensor& x, const Pooling& pooling) {
  const Tensor wide = Cast(x, kernels::LaneOf(DTypeOf(x)));
  return Cast(
      InBatch(wide, 4, [&](const Tensor& images) { return pooling.Of(Op::kMaxPool, images); }),
      DTypeOf(x));
}

// The number of elements in each window.
Tensor Counts(const Tensor& images, Pooling pooling, bool with_padding) {
  Dims dims = {1, 1, ShapeOf(images)[2], ShapeOf(images)[3]};
  for (int axis = 0; with_padding && axis < 2; ++axis) {
    dims[2 + axis] = (Size(dims[2 + axis]) + 2 * pooling.window[axis].padding).code();
    pooling.window[axis].padding = 0;
  }
  return pooling.Of(Op::kSumPool, ones(graph::ToShape(dims), DTypeOf(images)));
}

template <class Divisor>
Tensor Average(const Input& x, const Pooling& pooling, const Divisor& divisor) {
  return InFloatLanes(x, [&](const Tensor& wide) {
    return InBatch(wide, 4, [&](const Tensor& images) {
      return pooling.Of(Op::kSumPool, images) / divisor(images);
    });
  });
}

}  // namespace

Tensor max_pool2d(Input x, PerAxis size, PoolOptions options) {
  const Call call("max_pool2d", x);
  return Largest(x.tensor(), Sliding(ShapeOf(x), size, options));
}

Tensor avg_pool2d(Input x, PerAxis size, PoolOptions options) {
  const Call call("avg_pool2d", x);
  const Pooling pooling = Sliding(ShapeOf(x), size, options);
  const bool padded = options.padding.rows > 0 || options.padding.columns > 0;
  const bool all_whole = !options.ceil_mode && (options.count_include_pad || !padded);
  return Average(x, pooling, [&](const Tensor& images) {
    return all_whole ? ScalarOf(Size(size.rows) * size.columns, DTypeOf(images))
                     : Counts(images, pooling, options.count_include_pad);
  });
}

Tensor adaptive_max_pool2d(Input x, PerAxis result_size) {
  const Call call("adaptive_max_pool2d", x);
  return Largest(x.tensor(), Adaptive(ShapeOf(x), result_size));
}

Tensor adaptive_avg_pool2d(Input x, PerAxis result_size) {
  const Call call("adaptive_avg_pool2d", x);
  const Pooling pooling = Adaptive(ShapeOf(x), result_size);
  // A reduction reads any layout as it is.
  if (result_size.rows == 1 && result_size.columns == 1 && IsFloat(DTypeOf(x)))
    return mean(x, {-2, -1}, /*keep_dims=*/true);
  return Average(x, pooling, [&](const Tensor& images) { return Counts(images, pooling, false); });
}

}  // namespace lull

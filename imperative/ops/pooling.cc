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

// Pools one or three axes, with pool(images, size, options) for two. A volume is pooled in its
// planes, and then across them.
Tensor PoolInPlanes(const Input& x, int axes, const PerAxis& size, const PoolOptions& options,
                    int least_size, const auto& pool) {
  const Shape& shape = ShapeOf(x);
  if (shape.rank() != axes + 1 && shape.rank() != axes + 2) {
    Fail<ShapeError>("x must be [batch, channels, ", axes == 1 ? "length" : "depth, height, width",
                     "], or that without the batch, but its shape is ", shape);
  }
  const Dims sizes = AlongAxes("the size", size, axes, least_size);
  const Dims strides = options.stride ? AlongAxes("stride", *options.stride, axes, 1) : sizes;
  const Dims padding = AlongAxes("padding", options.padding, axes, 0);
  // An axis of -1 stays as it is.
  const auto along = [&](const Tensor& images, int down, int across) {
    const auto pair = [&](const Dims& all, int64_t kept_down, int64_t kept_across) {
      return PerAxis(static_cast<int>(down < 0 ? kept_down : all[down]),
                     static_cast<int>(across < 0 ? kept_across : all[across]));
    };
    const bool is_adaptive = least_size == 0;
    return pool(images, pair(sizes, 1, is_adaptive && across < 0 ? KnownShape(images)[-1] : 1),
                PoolOptions{pair(strides, 1, 1), pair(padding, 0, 0), options.ceil_mode,
                            options.count_include_pad});
  };
  if (axes == 1) return squeeze(along(expand_dims(x, -2), -1, 0), -2);
  const Shape outer = graph::Part(shape, 0, shape.rank() - 3);
  const Shape stacked = graph::WithSize(outer, outer.rank() - 1, Size(outer[-1]) * shape[-3]);
  const Tensor planes =
      along(Reshape(x.tensor(), graph::Joined(stacked, {shape[-2], shape[-1]})), 1, 2);
  const int64_t rows = ShapeOf(planes)[-2], columns = ShapeOf(planes)[-1];
  const Tensor pooled = along(
      Reshape(planes, graph::Joined(outer, {shape[-3], (Size(rows) * columns).code()})), 0, -1);
  return Reshape(pooled, graph::Joined(outer, {ShapeOf(pooled)[-2], rows, columns}));
}

Tensor SlideInPlanes(const char* name, const Input& x, int axes, const PerAxis& size,
                     const PoolOptions& options, Tensor (*pool)(Input, PerAxis, PoolOptions)) {
  const Call call(name, x);
  return PoolInPlanes(x, axes, size, options, 1, pool);
}

Tensor AdaptInPlanes(const char* name, const Input& x, int axes, const PerAxis& result_size,
                     Tensor (*pool)(Input, PerAxis)) {
  const Call call(name, x);
  return PoolInPlanes(x, axes, result_size, {}, 0,
                      [pool](const Tensor& images, PerAxis size, const PoolOptions&) {
                        return pool(images, size);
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

Tensor max_pool1d(Input x, PerAxis size, PoolOptions options) {
  return SlideInPlanes("max_pool1d", x, 1, size, options, max_pool2d);
}

Tensor avg_pool1d(Input x, PerAxis size, PoolOptions options) {
  return SlideInPlanes("avg_pool1d", x, 1, size, options, avg_pool2d);
}

Tensor adaptive_max_pool1d(Input x, PerAxis result_size) {
  return AdaptInPlanes("adaptive_max_pool1d", x, 1, result_size, adaptive_max_pool2d);
}

Tensor adaptive_avg_pool1d(Input x, PerAxis result_size) {
  return AdaptInPlanes("adaptive_avg_pool1d", x, 1, result_size, adaptive_avg_pool2d);
}

Tensor max_pool3d(Input x, PerAxis size, PoolOptions options) {
  return SlideInPlanes("max_pool3d", x, 3, size, options, max_pool2d);
}

Tensor avg_pool3d(Input x, PerAxis size, PoolOptions options) {
  return SlideInPlanes("avg_pool3d", x, 3, size, options, avg_pool2d);
}

Tensor adaptive_max_pool3d(Input x, PerAxis result_size) {
  return AdaptInPlanes("adaptive_max_pool3d", x, 3, result_size, adaptive_max_pool2d);
}

Tensor adaptive_avg_pool3d(Input x, PerAxis result_size) {
  return AdaptInPlanes("adaptive_avg_pool3d", x, 3, result_size, adaptive_avg_pool2d);
}

}  // namespace lull

#include "lull/convolution.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/windows.h"
#include "lull/attention.h"

namespace lull {

using namespace internal;

namespace {

// The options, with a number for each axis.
struct Sliding {
  Dims stride, padding, dilation, extra;
  // What one end is padded by beyond the other, for each axis. Kernels pad both alike.
  std::vector<std::pair<int64_t, int64_t>> uneven;
};

void EvenOut(Sliding& sliding, const Dims& after) {
  if (after == sliding.padding) return;
  for (size_t axis = 0; axis < after.size(); ++axis) {
    const int64_t both = std::min(sliding.padding[axis], after[axis]);
    sliding.uneven.emplace_back(std::exchange(sliding.padding[axis], both) - both,
                                after[axis] - both);
  }
}

void PadToSame(Sliding& sliding, const Tensor& x, const Shape& weight) {
  const auto axes = static_cast<int>(sliding.stride.size());
  Dims after;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t stride = sliding.stride[axis];
    if (stride > 1 && !Size(ShapeOf(x)[axis - axes]).known()) KnownShape(x);
    const int64_t last = stride == 1 ? 0 : (ShapeOf(x)[axis - axes] + stride - 1) % stride;
    const Size reach = Size(weight[axis - axes] - 1) * sliding.dilation[axis];
    const int64_t total = std::max<int64_t>(reach.code() - last, 0);
    if (!std::in_range<int32_t>(total)) Fail<ValueError>("the padding, ", total, ", is too large");
    sliding.padding[axis] = total / 2;
    after.push_back(total - total / 2);
  }
  EvenOut(sliding, after);
}

Tensor PaddedUnevenly(const Tensor& x, const Sliding& sliding) {
  auto widths = sliding.uneven;
  if (widths.empty()) return x;
  widths.insert(widths.begin(), ShapeOf(x).rank() - widths.size(), {});
  return pad(x, widths);
}

// Its transpose.
Tensor CutUnevenly(Tensor x, const Sliding& sliding) {
  int axis = ShapeOf(x).rank() - static_cast<int>(sliding.uneven.size());
  for (const auto& [before, after] : sliding.uneven) {
    const Size left = Size(ShapeOf(x)[axis]) - before - after;
    if (!RequireAtMost(1, left)) Fail<ShapeError>("the padding leaves nothing of axis ", axis);
    x = SliceAxis(x, axis++, before, left);
  }
  return x;
}

Sliding SlidingOf(const ConvOptions& options, int axes, bool transposed) {
  Sliding sliding{AlongAxes("stride", options.stride, axes, 1),
                  AlongAxes("padding", options.padding, axes, 0),
                  AlongAxes("dilation", options.dilation, axes, 1),
                  AlongAxes("output_padding", options.output_padding, axes, 0)};
  if (options.groups < 1) Fail<ValueError>("groups must be at least 1, but is ", options.groups);
  for (int axis = 0; axis < axes; ++axis) {
    if (!transposed && sliding.extra[axis] != 0)
      Fail<ValueError>("only a transposed convolution takes output_padding");
    if (sliding.extra[axis] >= std::max(sliding.stride[axis], sliding.dilation[axis])) {
      Fail<ValueError>("output_padding must be below the stride or the dilation, but is ",
                       options.output_padding);
    }
  }
  if (options.same &&
      (transposed || options.padding_after || std::ranges::max(sliding.padding) > 0))
    Fail<ValueError>("`same` goes with no other padding, and with no transposed convolution");
  if (options.padding_after)
    EvenOut(sliding, AlongAxes("padding_after", *options.padding_after, axes, 0));
  return sliding;
}

// The result's channels. Throws ShapeError unless the ranks and channels agree.
Size CheckOperands(const Shape& x, const Shape& weight, int axes, int groups, bool transposed) {
  constexpr std::array kNames = {"length", "height, width", "depth, height, width"};
  const std::string image = axes <= 3 ? kNames[axes - 1] : graph::Text(axes, " more");
  const auto fail = [&](const auto&... rule) {
    Fail<ShapeError>(rule..., ", but x has shape ", x, " and the weight ", weight);
  };
  if (x.rank() != axes + 1 && x.rank() != axes + 2) {
    fail("x must be [batch, in, ", image, "] or [in, ", image, "]");
  }
  const char* channels = transposed ? "in, out / groups" : "out, in / groups";
  if (weight.rank() != axes + 2) fail("the weight must be [", channels, ", ", image, "]");
  if (!RequireEqual(x[-1 - axes], transposed ? weight[0] : Size(weight[1]) * groups) ||
      !RequireEqual(Size(weight[0]) / groups * groups, weight[0])) {
    fail("x must have `in` channels for a weight of [", channels, ", ...] and groups = ", groups);
  }
  return transposed ? Size(weight[1]) * groups : weight[0];
}

Size ResultLength(Size length, Size size, const graph::ConvolutionSteps::Along& slide,
                  std::optional<int64_t> extra) {
  if (!RequireAtMost(1, size)) Fail<ShapeError>("the weight's window is empty");
  const Size reach = (size - 1) * slide.dilation + 1;
  if (!extra) {
    const Size padded = length + int64_t{2} * slide.padding;
    if (!RequireAtMost(reach, padded)) {
      Fail<ShapeError>("the window spans ", reach, " elements, but x has only ", padded,
                       " with its padding");
    }
    return (padded - reach) / slide.stride + 1;
  }
  const Size result = (length - 1) * slide.stride + reach + *extra - int64_t{2} * slide.padding;
  if (!RequireAtMost(1, length) || !RequireAtMost(1, result)) {
    Fail<ShapeError>("an axis of length ", length, " leaves nothing with a padding of ",
                     slide.padding);
  }
  return result;
}

Tensor Convolve(const Input& x, const Input& weight, const Tensor& bias, const ConvOptions& options,
                int axes, bool transposed) {
  Sliding sliding = SlidingOf(options, axes, transposed);
  const Size channels =
      CheckOperands(ShapeOf(x), ShapeOf(weight), axes, options.groups, transposed);
  if (options.same) PadToSame(sliding, x.tensor(), KnownShape(weight.tensor()));
  DType dtype = Promote(DTypeOf(x), DTypeOf(weight));
  if (bias.defined()) {
    if (!RequireEqual(ShapeOf(bias), Shape{channels.code()})) {
      Fail<ShapeError>("the result has ", channels, " channels, so the bias cannot have shape ",
                       ShapeOf(bias));
    }
    dtype = Promote(dtype, DTypeOf(bias));
  }
  const ProductTypes types(dtype, options.dtype);

  // A sequence is an image of one row.
  const int added = axes == 1 ? 1 : 0, rank = 2 + added + axes;
  const auto with_rows = [&](const Tensor& t) { return axes == 1 ? expand_dims(t, -2) : t; };
  graph::ConvolutionSteps steps{{{{.stride = 1, .dilation = 1}}}};
  steps.tf32 = types.InTf32(Tf32::convolutions, x.tensor()) ? 1 : 0;
  static_assert(steps.axes.size() == PerAxis::max_axes);
  for (int axis = 0; axis < axes; ++axis) {
    steps.axes[added + axis] = {static_cast<int32_t>(sliding.stride[axis]),
                                static_cast<int32_t>(sliding.padding[axis]),
                                static_cast<int32_t>(sliding.dilation[axis])};
  }
  const Tensor filters = with_rows(types.Factor(weight.tensor()));
  const Tensor given = types.Factor(x.tensor());
  const Tensor result = InBatch(
      with_rows(transposed ? given : PaddedUnevenly(given, sliding)), rank,
      [&](const Tensor& images) {
        Dims dims(rank, 1);
        dims[1] = channels.code();

        dims[0] = ShapeOf(images)[0];
        for (int axis = 0, at = 2 + added; axis < axes; ++axis, ++at) {
          dims[at] = ResultLength(ShapeOf(images)[at], ShapeOf(filters)[at], steps.axes[at - 2],
                                  transposed ? std::optional(sliding.extra[axis]) : std::nullopt)
                         .code();
        }
        const Type type{graph::ToShape(dims), types.Recorded(bias.defined())};
        return transposed
                   ? Apply(Op::kConvolutionInput, type, {NodeOf(filters), NodeOf(images)}, steps)
                   : Apply(Op::kConvolution, type, {NodeOf(images), NodeOf(filters)}, steps);
      });
  // The bias is added in the caller's shape, so that it shares a loop with what follows.
  const Tensor whole = axes == 1 ? squeeze(result, -2) : result;
  const Tensor sums = transposed ? CutUnevenly(whole, sliding) : whole;
  const Shape each_channel = graph::Joined({channels.code()}, graph::ToShape(Dims(axes, 1)));
  return Cast(bias.defined() ? types.Biased(sums, Reshape(bias, each_channel)) : sums,
              types.result);
}

int AxesOf(const Input& weight) {
  const int axes = ShapeOf(weight).rank() - 2;
  if (axes < 1 || axes > PerAxis::max_axes) {
    Fail<ShapeError>("the weight needs two axes of channels and a window of 1 to ",
                     PerAxis::max_axes, ", but its shape is ", ShapeOf(weight));
  }
  return axes;
}

}  // namespace

Tensor conv1d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv1d", x);
  return Convolve(x, weight, bias.tensor, options, 1, /*transposed=*/false);
}

Tensor conv2d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv2d", x);
  return Convolve(x, weight, bias.tensor, options, 2, /*transposed=*/false);
}

Tensor conv3d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv3d", x);
  return Convolve(x, weight, bias.tensor, options, 3, /*transposed=*/false);
}

Tensor conv_nd(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_nd", x);
  return Convolve(x, weight, bias.tensor, options, AxesOf(weight), /*transposed=*/false);
}

Tensor conv_transpose1d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_transpose1d", x);
  return Convolve(x, weight, bias.tensor, options, 1, /*transposed=*/true);
}

Tensor conv_transpose2d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_transpose2d", x);
  return Convolve(x, weight, bias.tensor, options, 2, /*transposed=*/true);
}

Tensor conv_transpose3d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_transpose3d", x);
  return Convolve(x, weight, bias.tensor, options, 3, /*transposed=*/true);
}

Tensor conv_transpose_nd(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_transpose_nd", x);
  return Convolve(x, weight, bias.tensor, options, AxesOf(weight), /*transposed=*/true);
}

}  // namespace lull

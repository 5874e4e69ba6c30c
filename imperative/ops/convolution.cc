#include "lull/convolution.h"

#include <algorithm>

#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/windows.h"
#include "lull/attention.h"

namespace lull {

using namespace internal;

namespace {

// A sequence is an image of one row.
graph::Window WindowOf(const ConvOptions& options, int axes, bool transposed) {
  const auto check = [axes](const char* name, PerAxis numbers, int least) {
    CheckAtLeast(name, numbers, least);
    if (axes == 1 && numbers.rows != numbers.columns) {
      Fail<ValueError>("a sequence has one axis, but ", name, " is ", numbers);
    }
  };
  const auto& [stride, padding, dilation, groups, extra, dtype] = options;
  check("stride", stride, 1);
  check("padding", padding, 0);
  check("dilation", dilation, 1);
  check("output_padding", extra, 0);
  if (groups < 1) Fail<ValueError>("groups must be at least 1, but is ", groups);
  if (!transposed && (extra.rows != 0 || extra.columns != 0)) {
    Fail<ValueError>("only a transposed convolution takes output_padding");
  }
  if (extra.rows >= std::max(stride.rows, dilation.rows) ||
      extra.columns >= std::max(stride.columns, dilation.columns)) {
    Fail<ValueError>("output_padding must be below the stride or the dilation, but is ", extra);
  }
  const kernels::Slide across{0, stride.columns, padding.columns, dilation.columns};
  if (axes == 1) return {kernels::Slide{.stride = 1}, across};
  return {kernels::Slide{0, stride.rows, padding.rows, dilation.rows}, across};
}

// The result's channels. Throws ShapeError unless the ranks and channels agree.
Size CheckOperands(const Shape& x, const Shape& weight, int axes, int groups, bool transposed) {
  const char* image = axes == 1 ? "length" : "height, width";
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

Size ResultLength(Size length, Size size, const kernels::Slide& slide, std::optional<int> extra) {
  if (!RequireAtMost(1, size)) Fail<ShapeError>("the weight's window is empty");
  const Size reach = (size - 1) * slide.dilation + 1;
  if (!extra) {
    const Size padded = length + 2 * slide.padding;
    if (!RequireAtMost(reach, padded)) {
      Fail<ShapeError>("the window spans ", reach, " elements, but x has only ", padded,
                       " with its padding");
    }
    return (padded - reach) / slide.stride + 1;
  }
  const Size result = (length - 1) * slide.stride + reach + *extra - 2 * slide.padding;
  if (!RequireAtMost(1, length) || !RequireAtMost(1, result)) {
    Fail<ShapeError>("an axis of length ", length, " leaves nothing with a padding of ",
                     slide.padding);
  }
  return result;
}

Tensor Convolve(const Input& x, const Input& weight, const Tensor& bias, const ConvOptions& options,
                int axes, bool transposed) {
  const graph::Window window = WindowOf(options, axes, transposed);
  const Size channels =
      CheckOperands(ShapeOf(x), ShapeOf(weight), axes, options.groups, transposed);
  DType dtype = Promote(DTypeOf(x), DTypeOf(weight));
  if (bias.defined()) {
    if (!RequireEqual(ShapeOf(bias), Shape{channels.code()})) {
      Fail<ShapeError>("the result has ", channels, " channels, so the bias cannot have shape ",
                       ShapeOf(bias));
    }
    dtype = Promote(dtype, DTypeOf(bias));
  }
  const ProductTypes types(dtype, options.dtype);

  const auto with_rows = [&](const Tensor& t) { return axes == 1 ? expand_dims(t, -2) : t; };
  const Tensor filters = with_rows(types.Factor(weight.tensor()));
  const Tensor result = InBatch(with_rows(types.Factor(x.tensor())), [&](const Tensor& images) {
    const auto length = [&](int axis, int extra) {
      return ResultLength(ShapeOf(images)[2 + axis], ShapeOf(filters)[2 + axis], window[axis],
                          transposed ? std::optional(extra) : std::nullopt)
          .code();
    };
    const Type type{{ShapeOf(images)[0], channels.code(),
                     length(0, axes == 1 ? 0 : options.output_padding.rows),
                     length(1, options.output_padding.columns)},
                    DTypeOf(images)};
    const Tensor sums =
        transposed ? Apply(Op::kConvolutionInput, type, {NodeOf(filters), NodeOf(images)}, window)
                   : Apply(Op::kConvolution, type, {NodeOf(images), NodeOf(filters)}, window);
    return bias.defined() ? sums + Reshape(types.Factor(bias), {channels.code(), 1, 1}) : sums;
  });
  const Tensor rounded = Cast(result, types.result);
  return axes == 1 ? squeeze(rounded, -2) : rounded;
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

Tensor conv_transpose1d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_transpose1d", x);
  return Convolve(x, weight, bias.tensor, options, 1, /*transposed=*/true);
}

Tensor conv_transpose2d(Input x, Input weight, const OptionalBias& bias, ConvOptions options) {
  const Call call("conv_transpose2d", x);
  return Convolve(x, weight, bias.tensor, options, 2, /*transposed=*/true);
}

}  // namespace lull

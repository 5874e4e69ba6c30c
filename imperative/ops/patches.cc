// unfold and fold, as a lookup in the padded image and its transpose.
#include <algorithm>
#include <utility>
#include <vector>

#include "imperative/ops/lookup.h"
#include "imperative/ops/windows.h"

namespace lull {

using namespace internal;

namespace {

struct Patches {
  Patches(const Shape& image, const PerAxis& size, const PatchOptions& options)
      : padding(AlongAxes("padding", options.padding, image.rank(), 0)) {
    const int axes = image.rank();
    const Dims sizes = AlongAxes("the size", size, axes, 1),
               strides = AlongAxes("stride", options.stride, axes, 1),
               dilations = AlongAxes("dilation", options.dilation, axes, 1);
    Dims lengths, counts;
    for (int axis = 0; axis < axes; ++axis) {
      const Size length = Size(image[axis]) + 2 * padding[axis];
      const int64_t reach = (sizes[axis] - 1) * dilations[axis] + 1;
      if (!RequireAtMost(reach, length)) {
        Fail<ShapeError>("the window spans ", reach, " elements, but the image has only ", length,
                         " with its padding");
      }
      lengths.push_back(length.code());
      counts.push_back(((length - reach) / strides[axis] + 1).code());
    }
    padded = graph::ToShape(lengths);
    const Shape window = graph::ToShape(sizes), windows = graph::ToShape(counts);
    const auto offsets = [&](const Shape& shape, const Dims& steps) {
      Tensor total = zeros(shape, i64);
      for (int axis = 0; axis < axes; ++axis)
        total += IotaAlong(shape, axis, i64) * (steps[axis] * StrideOf(padded, axis));
      return flatten(total);
    };
    places = expand_dims(offsets(window, dilations), 1) + offsets(windows, strides);
  }

  Dims padding;
  Shape padded;
  Tensor places;  // [elements, windows], in the padded image.
};

int PatchAxes(const PerAxis& numbers) { return std::max(Access::count(numbers), 2); }

}  // namespace

Tensor unfold(Input x, PerAxis size, PatchOptions options) {
  const Call call("unfold", x);
  const Shape& shape = ShapeOf(x);
  const int axes = PatchAxes(size), outer = shape.rank() - axes;
  if (outer != 1 && outer != 2) {
    Fail<ShapeError>("x needs channels and ", axes,
                     " more axes, after any batch, but its shape is ", shape);
  }
  const Patches patches(graph::Part(shape, outer, shape.rank()), size, options);
  std::vector<std::pair<int64_t, int64_t>> widths(outer);
  widths.reserve(shape.rank());
  for (const int64_t width : patches.padding) widths.emplace_back(width, width);
  const Shape& columns = ShapeOf(patches.places);
  return Reshape(TakeChecked(pad(x, widths), patches.places, outer, axes),
                 graph::Joined(graph::Part(shape, 0, outer - 1),
                               {(Size(shape[outer - 1]) * columns[0]).code(), columns[1]}));
}

Tensor fold(Input columns, PerAxis image_size, PerAxis size, PatchOptions options) {
  const Call call("fold", columns);
  const int axes = std::max(PatchAxes(image_size), PatchAxes(size));
  const Shape image = graph::ToShape(AlongAxes("the image's size", image_size, axes, 1));
  const Patches patches(image, size, options);
  const Shape &shape = ShapeOf(columns), &each = ShapeOf(patches.places);
  if ((shape.rank() != 2 && shape.rank() != 3) || !RequireEqual(shape[-1], each[1]) ||
      !RequireEqual(Size(shape[-2]) / each[0] * each[0], shape[-2])) {
    Fail<ShapeError>("the columns must be [batch, channels * ", each[0], ", ", each[1],
                     "], or that without the batch, but their shape is ", shape);
  }
  const int outer = shape.rank() - 1;
  const Shape channels =
      graph::WithSize(graph::Part(shape, 0, outer), outer - 1, Size(shape[-2]) / each[0]);
  const DType lane = kernels::LaneOf(DTypeOf(columns));
  const auto flat = [&](const Shape& inner) {
    return graph::Joined(channels, {graph::CountOf(inner).code()});
  };
  const Tensor sums = Apply(Op::kScatterAdd,
                            {NodeOf(zeros(flat(patches.padded), lane)), NodeOf(patches.places),
                             NodeOf(Reshape(Cast(columns.tensor(), lane), flat(each)))},
                            graph::Scatter{outer});
  Tensor images = Reshape(sums, graph::Joined(channels, patches.padded));
  for (int axis = 0; axis < axes; ++axis)
    images = SliceAxis(images, outer + axis, patches.padding[axis], image[axis]);
  return Cast(images, DTypeOf(columns));
}

}  // namespace lull

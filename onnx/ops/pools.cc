// lull's pools take what PyTorch's do. Any other is padded first, or pooled one axis at a time.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "onnx/ops/windows.h"

namespace lull::onnx::detail {
namespace {

using Pool = Tensor (*)(Input, PerAxis, PoolOptions);
constexpr std::array<Pool, 3> kMaxPools = {max_pool1d, max_pool2d, max_pool3d};
constexpr std::array<Pool, 3> kAveragePools = {avg_pool1d, avg_pool2d, avg_pool3d};

bool IsContiguous(const Slides& slides) {
  return slides.size() <= 3 &&
         std::ranges::all_of(slides, [](const Slide& slide) { return slide.dilation == 1; });
}

bool IsPyTorchs(const Slides& slides) {
  return IsContiguous(slides) && std::ranges::all_of(slides, [](const Slide& slide) {
           return slide.before == slide.after && slide.before <= slide.size / 2;
         });
}

Tensor ByPool(const std::array<Pool, 3>& pools, const Tensor& x, const Slides& slides,
              PoolOptions options) {
  options.stride = Each(slides, &Slide::stride);
  return pools[slides.size() - 1](x, Each(slides, &Slide::size), options);
}

// The padding, and what the last windows hang over that.
struct Margins {
  Margins(const Value& x, const Slides& slides, bool ceil_mode) : stated(2), overhang(2) {
    for (int axis = 2; const Slide& slide : slides) {
      const int64_t size = x.size(axis++),
                    slack = slide.before + size + slide.after - slide.reach();
      const int64_t spare = ceil_mode ? (slide.stride - slack % slide.stride) % slide.stride : 0;
      if (slack + spare < 0)
        Fail<ShapeError>("the window spans ", slide.reach(), " elements, but there are ", size);
      stated.emplace_back(slide.before, slide.after);
      // No window starts in the far padding.
      overhang.emplace_back(0, slack + spare < slide.before + size ? spare : 0);
    }
  }
  Tensor Around(const Tensor& x, HostNumber inner, HostNumber outer) const {
    return pad(pad(x, stated, inner), overhang, outer);
  }

  Widths stated, overhang;
};

// With the windows along that axis, and then each one's elements.
Tensor WindowsAlong(const Tensor& x, int axis, const Slide& slide) {
  const int64_t count = (x.size(axis) - slide.reach()) / slide.stride + 1;
  return take(x, expand_dims(arange(count) * slide.stride, 1) + arange(slide.size) * slide.dilation,
              axis);
}

Tensor WindowSums(Tensor padded, const Slides& slides) {
  for (int axis = 2; axis < std::ssize(slides) + 2; ++axis)
    padded = sum(WindowsAlong(padded, axis, slides[axis - 2]), axis + 1);
  return padded;
}

// Each element's place, with the axes of a plane in either order.
Tensor PlacesOf(Ints shape, bool is_column_major) {
  if (!is_column_major) return reshape(arange(CountOf(shape)), shape);
  std::reverse(shape.begin() + 2, shape.end());
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::reverse(order.begin() + 2, order.end());
  return transpose(reshape(arange(CountOf(shape)), shape), order);
}

Action BuildMaxPool(Builder& node) {
  return [windows = Windows(node), ceil_mode = node.Flag("ceil_mode"),
          is_column_major = node.Flag("storage_order"),
          has_places = node.has_output(1)](const Inputs& x) -> Results {
    const Slides slides = windows.Over(x[0], windows.kernel);
    if (IsPyTorchs(slides) && !has_places)
      return ByPool(kMaxPools, x.tensor(0), slides,
                    {.padding = Each(slides, &Slide::before), .ceil_mode = ceil_mode});
    const Margins margins(x[0], slides, ceil_mode);
    const DType dtype = x[0].dtype();
    const double least = IsFloat(dtype) ? -HUGE_VAL : dtype == u8 ? 0 : INT8_MIN;
    Tensor peaks = margins.Around(x.tensor(0), least, least);
    if (IsContiguous(slides) && !has_places) return ByPool(kMaxPools, peaks, slides, {});
    Tensor places = margins.Around(PlacesOf(x[0].shape(), is_column_major), -1, -1);
    for (int axis = x[0].rank() - 1; axis >= 2; --axis) {
      const Tensor all = WindowsAlong(peaks, axis, slides[axis - 2]),
                   best = expand_dims(argmax(all, axis + 1), axis + 1);
      peaks = squeeze(take_along_axis(all, best, axis + 1), axis + 1);
      places = squeeze(
          take_along_axis(WindowsAlong(places, axis, slides[axis - 2]), best, axis + 1), axis + 1);
    }
    return Values{peaks, places};
  };
}

Action BuildAveragePool(Builder& node) {
  return [windows = Windows(node), ceil_mode = node.Flag("ceil_mode"),
          counts_padding = node.Flag("count_include_pad")](const Inputs& x) {
    const Slides slides = windows.Over(x[0], windows.kernel);
    if (IsPyTorchs(slides))
      return ByPool(kAveragePools, x.tensor(0), slides,
                    {{}, Each(slides, &Slide::before), ceil_mode, counts_padding});
    const Margins margins(x[0], slides, ceil_mode);
    Ints plane = x[0].open_shape();
    plane[0] = plane[1] = 1;
    const DType wide = WideOf(x[0].dtype());
    const Tensor counts = WindowSums(margins.Around(ones(plane, wide), counts_padding, 0), slides);
    return (WindowSums(margins.Around(x.tensor(0).to(wide), 0, 0), slides) / counts)
        .to(x[0].dtype());
  };
}

Action BuildLpPool(Builder& node) {
  return [windows = Windows(node), ceil_mode = node.Flag("ceil_mode"),
          p = node.Size("p", 1, 2)](const Inputs& x) {
    const Slides slides = windows.Over(x[0], windows.kernel);
    const Tensor powers = pow(abs(x.tensor(0).to(WideOf(x[0].dtype()))), p);
    return pow(WindowSums(Margins(x[0], slides, ceil_mode).Around(powers, 0, 0), slides), 1.0 / p)
        .to(x[0].dtype());
  };
}

Action BuildMaxUnpool(Builder& node) {
  return [windows = Windows(node)](const Inputs& x) {
    Ints shape = x[0].shape();
    for (int axis = 2; const Slide& slide : windows.Over(x[0], windows.kernel)) {
      shape[axis] = (shape[axis] - 1) * slide.stride + slide.size - slide.before - slide.after;
      ++axis;
    }
    if (x[2].defined() && x[2].integers() != shape)
      Fail<ValueError>("ONNX and its runtimes disagree on an output_shape other than ",
                       Shape(shape));
    const Tensor flat = zeros(CountOf(shape), x[0].dtype());
    return reshape(updated(flat, {flatten(x.tensor(1))}, flatten(x.tensor(0))), shape);
  };
}

Ints PlaneAxes(const Value& x) {
  Ints axes(std::max(x.rank() - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

Action BuildGlobalLpPool(Builder& node) {
  return [p = node.Size("p", 1, 2)](const Inputs& x) {
    return pow(sum(pow(abs(x.tensor(0)), p), PlaneAxes(x[0]), true), 1.0 / p);
  };
}

}  // namespace

void AddPools(OpTable& ops) {
  ops.insert({
      {"MaxPool", {1, 1, BuildMaxPool}},
      {"AveragePool", {1, 1, BuildAveragePool}},
      {"LpPool", {1, 1, BuildLpPool}},
      {"MaxUnpool", {2, 3, BuildMaxUnpool}},
      {"GlobalMaxPool",
       Plain(1, 1, [](const Inputs& x) { return max(x.tensor(0), PlaneAxes(x[0]), true); })},
      {"GlobalAveragePool",
       Plain(1, 1, [](const Inputs& x) { return mean(x.tensor(0), PlaneAxes(x[0]), true); })},
      {"GlobalLpPool", {1, 1, BuildGlobalLpPool}},
  });
}

}  // namespace lull::onnx::detail

#include <algorithm>
#include <array>
#include <cmath>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

constexpr double kMaxResized = 1 << 26;

class Resize {
 public:
  explicit Resize(Builder& node)
      : mode_(
            std::array{Interpolation::nearest, Interpolation::linear,
                       Interpolation::cubic}[node.Choice("mode", {"nearest", "linear", "cubic"})]),
        mapping_(static_cast<Mapping>(node.Choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        rounding_(static_cast<Rounding>(node.Choice(
            "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        policy_(static_cast<Policy>(
            node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))),
        axes_(node.List("axes")),
        slope_(node.Float("cubic_coeff_a", -0.75)),
        outside_(node.Float("extrapolation_value", 0)),
        antialias_(node.Flag("antialias")),
        excludes_(node.Flag("exclude_outside")) {
    if (node.opset() < 11) node.Refuse("before opset 11");
  }

  Tensor operator()(const Inputs& x) const {
    std::vector<Axis> axes = AxesFor(x);
    // The last axis is looked up one element at a time, so it goes when there are the fewest.
    std::ranges::sort(axes, {}, [](const Axis& own) {
      return own.scale > 1 ? Shape::max_rank * 2 - own.axis : own.axis;
    });
    const DType dtype = x[0].dtype();
    Tensor y = mode_ == Interpolation::nearest
                   ? x.tensor(0)
                   : x.tensor(0).to(IsFloat(dtype) ? WideOf(dtype) : f32);
    Tensor is_inside = ones({}, boolean);
    for (const Axis& own : axes) {
      std::vector<double> positions(own.count);
      for (int64_t i = 0; i < own.count; ++i)
        positions[i] = PositionOf(static_cast<double>(i), own);
      if (mapping_ == kCrop) {
        const Tensor all = AlongAxis(from_data(positions), own.axis, x[0].rank());
        is_inside = is_inside & (all >= 0) & (all <= own.size - 1);
      }
      if (mode_ == Interpolation::nearest)
        std::ranges::transform(positions, positions.begin(),
                               [&](double at) { return Nearest(at); });
      y = resample(y, positions, own.axis,
                   {mode_, antialias_ ? std::max(1 / own.scale, 1.0) : 1, slope_, !excludes_});
    }
    if (mapping_ == kCrop) y = where(is_inside, y, outside_);
    if (!IsFloat(dtype) && IsFloat(y.dtype()))
      y = dtype > i8
              ? round(y)
              : clip(round(y), dtype == u8 ? 0 : INT8_MIN, dtype == u8 ? UINT8_MAX : INT8_MAX);
    return y.to(dtype);
  }

 private:
  enum Mapping : uint8_t {
    kHalfPixel,
    kSymmetric,
    kPyTorch,
    kCorners,
    kAsymmetric,
    kHalfForNearest,
    kCrop
  };
  enum Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp };
  enum Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };

  struct Axis {
    int axis;
    double size, scale;
    double length;  // Before it is rounded.
    int64_t count;
    double first = 0, last = 1;  // Of the region.
  };

  // Those that change.
  std::vector<Axis> AxesFor(const Inputs& x) const {
    const Ints axes = AxesOf(x[0], axes_), shape = x[0].open_shape();
    const bool has_sizes = x[3].defined() && CountOf(x[3].shape()) > 0;
    const std::vector<double> given =
        Exactly(axes.size(), x[has_sizes ? 3 : 2].floats(), "scales or sizes");
    const std::vector<double> region = mapping_ == kCrop
                                           ? Exactly(2 * axes.size(), x[1].floats(), "bounds")
                                           : std::vector<double>();
    double shared = policy_ == kNotLarger ? HUGE_VAL : 0;
    for (size_t i = 0; has_sizes && i < axes.size(); ++i) {
      const double scale = given[i] / static_cast<double>(shape[axes[i]]);
      shared = policy_ == kNotLarger ? std::min(shared, scale) : std::max(shared, scale);
    }
    std::vector<Axis> changing;
    for (size_t i = 0; i < axes.size(); ++i) {
      const bool is_whole = region.empty() || (region[i] == 0 && region[axes.size() + i] == 1);
      const bool keeps_aspect = has_sizes && policy_ != kStretch;
      if (is_whole && !keeps_aspect &&
          given[i] == (has_sizes ? static_cast<double>(shape[axes[i]]) : 1))
        continue;
      const auto axis = static_cast<int>(axes[i]);
      const auto size = static_cast<double>(x[0].size(axis));
      const double scale = keeps_aspect ? shared : has_sizes ? given[i] / size : given[i];
      const double length = has_sizes && !keeps_aspect ? given[i] : scale * size;
      const double count = keeps_aspect
                               ? std::round(length)
                               : std::floor(has_sizes ? length : static_cast<float>(length));
      if (!(scale > 0 && count <= kMaxResized))
        Fail<ValueError>("axis ", axis, " cannot get the size ", count);
      if (mapping_ == kCorners && scale < 1 && std::abs(length - count) > 1e-3) {
        Fail<ValueError>(
            "ONNX and its runtimes disagree on align_corners with a scale that shrinks ", size,
            " to ", length, "; give sizes instead");
      }
      Axis& own = changing.emplace_back(axis, size, scale, length, static_cast<int64_t>(count));
      if (!is_whole) std::tie(own.first, own.last) = std::pair(region[i], region[axes.size() + i]);
    }
    // As in PyTorch and ONNX Runtime, scales that change no size change nothing.
    const auto stays = [](const Axis& own) { return static_cast<double>(own.count) == own.size; };
    if (mapping_ != kCrop && std::ranges::all_of(changing, stays)) changing.clear();
    return changing;
  }

  double PositionOf(double i, const Axis& own) const {
    const double centered = (i + 0.5) / own.scale - 0.5, span = own.size - 1;
    switch (mapping_) {
      case kHalfPixel: return centered;
      case kSymmetric:
        return centered + own.size / 2 * (1 - static_cast<double>(own.count) / own.length);
      case kPyTorch: return own.count > 1 ? centered : 0;
      case kCorners: return own.count > 1 ? i * span / static_cast<double>(own.count - 1) : 0;
      case kAsymmetric: return i / own.scale;
      case kHalfForNearest: return centered + 0.5;
      default:
        return own.count > 1 ? span * (own.first + i * (own.last - own.first) / (own.length - 1))
                             : span * (own.first + own.last) / 2;
    }
  }

  // In f32, which the scales are in, so that a position that is whole stays so.
  double Nearest(double position) const {
    const double at = static_cast<float>(position);
    switch (rounding_) {
      case kHalfDown: return std::ceil(at - 0.5);
      case kHalfUp: return std::floor(at + 0.5);
      case kDown: return std::floor(at);
      default: return std::ceil(at);
    }
  }

  Interpolation mode_;
  Mapping mapping_;
  Rounding rounding_;
  Policy policy_;
  std::optional<Ints> axes_;
  double slope_, outside_;
  bool antialias_, excludes_;
};

Action BuildGridSample(Builder& node) {
  using enum Interpolation;
  const GridSampleOptions options{
      std::array{linear, nearest, cubic, linear,
                 cubic}[node.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})],
      static_cast<GridPadding>(node.Choice("padding_mode", {"zeros", "border", "reflection"})),
      node.Flag("align_corners")};
  return [options](const Inputs& x) {
    return grid_sample(x.tensor(0), x.tensor(1), options).to(x[0].dtype());
  };
}

Action BuildAffineGrid(Builder& node) {
  return [aligns = node.Flag("align_corners")](const Inputs& x) {
    return affine_grid(
        x.tensor(0),
        Sliced(x[1], x[1].axis(0), 2, std::max<int64_t>(x[1].size(0) - 2, 0)).integers(), aligns);
  };
}

}  // namespace

void AddResamplingOps(OpTable& ops) {
  ops.insert({
      {"Resize", {1, 4, [](Builder& node) { return Resize(node); }}},
      {"GridSample", {2, 2, BuildGridSample}},
      {"AffineGrid", {2, 2, BuildAffineGrid}},
  });
}

}  // namespace lull::onnx::detail

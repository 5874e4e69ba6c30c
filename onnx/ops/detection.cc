// Ops on boxes. The boxes decide sizes, so they are read.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

struct Box {
  Box(const float* numbers, bool is_centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis], b = numbers[axis + 2];
      low[axis] = is_centered ? a - b / 2 : std::min(a, b);
      high[axis] = is_centered ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  // The intersection over the union.
  float Overlap(const Box& other) const {
    float both = 1;
    for (int axis = 0; axis < 2; ++axis)
      both *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    return both > 0 ? both / (area() + other.area() - both) : 0;
  }

  std::array<float, 2> low{}, high{};
};

// From the best down, those that overlap no better one too much.
Ints Survivors(std::span<const float> scores, const std::function<Box(int64_t)>& box, int64_t most,
               float overlap, float least) {
  Ints order(scores.size()), kept;
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int64_t i) { return !(scores[i] > least); });
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  std::vector<Box> boxes;
  for (auto i = order.begin(); i != order.end() && std::ssize(kept) < most; ++i) {
    const Box own = box(*i);
    if (std::ranges::any_of(boxes,
                            [&](const Box& better) { return own.Overlap(better) > overlap; }))
      continue;
    kept.push_back(*i);
    boxes.push_back(own);
  }
  return kept;
}

Action BuildNonMaxSuppression(Builder& node) {
  return [is_centered = node.Flag("center_point_box")](const Inputs& x) {
    const Ints shape = Exactly(3, x[1].shape(), "axes of scores");
    const int64_t classes = shape[1], count = shape[2];
    if (x[0].shape() != Ints{shape[0], count, 4})
      Fail<ShapeError>("the boxes must be ", Shape{shape[0], count, 4});
    eval({x.tensor(0), x.tensor(1)});
    const auto boxes = x.tensor(0).to_vector<float>(), scores = x.tensor(1).to_vector<float>();
    const int64_t most = x[2].defined() ? x[2].integer() : 0;
    const auto overlap = static_cast<float>(x[3].defined() ? x[3].number() : 0),
               least = static_cast<float>(x[4].defined() ? x[4].number() : -HUGE_VAL);
    Ints rows;
    for (int64_t row = 0; count > 0 && row < shape[0] * classes; ++row) {
      const auto box = [&](int64_t i) {
        return Box(&boxes[4 * (row / classes * count + i)], is_centered);
      };
      for (const int64_t i :
           Survivors(std::span(scores).subspan(row * count, count), box, most, overlap, least))
        rows.insert(rows.end(), {row / classes, row % classes, i});
    }
    return from_data(rows, {rows.size() / 3, 3});
  };
}

// Each bin is the mean of a grid of bilinear samples, of which those beyond the border are zeros.
Tensor AveragedBins(const Tensor& image, int axis, double start, double length, int bins,
                    int samples) {
  const double each = samples > 0 ? samples : std::max(std::ceil(length / bins), 1.0);
  if (!(each * bins <= 1 << 20)) Fail<ValueError>("a region is too large");
  std::vector<double> positions(static_cast<size_t>(each * bins));
  for (size_t i = 0; i < positions.size(); ++i)
    positions[i] = start + (static_cast<double>(i) + 0.5) * length / (each * bins);
  const Tensor all = AlongAxis(from_data(positions), axis, 3);
  const Tensor sampled =
      where((all >= -1) & (all <= image.size(axis)), resample(image, positions, axis), 0);
  Ints shape = Value(sampled).shape();
  shape[axis] = bins;
  shape.insert(shape.begin() + axis + 1, static_cast<int64_t>(each));
  return mean(reshape(sampled, shape), axis + 1);
}

Action BuildRoiAlign(Builder& node) {
  node.Choice("mode", {"avg"});
  const bool is_centered =
      node.opset() >= 16 &&
      node.Choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return [is_centered,
          bins = std::array{node.Size("output_width", 1, 1), node.Size("output_height", 1, 1)},
          samples = node.Size("sampling_ratio", 0, 0),
          scale = node.Float("spatial_scale", 1)](const Inputs& x) {
    const Ints images = x[2].integers();
    const std::vector<double> boxes = Exactly(4 * images.size(), x[1].floats(), "coordinates");
    Tensors regions = {zeros({0, x[0].size(1), bins[1], bins[0]}, x[0].dtype())};
    for (size_t i = 0; i < images.size(); ++i) {
      Tensor region = x.tensor(0)[images[i]];
      for (const int side : {1, 0}) {
        const double start = boxes[4 * i + side] * scale,
                     length = boxes[4 * i + side + 2] * scale - start;
        region = AveragedBins(region, 2 - side, is_centered ? start - 0.5 : start,
                              is_centered ? length : std::max(length, 1.0), bins[side], samples);
      }
      regions.push_back(expand_dims(region, 0));
    }
    return concat(regions);
  };
}

}  // namespace

void AddDetectionOps(OpTable& ops) {
  ops.insert({
      {"NonMaxSuppression", {2, 5, BuildNonMaxSuppression}},
      {"RoiAlign", {3, 3, BuildRoiAlign}},
  });
}

}  // namespace lull::onnx::detail

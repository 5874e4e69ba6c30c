// Resampling, margins, patches and scatters, on numbers that can be worked out on paper.
// //tests/differential compares them with PyTorch.
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor Counting(const Shape& shape) {
  const Tensor like = zeros(shape);
  return reshape(arange(like.size(), f32), shape);
}

TEST(Shifts, HaveEachTypesWidth) {
  EXPECT_TRUE(Is(left_shift(tensor({1, 3, 1, 1, 1}), tensor({0, 4, 31, 32, -1})),
                 {1, 48, INT32_MIN, 0, 0}, kExact));
  EXPECT_TRUE(Is(right_shift(tensor({-9, 9, -9, 9}), tensor({1, 1, 40, 40})), {-5, 4, -1, 0}));
  EXPECT_TRUE(Is(left_shift(tensor({129, 3}, u8), 1), {2, 6}));
  EXPECT_TRUE(Is(right_shift(left_shift(tensor(5, i64), 60), 59), 10));
  EXPECT_ERROR_HERE(left_shift(ones(2), 1), ShapeError, "integers");
}

TEST(Shifts, TakeACountForEachElement) {
  std::vector<int64_t> numbers, counts, left, right;
  for (const int64_t number : {INT64_MIN, int64_t{-12345678901}, int64_t{-1}, INT64_MAX}) {
    for (int64_t count = -2; count < 70; ++count) {
      const bool fits = count >= 0 && count < 64;
      numbers.push_back(number);
      counts.push_back(count);
      left.push_back(fits ? number << count : 0);
      right.push_back(number >> (fits ? count : 63));
    }
  }
  const Tensor x = from_data(numbers, {numbers.size()}), bits = from_data(counts, x.shape());
  EXPECT_EQ(left_shift(x, bits).to_vector<int64_t>(), left);
  EXPECT_EQ(right_shift(x, bits).to_vector<int64_t>(), right);
  eval(left_shift(x, 1));
  EXPECT_EQ(StatsOf([&] { eval(left_shift(x, 7)); }).plans_built, 0);
}

TEST(Pad, WithItsOwnElements) {
  const Tensor x = tensor({1, 2, 3});
  EXPECT_TRUE(Is(pad(x, {{5, 2}}, PadMode::reflect), {2, 1, 2, 3, 2, 1, 2, 3, 2, 1}));
  EXPECT_TRUE(Is(pad(x, {{2, 1}}, PadMode::edge), {1, 1, 1, 2, 3, 3}));
  EXPECT_TRUE(Is(pad(x, {{4, 1}}, PadMode::wrap), {3, 1, 2, 3, 1, 2, 3, 1}));
  EXPECT_TRUE(Is(pad(x, {{2, 2}}, PadMode::reflect), {3, 2, 1, 2, 3, 2, 1}));
  EXPECT_TRUE(Is(pad(x, {{2, 3}}, PadMode::wrap), {2, 3, 1, 2, 3, 1, 2, 3}));
  EXPECT_TRUE(Is(pad(tensor({7}), {{1, 1}}, PadMode::reflect), {7, 7, 7}));
  EXPECT_TRUE(Is(grad([](const Tensor& y) { return pad(y, {{2, 1}}, PadMode::reflect); })(ones(3)),
                 {1, 3, 2}));
  EXPECT_ERROR_HERE(pad(zeros(0), {{1, 0}}, PadMode::wrap), ShapeError, "no element");
}

TEST(Split, BySizes) {
  const Tensors parts = split(arange(5), {2, 0, 3});
  EXPECT_TRUE(Is(parts[2], {2, 3, 4}));
  EXPECT_EQ(parts[1].size(), 0);
  EXPECT_EQ(split(arange(4), {4}).size(), 1);
  EXPECT_ERROR_HERE(split(arange(5), {2, 2}), ShapeError, "add up to 4");
}

TEST(ScatterAlongAxis, Reduces) {
  const Tensor x = tensor({{2.0, 3.0, 4.0}}), places = tensor({{0, 2, 0, -3}}),
               values = tensor({{5.0, 1.0, 6.0, 6.0}});
  const auto with = [&](ScatterReduce reduce, bool include_self) {
    return scatter_along_axis(x, places, values, 1, {reduce, include_self})[0];
  };
  EXPECT_TRUE(Is(with(ScatterReduce::assign, true), {6, 3, 1}));
  EXPECT_TRUE(Is(with(ScatterReduce::sum, true), {19, 3, 5}));
  EXPECT_TRUE(Is(with(ScatterReduce::prod, true), {360, 3, 4}));
  EXPECT_TRUE(Is(with(ScatterReduce::mean, false), {17.0 / 3, 3, 1}));
  EXPECT_TRUE(Is(with(ScatterReduce::max, true), {6, 3, 4}));
  EXPECT_TRUE(Is(with(ScatterReduce::min, false), {5, 3, 1}));
  EXPECT_EQ(
      scatter_along_axis(zeros(1, i32), tensor({0, 0}), INT32_MAX, 0, {ScatterReduce::mean, false})
          .item<int>(),
      INT32_MAX);
  const auto largest = [&](const Tensor& all) {
    return scatter_along_axis(x, places, all, 1, {ScatterReduce::max});
  };
  EXPECT_TRUE(Is(grad(largest)(values), {{0, 0, 0.5, 0.5}}));
  EXPECT_ERROR(eval(scatter_along_axis(x, tensor({{3}}), 1, 1)), ValueError, "index 3");
}

TEST(ScatterAlongAxis, KeepsNanWhereverItComes) {
  const Tensor x = tensor({kNan, 0.0, 0.0, 0.0}), places = tensor({0, 1, 1, 2, 2, 3}),
               values = tensor({1.0, kNan, 1.0, 1.0, kNan, -1.0});
  EXPECT_TRUE(
      Is(scatter_along_axis(x, places, values, 0, {ScatterReduce::max}), {kNan, kNan, kNan, 0}));
  EXPECT_TRUE(Is(scatter_along_axis(x, places, values, 0, {ScatterReduce::min, false}),
                 {1, kNan, kNan, -1}));
}

// Threads share out whole lines where there are enough, and else parts of one.
TEST(ScatterAlongAxis, AgreesWithALoopHoweverThreadsShareIt) {
  using enum ScatterReduce;
  for (const auto [rows, length] : {std::pair{1, 9001}, {3, 3001}, {2001, 5}}) {
    const auto whole = [](double x) { return std::floor(x); };
    const Array x = Map(Uniform({rows, length}, -2, 2, 1), whole),
                values = Map(Uniform(x.shape, -2, 2, 2), whole),
                places = Map(Uniform(x.shape, 0, length, 3), whole);
    for (const ScatterReduce reduce : {sum, prod, max, min}) {
      Array expected = x;
      for (size_t i = 0; i < x.data.size(); ++i) {
        double& place = expected.data[i / length * length + static_cast<size_t>(places.data[i])];
        const double value = values.data[i];
        place = reduce == sum    ? place + value
                : reduce == prod ? place * value
                : reduce == max  ? std::max(place, value)
                                 : std::min(place, value);
      }
      for (const DType dtype : {f32, i64}) {
        const Tensors all = {ToTensor(x, dtype), ToTensor(places, i64), ToTensor(values, dtype)};
        const auto scatter = [&](const Tensors& of) {
          return Tensors{scatter_along_axis(of[0], of[1], of[2], -1, {reduce})};
        };
        EXPECT_TRUE(all_of(scatter(all)[0] == ToTensor(expected))) << rows;
        EXPECT_TRUE(all_of(vmap(scatter)(all)[0] == ToTensor(expected))) << rows;
      }
    }
  }
}

TEST(ScatterAlongAxis, FoldsRowsWhoseIndicesAreShared) {
  const Tensor places = tensor({1, 1, 0}), values = tensor({{2.0, -3.0}, {4.0, 5.0}, {0.5, 7.0}});
  const auto with = [&](ScatterReduce reduce) {
    const auto scatter = [&](const Tensor& column) {
      return scatter_along_axis(ones(2), places, column, 0, {reduce});
    };
    return vmap(scatter)(transpose(values));
  };
  EXPECT_TRUE(Is(with(ScatterReduce::prod), {{0.5, 8}, {7, -15}}));
  EXPECT_TRUE(Is(with(ScatterReduce::max), {{1, 4}, {7, 5}}));
  EXPECT_TRUE(Is(with(ScatterReduce::min), {{0.5, 1}, {1, -3}}));
}

TEST(Counting, BinsAndDistinctElements) {
  EXPECT_TRUE(Is(bincount(tensor({3, 1, 3})), {0, 1, 0, 2}));
  EXPECT_TRUE(Is(bincount(tensor({1, 1}), {tensor({0.5, 2.0}), 3}), {0, 2.5, 0}));
  EXPECT_EQ(bincount(zeros(0, i32)).size(), 0);
  EXPECT_ERROR(bincount(tensor({2, -1})), ValueError, "negative", "-1");
  const auto [values, indices, inverse, counts] =
      unique_all(tensor({{5.0, kNan, 2.0}, {5.0, kNan, 5.0}}));
  EXPECT_TRUE(Is(values, {2, 5, kNan}));
  EXPECT_TRUE(Is(indices, {2, 0, 1}));
  EXPECT_TRUE(Is(inverse, {{1, 2, 0}, {1, 2, 1}}));
  EXPECT_TRUE(Is(counts, {1, 3, 2}));
  EXPECT_EQ(unique_all(zeros(0)).counts.size(), 0);
}

TEST(Convolution, PadsUnevenly) {
  const Tensor x = tensor({{1.0, 2.0, 3.0, 4.0}}), weight = tensor({{{1.0, 10.0}}});
  EXPECT_TRUE(Is(conv1d(x, weight, {}, {.same = true}), {{21, 32, 43, 4}}));
  EXPECT_TRUE(Is(conv1d(x, weight, {}, {.stride = 3, .same = true}), {{21, 4}}));
  EXPECT_TRUE(Is(conv1d(x, weight, {}, {.padding = 2, .padding_after = 0}), {{0, 10, 21, 32, 43}}));
  EXPECT_TRUE(Is(conv_transpose1d(x, weight, {}, {.padding_after = 2}), {{1, 12, 23}}));
  EXPECT_ERROR_HERE(conv1d(x, weight, {}, {.padding = 1, .same = true}), ValueError, "same");
}

TEST(Convolution, OfOneAxisKeepsItsLayoutBetweenLayers) {
  const Tensor x = Stored({1, 16, 4000}), w = Stored({16, 16, 3});
  if (x.device() != Device::cpu())
    GTEST_SKIP() << "only the CPU joins the work after a convolution";
  const auto kernels = [&](int layers) {
    Tensor y = x;
    for (int i = 0; i < layers; ++i) y = y + conv1d(leaky_relu(y), w, {}, {.padding = 1});
    return std::ranges::count(explain({y}), '\n');
  };
  EXPECT_EQ(kernels(5) - kernels(3), 2);
}

TEST(Pools, OfOneAndThreeAxes) {
  EXPECT_TRUE(
      Is(max_pool1d(tensor({{1.0, 5.0, 2.0, 0.0, 7.0}}), 2, {.ceil_mode = true}), {{5, 2, 7}}));
  EXPECT_TRUE(Is(adaptive_avg_pool1d(Counting({1, 5}), 2), {{1, 3}}));
  const Tensor x = Counting({1, 2, 2, 4});
  EXPECT_TRUE(Is(flatten(max_pool3d(x, 2)), {13, 15}));
  EXPECT_TRUE(Is(flatten(avg_pool3d(x, {2, 1, 4})), {5.5, 9.5}));
  EXPECT_TRUE(Is(flatten(adaptive_max_pool3d(x, {2, 1, 1})), {7, 15}));
  EXPECT_ERROR_HERE(max_pool3d(ones({4, 4}), 2), ShapeError, "max_pool3d", "depth");
}

TEST(Patches, UnfoldAndFold) {
  const Tensor columns = unfold(Counting({1, 2, 3}), 2);
  EXPECT_TRUE(Is(columns, {{0, 1}, {1, 2}, {3, 4}, {4, 5}}));
  EXPECT_TRUE(Is(fold(columns, {2, 3}, 2), {{{0, 2, 2}, {3, 8, 5}}}));
  EXPECT_ERROR_HERE(fold(columns, 3, 2), ShapeError, "channels * 4, 4");
}

TEST(Interpolate, EachMode) {
  using enum Interpolation;
  const auto resized = [](const InterpolateOptions& options) {
    return flatten(interpolate(tensor({{{0.0, 4.0, 8.0, 20.0}}}), options));
  };
  EXPECT_TRUE(Is(resized({.size = {3}}), {0, 4, 8}));
  EXPECT_TRUE(Is(resized({.size = {3}, .mode = nearest_exact}), {0, 8, 20}));
  EXPECT_TRUE(Is(resized({.scale = {2}, .mode = linear}), {0, 1, 3, 5, 7, 11, 17, 20}));
  EXPECT_TRUE(Is(resized({.size = {3}, .mode = linear, .align_corners = true}), {0, 6, 20}));
  EXPECT_TRUE(Is(resized({.size = {2}, .mode = linear, .antialias = true}), {20.0 / 7, 88.0 / 7}));
  EXPECT_TRUE(Is(resized({.scale = {1.1}, .mode = linear, .antialias = true}), {0, 4, 8, 20}));
  EXPECT_TRUE(
      Is(flatten(interpolate(tensor({{{{0.0}, {8.0}}}}), {.scale = {4, 1}, .mode = linear})),
         {0, 0, 1, 3, 5, 7, 8, 8}));
  // Halfway, the cubic's weights are -3, 19, 19 and -3 over 32.
  EXPECT_TRUE(Is(resized({.size = {1}, .mode = cubic}), {168.0 / 32}));
  EXPECT_EQ(interpolate(ones({1, 1, 2}, u8), {.scale = {2}}).dtype(), u8);
  EXPECT_ERROR_HERE(interpolate(ones({1, 1, 2}), {}), ValueError, "size or a scale");
  EXPECT_ERROR_HERE(interpolate(ones({1, 1, 2}), {.scale = {0.1}}), ValueError, "size 0");
}

TEST(GridSample, PadsAndDifferentiates) {
  const Tensor x = tensor({{{10.0, 20.0, 40.0}}}), grid = tensor({{{-1.5}, {0.5}, {2.0}}});
  const auto with = [&](GridPadding padding) {
    return flatten(grid_sample(x, grid, {.padding = padding, .align_corners = true}));
  };
  EXPECT_TRUE(Is(with(GridPadding::zeros), {5, 30, 0}));
  EXPECT_TRUE(Is(with(GridPadding::border), {10, 30, 40}));
  EXPECT_TRUE(Is(with(GridPadding::reflection), {15, 30, 20}));
  const auto at = [&](const Tensor& points) {
    return grid_sample(x, points, {.padding = GridPadding::border, .align_corners = true});
  };
  EXPECT_TRUE(Is(flatten(grad(at)(grid)), {0, 20, 0}));
  const Tensor image = Counting({1, 2, 3, 4}),
               mirror = tensor({{{-1.0, 0.0, 0.0}, {0.0, 1.0, 0.0}}});
  EXPECT_TRUE(
      Matches(grid_sample(image, affine_grid(mirror, {3, 4})), Read(flip(image, -1)), {1e-5}));
}

TEST(Losses, WeightedHuberAndKl) {
  const Tensor logits = log(tensor({{0.5, 0.5}, {0.25, 0.75}}));
  EXPECT_TRUE(Is(cross_entropy(logits, tensor({1, 0}), {.weight = tensor({3.0, 1.0})}),
                 7 * std::log(2) / 4));
  EXPECT_TRUE(
      Is(huber_loss(tensor({0.5, -3.0}), zeros(2), {.reduction = Reduction::none}), {0.125, 2.5}));
  EXPECT_TRUE(
      Is(kl_div(logits, tensor({{1.0, 0.0}, {1.0, 0.0}}), {.reduction = Reduction::batch_mean}),
         1.5 * std::log(2)));
}

}  // namespace
}  // namespace lull::test

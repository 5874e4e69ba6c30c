// Convolutions and both of their gradients, against a loop over every term.
#include <algorithm>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// The same along all axes, or each axis's own.
struct Numbers {
  Numbers(int all) : Numbers({all}) {}  // NOLINT(google-explicit-constructor)
  Numbers(std::initializer_list<int> numbers) : given(numbers), each(numbers) {}
  int64_t operator[](size_t axis) const { return each[each.size() == 1 ? 0 : axis]; }

  PerAxis given;
  std::vector<int> each;
};

struct Sliding {
  ConvOptions options() const { return {stride.given, padding.given, dilation.given, groups}; }

  Numbers stride = 1, padding = 0, dilation = 1;
  int groups = 1;
};

struct Problem {
  Dims x, weight;
  Sliding sliding;
};

Dims ResultDims(const Problem& problem) {
  const auto& [x, weight, o] = problem;
  Dims dims = {x[0], weight[0]};
  for (size_t i = 0; i + 2 < x.size(); ++i)
    dims.push_back(
        (x[2 + i] + 2 * o.padding[i] - o.dilation[i] * (weight[2 + i] - 1) - 1) / o.stride[i] + 1);
  return dims;
}

struct Expected {
  Array y, for_x, for_weight;
};

Expected Naive(const Problem& problem, const Array& x, const Array& weight, const Array& seed) {
  const Sliding& o = problem.sliding;
  const auto zeros_like = [](const Array& a) { return Array{a.shape, Values(a.data.size())}; };
  Expected sums{zeros_like(seed), zeros_like(x), zeros_like(weight)};
  const Dims window(weight.shape.begin() + 2, weight.shape.end());
  const int64_t in = weight.shape[1], taps = std::ssize(weight.data) / weight.shape[0] / in;
  const int64_t pixels = std::ssize(x.data) / x.shape[0] / x.shape[1];
  Dims at(x.shape.size()), tap(window.size());
  for (size_t place = 0; place < seed.data.size(); ++place, Advance(at, seed.shape)) {
    const int64_t group = at[1] / (weight.shape[0] / o.groups);
    for (int64_t number = 0; number < taps; ++number, Advance(tap, window)) {
      int64_t pixel = 0;
      bool is_inside = true;
      for (size_t i = 0; i < window.size(); ++i) {
        const int64_t along = at[2 + i] * o.stride[i] - o.padding[i] + tap[i] * o.dilation[i];
        is_inside &= along >= 0 && along < x.shape[2 + i];
        pixel = pixel * x.shape[2 + i] + along;
      }
      for (int64_t channel = 0; channel < in && is_inside; ++channel) {
        const int64_t i = (at[0] * x.shape[1] + group * in + channel) * pixels + pixel;
        const int64_t w = (at[1] * in + channel) * taps + number;
        sums.y.data[place] += x.data[i] * weight.data[w];
        sums.for_x.data[i] += seed.data[place] * weight.data[w];
        sums.for_weight.data[w] += seed.data[place] * x.data[i];
      }
    }
  }
  return sums;
}

// Small whole numbers make every sum exact, so that one missing term shows.
Array Whole(const Dims& shape, uint64_t seed) { return Sample(shape, i32, -3, 3, seed); }

void ExpectConvolves(const Problem& problem, DType dtype, Layout layout = Layout::contiguous) {
  SCOPED_TRACE(Describe(ToString(problem.x), ToString(problem.weight), dtype, layout));
  const Array x = Whole(problem.x, 1), weight = Whole(problem.weight, 2);
  const Array seed = Whole(ResultDims(problem), 3);
  const Expected expected = Naive(problem, x, weight, seed);
  const Step step;
  Tensors inputs = {ToTensor(x, dtype, layout), ToTensor(weight, dtype, layout)};
  if (IsFloat(dtype)) inputs = {watch(inputs[0]), watch(inputs[1])};
  const Tensor y = conv_nd(inputs[0], inputs[1], {}, problem.sliding.options());
  EXPECT_TRUE(Matches(y, dtype, RoundTo(expected.y, dtype)));
  if (!IsFloat(dtype)) return;
  const Tensors got = gradients(y, inputs, {.seed = ToTensor(seed, dtype, layout)});
  EXPECT_TRUE(Matches(got[0], dtype, RoundTo(expected.for_x, dtype)));
  EXPECT_TRUE(Matches(got[1], dtype, RoundTo(expected.for_weight, dtype)));
}

const Problem kSmall[] = {
    {{2, 3, 6, 7}, {4, 3, 3, 3}, {}},
    {{1, 1, 5, 5}, {1, 1, 5, 5}, {}},
    {{3, 2, 9, 8}, {5, 2, 2, 3}, {.stride = {3, 2}, .padding = {2, 1}}},
    {{2, 6, 9, 9}, {9, 2, 3, 2}, {.padding = 1, .dilation = {2, 3}, .groups = 3}},
    {{2, 4, 5, 5}, {4, 1, 3, 3}, {.stride = 2, .padding = 1, .groups = 4}},
    {{1, 2, 1, 1}, {3, 2, 2, 2}, {.padding = 3}},
    {{5, 1, 13, 11}, {2, 1, 1, 1}, {}},
};

TEST(Convolution, EveryType) {
  for (const Problem& problem : kSmall) {
    for (DType dtype : {i8, i32, i64, f16, bf16, f32, f64}) ExpectConvolves(problem, dtype);
  }
}

TEST(Convolution, LargeStridesAndWindows) {
  const Problem problems[] = {
      {{2, 3, 70, 96}, {20, 3, 16, 16}, {.stride = 16}},
      {{2, 80, 21, 19}, {6, 40, 8, 8}, {.stride = {4, 5}, .padding = 3, .groups = 2}},
      {{1, 1, 90, 100}, {1, 1, 17, 20}, {.padding = {0, 4}, .dilation = {1, 2}}},
      {{1, 2, 1, 9000}, {16, 2, 3, 9}, {.stride = {1, 2}, .padding = {2, 11}, .dilation = {1, 3}}},
  };
  for (const Problem& problem : problems) {
    for (const DType dtype : {f32, f64, bf16}) ExpectConvolves(problem, dtype);
  }
}

TEST(Convolution, RandomShapes) {
  std::mt19937 draws(1);
  const auto pick = [&](std::initializer_list<int> choices) {
    return choices.begin()[draws() % choices.size()];
  };
  for (int i = 0; i < 300; ++i) {
    const int groups = pick({1, 1, 1, 2, 17}), in = pick({1, 1, 2, 3, 8, 18}),
              out = pick({1, 1, 3, 16, 33});
    const int rows = pick({1, 2, 3, 3, 4}), columns = pick({1, 2, 3, 3, 5}),
              dilation = pick({1, 1, 2});
    if (groups * in * out > 600) continue;
    const Problem problem{{pick({1, 2}), groups * in, dilation * rows + pick({0, 5}),
                           dilation * columns + pick({0, 6, 19})},
                          {groups * out, in, rows, columns},
                          {.stride = {pick({1, 2, 4}), pick({1, 1, 2, 4})},
                           .padding = pick({0, 1, 2}),
                           .dilation = dilation,
                           .groups = groups}};
    for (const DType dtype : {f32, bf16, i8}) ExpectConvolves(problem, dtype);
  }
}

TEST(Convolution, VolumesByEachMethod) {
  const Problem problems[] = {
      // Winograd's, with weights that stay in the cache and that do not.
      {{2, 16, 4, 7, 6}, {20, 16, 3, 3, 3}, {.padding = 1}},
      {{1, 70, 5, 6, 5}, {66, 70, 2, 3, 3}, {.stride = {2, 1, 1}, .padding = 1}},
      // First layers, whose gradients are spread.
      {{2, 1, 6, 9, 20}, {16, 1, 3, 3, 3}, {.padding = 1}},
      {{1, 3, 5, 16, 24}, {20, 3, 2, 8, 8}, {.stride = {2, 8, 8}}},
      {{1, 2, 9, 1, 40},
       {16, 2, 3, 1, 9},
       {.stride = {2, 1, 1}, .padding = {3, 0, 2}, .dilation = {2, 1, 1}}},
      // Depthwise, pointwise, grouped and along the depth alone.
      {{2, 40, 4, 5, 6}, {40, 1, 3, 3, 3}, {.stride = 2, .padding = 1, .groups = 40}},
      {{1, 2, 5, 6, 40}, {2, 1, 3, 3, 3}, {.padding = 1, .groups = 2}},
      {{2, 9, 3, 4, 5}, {7, 9, 1, 1, 1}, {}},
      {{2, 18, 5, 4, 5}, {6, 9, 2, 2, 2}, {.stride = 2, .groups = 2}},
      {{2, 8, 9, 3, 4}, {16, 8, 3, 1, 1}, {.padding = {1, 0, 0}}},
  };
  for (const Problem& problem : problems) {
    for (const DType dtype : {f32, f64, bf16, i8}) ExpectConvolves(problem, dtype);
  }
  for (const Layout layout : kLayouts) ExpectConvolves(problems[8], f32, layout);
}

TEST(Convolution, RandomShapesOfEveryRank) {
  std::mt19937 draws(2);
  const auto pick = [&](std::initializer_list<int> choices) {
    return choices.begin()[draws() % choices.size()];
  };
  const auto each = [&](int axes, std::initializer_list<int> from) {
    if (axes == 3) return Numbers{pick(from), pick(from), pick(from)};
    if (axes == 4) return Numbers{pick(from), pick(from), pick(from), pick(from)};
    return axes == 1 ? Numbers(pick(from)) : Numbers{pick(from), pick(from), 1, 1, pick(from)};
  };
  for (int i = 0; i < 90; ++i) {
    const int axes = pick({1, 3, 3, 3, 4, 5}), groups = pick({1, 1, 3}), in = pick({1, 2, 9});
    Problem problem{{pick({1, 2}), groups * in},
                    {groups * pick({1, 4, axes == 3 ? 17 : 2}), in},
                    {each(axes, {1, 1, 2, 3}), each(axes, {0, 1}), each(axes, {1, 1, 2}), groups}};
    for (int axis = 0; axis < axes; ++axis) {
      problem.weight.push_back(pick({1, 2, axes > 3 ? 2 : 3}));
      problem.x.push_back(problem.sliding.dilation[axis] * (problem.weight.back() - 1) +
                          pick({1, axes > 3 ? 2 : 5}));
    }
    ExpectConvolves(problem, i % 3 == 0 ? bf16 : f32);
  }
}

TEST(Convolution, NarrowOperandsOfWideSums) {
  for (const Problem& problem :
       {kSmall[0], kSmall[4], Problem{{1, 16, 8, 8}, {17, 16, 3, 3}, {}}}) {
    const Array x = Whole(problem.x, 1), weight = Whole(problem.weight, 2),
                seed = Whole(ResultDims(problem), 3);
    const Expected expected = Naive(problem, x, weight, seed);
    for (const auto [stored, sums] :
         {std::pair(f32, f64), {bf16, f64}, {bf16, f32}, {i8, i64}, {i32, i64}}) {
      ConvOptions options = problem.sliding.options();
      options.dtype = sums;
      Tensors inputs = {ToTensor(x, stored), ToTensor(weight, stored)};
      if (IsFloat(stored)) inputs = {watch(inputs[0]), watch(inputs[1])};
      const Tensor y = conv2d(inputs[0], inputs[1], {}, options);
      EXPECT_TRUE(Matches(y, sums, expected.y));
      if (!IsFloat(stored)) continue;
      const Tensors got = gradients(y, inputs, {.seed = ToTensor(seed, sums)});
      EXPECT_TRUE(Matches(got[0], stored, RoundTo(expected.for_x, stored)));
      EXPECT_TRUE(Matches(got[1], stored, RoundTo(expected.for_weight, stored)));
    }
  }
}

TEST(Convolution, LayersOverVolumes) {
  const Parameters parameters;
  const nn::Conv3d down(parameters / "down", 4, 6, {1, 3, 2}, {.stride = {1, 2, 2}, .groups = 2});
  const nn::ConvTranspose3d up(parameters / "up", 6, 5, 2, {.stride = 2});
  EXPECT_EQ(down.weight.shape(), Shape({6, 2, 1, 3, 2}));
  EXPECT_EQ(up.weight.shape(), Shape({6, 5, 2, 2, 2}));
  const Tensor y = up(down(zeros({4, 3, 7, 8})) * 0);
  EXPECT_TRUE(Matches(y, Read(broadcast_to(reshape(up.bias, {5, 1, 1, 1}), {5, 6, 6, 8})), kExact));
  EXPECT_EQ(down(zeros({0, 4, 3, 7, 8})).shape(), Shape({0, 6, 3, 3, 4}));
}

TEST(Convolution, StridedOperands) {
  for (Layout layout : kLayouts) ExpectConvolves(kSmall[3], f32, layout);
}

// Large enough for several threads.
TEST(Convolution, LargeShapes) {
  const Problem problems[] = {
      {{4, 32, 14, 14}, {64, 32, 3, 3}, {.padding = 1}},
      {{32, 1, 28, 28}, {32, 1, 3, 3}, {.padding = 1}},
      {{1, 3, 70, 66}, {24, 3, 7, 7}, {.stride = 2, .padding = 3}},
      {{3, 96, 20, 20}, {130, 96, 1, 1}, {.stride = 2}},
      {{4, 40, 24, 24}, {40, 1, 3, 3}, {.padding = 1, .groups = 40}},
      {{2, 21, 25, 31}, {33, 7, 3, 4}, {.stride = {1, 3}, .padding = {4, 0}, .groups = 3}},
      {{2, 17, 23, 22}, {19, 17, 3, 3}, {.padding = 2, .dilation = 2}},
      {{3, 24, 21, 21}, {32, 24, 3, 3}, {.stride = 2, .padding = 5, .dilation = 3}},
      {{2, 16, 1, 700}, {16, 16, 1, 9}, {.padding = {0, 4}}},
      {{5, 16, 23, 29}, {21, 16, 3, 4}, {.stride = {2, 1}, .padding = {3, 2}, .dilation = {2, 3}}},
      {{3, 48, 19, 40}, {37, 48, 2, 3}, {.stride = {1, 2}, .padding = {0, 1}}},
  };
  for (const Problem& problem : problems) {
    for (DType dtype : {f32, f64, bf16, i8}) ExpectConvolves(problem, dtype);
  }
}

TEST(Convolution, EachMethodAndItsBlocks) {
  const Problem problems[] = {
      // Winograd's, with odd and even sides, and channels in several blocks.
      {{3, 24, 7, 7}, {24, 24, 3, 3}, {.padding = 1}},
      {{2, 27, 19, 21}, {70, 27, 3, 3}, {}},
      {{1, 25, 6, 150}, {24, 25, 3, 3}, {.padding = {3, 2}}},
      {{1, 270, 6, 7}, {66, 270, 3, 3}, {.padding = 1}},
      {{1, 23, 8, 8}, {24, 23, 3, 3}, {.padding = 1}},
      // Weights that outgrow the cache, also in groups.
      {{1, 300, 5, 5}, {70, 300, 3, 3}, {.stride = 2, .padding = 1}},
      {{1, 500, 3, 4}, {280, 250, 3, 3}, {.padding = 1, .groups = 2}},
      {{2, 128, 9, 9}, {128, 4, 3, 3}, {.padding = 1, .groups = 32}},
      {{2, 5, 9, 9}, {10, 1, 3, 3}, {.padding = 1, .groups = 5}},
      // Strides that leave pixels out, and windows that do not overlap.
      {{2, 16, 20, 23}, {16, 16, 2, 2}, {.stride = {4, 3}, .dilation = 2}},
      {{2, 3, 32, 32}, {20, 3, 8, 8}, {.stride = 8}},
      {{1, 8, 1, 1}, {8, 8, 1, 1}, {.stride = 3, .padding = 1}},
      // Depthwise, with many channels and with few.
      {{1, 530, 6, 6}, {530, 1, 3, 3}, {.stride = 2, .padding = 1, .groups = 530}},
      {{3, 20, 30, 30}, {20, 1, 5, 5}, {.padding = 2, .groups = 20}},
      {{2, 3, 40, 70}, {3, 1, 3, 5}, {.padding = 2, .groups = 3}},
      {{1, 3, 20, 70}, {3, 1, 4, 4}, {.stride = 2, .groups = 3}},
      {{1, 1, 100, 200}, {1, 1, 5, 5}, {.padding = 2, .dilation = {1, 2}}},
      {{1, 1, 1, 3000}, {1, 1, 1, 700}, {.padding = {0, 20}}},
      {{4, 40, 9, 9}, {50, 40, 1, 1}, {}},
  };
  for (const Problem& problem : problems) {
    for (DType dtype : {f32, bf16, f16, i8}) ExpectConvolves(problem, dtype);
  }
}

TEST(Convolution, InfinitiesAndLargeValuesStayInTheirWindows) {
  const Problem problem{{2, 32, 12, 12}, {32, 32, 3, 3}, {}};
  Array x = Whole(problem.x, 1);
  const Array weight = Map(Whole(problem.weight, 2), [](double v) { return std::abs(v) + 1; });
  x.data[30] = kInf;
  x.data[100] = -kInf;
  x.data[103] = kInf;
  x.data.back() = kNan;
  x.data[32 * 144 + 40] = 0x1p100;
  const Array expected = Naive(problem, x, weight, Whole(ResultDims(problem), 3)).y;
  EXPECT_TRUE(Matches(conv2d(ToTensor(x), ToTensor(weight)), expected, {0, 1e-6}));
  // The sum of two neighbours would overflow.
  const Tensor large = conv2d(full({1, 32, 8, 8}, 0x1p127), full({32, 32, 3, 3}, 0x1p-100));
  EXPECT_TRUE(Matches(large, {{1, 32, 6, 6}, Values(1152, 288 * 0x1p27)}, kExact));
}

TEST(Convolution, ADepthwiseOneJoinsItsNeighbours) {
  struct Block {
    Dims x;
    int64_t first_size, middle, size;
    Sliding options;
  };
  for (const auto& [dims, first_size, middle, size, options] :
       {Block{{1, 8, 57, 61}, 1, 48, 3, {.padding = 1}},
        {{6, 3, 50, 47}, 3, 24, 5, {.stride = 2, .padding = 2}},
        {{40, 10, 5, 7}, 1, 130, 3, {.padding = 4, .dilation = 2}},
        {{2, 16, 70, 60}, 1, 64, 1, {.stride = {3, 1}}}}) {
    Sliding depthwise = options;
    depthwise.groups = static_cast<int>(middle);
    const Problem layers[] = {{{}, {middle, dims[1], first_size, first_size}, {}},
                              {{}, {middle, 1, size, size}, depthwise},
                              {{}, {9, middle, 1, 1}, {}}};
    Array expected = Whole(dims, 1);
    Tensor y = ToTensor(expected, f64);
    for (Problem layer : layers) {
      layer.x = expected.shape;
      const Array weight = Whole(layer.weight, 2);
      expected = Map(Naive(layer, expected, weight, Whole(ResultDims(layer), 3)).y,
                     [](double v) { return std::clamp(v, -5.0, 20.0); });
      y = clip(conv2d(y, ToTensor(weight, f64), {}, layer.sliding.options()), -5, 20);
    }
    const bool is_chain =
        explain({y}).find("at_most convolution at_least at_most convolution") != std::string::npos;
    EXPECT_EQ(is_chain, y.device() == Device::cpu()) << ToString(dims);
    EXPECT_TRUE(Matches(y, expected, kExact)) << ToString(dims);
  }
}

// The last product packs the pixels, which come to lie where others were.
TEST(Convolution, AChainIntoOneChannel) {
  const Tensor x = ToTensor(Whole({2, 16, 128, 256}, 1)), first = ToTensor(Whole({16, 1, 3, 3}, 2)),
               last = ToTensor(Whole({1, 16, 1, 1}, 3));
  const auto spread = [&] { return conv2d(x, first, {}, {.padding = 1, .groups = 16}); };
  const ScopedConfig scope({.memoize = false});
  const Tensor stored = spread();
  eval(stored);
  const Array expected = Read(conv2d(stored, last));
  for (int i = 0; i < 20; ++i) {
    const Tensor y = conv2d(spread(), last);
    ASSERT_TRUE(Matches(y, expected, kExact));
  }
}

TEST(Convolution, TransposedIsTheGradientForTheInput) {
  const Problem large{{2, 32, 32, 33}, {48, 32, 4, 4}, {.stride = 2, .padding = 1}};
  for (const Problem& problem : {kSmall[0], kSmall[2], kSmall[3], kSmall[4], large}) {
    ConvOptions options = problem.sliding.options();
    const Array weight = Whole(problem.weight, 2), seed = Whole(ResultDims(problem), 3);
    const Array expected = Naive(problem, Whole(problem.x, 1), weight, seed).for_x;
    const Shape shortest = conv_transpose2d(ToTensor(seed), ToTensor(weight), {}, options).shape();
    options.output_padding = {static_cast<int>(problem.x[2] - shortest[2]),
                              static_cast<int>(problem.x[3] - shortest[3])};
    EXPECT_TRUE(
        Matches(conv_transpose2d(ToTensor(seed), ToTensor(weight), {}, options), f32, expected));
  }
}

TEST(Convolution, SequencesBiasesAndSingleExamples) {
  const Tensor x = tensor({{1.0, 2.0, 3.0, 4.0}}), weight = tensor({{{1.0, -1.0}}, {{1.0, 1.0}}});
  const Variable bias(tensor({10.0, 20.0}));
  EXPECT_TRUE(Is(conv1d(x, weight, bias), {{9, 9, 9}, {23, 25, 27}}));
  EXPECT_TRUE(Is(conv1d(expand_dims(x, 0), weight, {}, {.stride = 2, .padding = 1}),
                 {{{-1, -1, 4}, {1, 5, 4}}}));
  EXPECT_TRUE(Is(gradient(conv1d(x, weight, bias), bias), {3, 3}));
  EXPECT_TRUE(Is(conv_transpose1d(x, weight[Slice{0, 1}], {}, {.stride = 2, .output_padding = 1}),
                 {{1, -1, 2, -2, 3, -3, 4, -4, 0}}));
}

TEST(Convolution, EmptyOperands) {
  const Tensor weight = watch(ones({4, 3, 2, 2}));
  const Tensor none = conv2d(zeros({0, 3, 5, 5}), weight);
  EXPECT_EQ(none.shape(), Shape({0, 4, 4, 4}));
  EXPECT_TRUE(Is(sum(abs(gradient(none, weight))), 0));
  EXPECT_TRUE(Is(conv2d(zeros({0, 2, 2}), zeros({1, 0, 2, 2}), tensor({7.0})), {{{7}}}));
}

TEST(Convolution, ANanReachesEveryWindowThatCoversIt) {
  const Tensor x = updated(ones({2, 32, 20, 20}), {1, 7, 4, 0}, kNan);
  const Tensor y = relu(conv2d(x, ones({32, 32, 3, 3}), zeros({32}), {.padding = 1}));
  EXPECT_TRUE(Is(sum(isnan(y), {1, 2, 3}), {0, 32 * 6}));
}

TEST(Convolution, ChannelsStayInnermostBetweenLayers) {
  const Tensor x = Stored({2, 8, 12, 12}), weight = Stored({8, 8, 3, 3}), bias = Stored({8});
  const auto layer = [&](const Tensor& in) {
    return max_pool2d(relu(conv2d(in, weight, bias, {.padding = 1})), 2);
  };
  // One copy on the way in, and three kernels for each layer.
  EXPECT_LE(StatsOf([&] { eval(sum(layer(layer(x)))); }).kernels_run, 8);
}

TEST(Convolution, ReadingTheLossFirstRepeatsNone) {
  const Tensor weight = watch(Stored({4, 4, 3, 3}));
  const Tensor loss = sum(tanh(conv2d(tanh(conv2d(Stored({2, 4, 9, 9}), weight)), weight)));
  eval(loss);
  for (const KernelRecord& kernel : profile([&] { gradient(loss, weight); }).kernels) {
    EXPECT_FALSE(kernel.name.starts_with("convolution ")) << kernel.name;
  }
}

TEST(Convolution, BadArguments) {
  const Tensor x = zeros({2, 4, 5, 5}), weight = zeros({6, 4, 3, 3});
  EXPECT_ERROR_HERE(conv2d(x, zeros({6, 3, 3, 3})), ShapeError, "(2, 4, 5, 5)", "(6, 3, 3, 3)");
  EXPECT_ERROR_HERE(conv2d(x, zeros({5, 2, 3, 3}), {}, {.groups = 2}), ShapeError, "groups");
  EXPECT_ERROR_HERE(conv2d(zeros({5, 5}), weight), ShapeError, "(5, 5)");
  EXPECT_ERROR_HERE(conv2d(x, zeros({6, 4, 3})), ShapeError, "weight", "(6, 4, 3)");
  EXPECT_ERROR_HERE(conv2d(x, zeros({6, 4, 0, 3})), ShapeError, "empty");
  EXPECT_ERROR_HERE(conv2d(x, weight, zeros({4})), ShapeError, "bias", "6");
  EXPECT_ERROR_HERE(conv2d(x, weight, {}, {.dilation = 3}), ShapeError, "7", "5");
  EXPECT_ERROR_HERE(conv2d(x, weight, {}, {.stride = 0}), ValueError, "stride");
  EXPECT_ERROR_HERE(conv2d(x, weight, {}, {.padding = -1}), ValueError, "padding");
  EXPECT_ERROR_HERE(conv2d(x, weight, {}, {.groups = 0}), ValueError, "groups");
  EXPECT_ERROR_HERE(conv2d(x, weight, {}, {.output_padding = 1}), ValueError, "transposed");
  const Tensor up = zeros({4, 6, 3, 3});
  EXPECT_ERROR_HERE(conv_transpose2d(x, up, {}, {.output_padding = 1}), ValueError, "stride");
  EXPECT_ERROR_HERE(conv_transpose2d(x, up, {}, {.padding = 4}), ShapeError, "padding");
  const ConvOptions uneven{.stride = {1, 2}};
  EXPECT_ERROR_HERE(conv1d(x[0], weight[0], {}, uneven), ValueError, "one axis");
  const Tensor volume = zeros({1, 3, 3, 3});
  const ConvOptions of_volumes{.padding = {0, 1, 1}};
  EXPECT_ERROR_HERE(conv3d(volume, expand_dims(volume, 0), {}, uneven), ValueError, "stride", "3",
                    "2");
  EXPECT_ERROR_HERE(conv2d(x, weight, {}, of_volumes), ValueError, "padding", "2", "3");
  EXPECT_ERROR_HERE(max_pool2d(x, of_volumes.padding), ValueError, "size", "2", "3");
  EXPECT_ERROR_HERE(conv3d(x, weight), ShapeError, "depth, height, width");
  EXPECT_ERROR_HERE(conv_nd(x, zeros({6, 4})), ShapeError, "1 to 5", "(6, 4)");
  EXPECT_ERROR_HERE(nn::Conv2d(Parameters(), 4, 6, 3, {.groups = 4}), ValueError, "groups");
}

}  // namespace
}  // namespace lull::test

#include <algorithm>
#include <functional>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// The first element and the end of the window at a place, which may lie in the padding.
using Bounds = std::function<std::pair<int64_t, int64_t>(int axis, int64_t place)>;

// The offsets of the elements in each window, in row-major order.
ArrayOf<Dims> Windows(const Dims& x, int64_t rows, int64_t columns, const Bounds& bounds) {
  return Generate({x[0], x[1], rows, columns}, [&](const Dims& at) {
    const auto [top, bottom] = bounds(0, at[2]);
    const auto [left, right] = bounds(1, at[3]);
    Dims offsets;
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(bottom, x[2]); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(right, x[3]); ++column) {
        offsets.push_back(Offset({at[0], at[1], row, column}, x));
      }
    }
    return offsets;
  });
}

// Few distinct values, so that there are many ties.
void ExpectPools(const std::function<Tensor(const Tensor&)>& pool, bool largest, const Dims& shape,
                 const ArrayOf<Dims>& windows, DType dtype, Layout layout) {
  SCOPED_TRACE(Describe(ToString(shape), largest ? "max" : "average", dtype, layout));
  const Array x = Sample(shape, i32, dtype == u8 ? 0 : -4, 4);
  const Array seed = Sample(windows.shape, i32, -3, 3, 2);
  Array y{windows.shape, {}}, slopes{shape, Values(x.data.size())};
  for (size_t place = 0; place < windows.data.size(); ++place) {
    Dims counted = windows.data[place];
    if (largest)
      counted = {*std::ranges::max_element(counted, {}, [&](int64_t i) { return x.data[i]; })};
    y.data.push_back(0);
    for (const int64_t i : counted) {
      y.data.back() += x.data[i] / static_cast<double>(counted.size());
      slopes.data[i] += seed.data[place] / static_cast<double>(counted.size());
    }
  }
  const Tolerance tolerance = largest ? kExact : Roundings(16, dtype);
  const Tensor input =
      IsFloat(dtype) ? watch(ToTensor(x, dtype, layout)) : ToTensor(x, dtype, layout);
  EXPECT_TRUE(Matches(pool(input), dtype, y, tolerance));
  if (!IsFloat(dtype)) return;
  EXPECT_TRUE(Matches(gradient(pool(input), input, {.seed = ToTensor(seed, dtype)}), dtype, slopes,
                      tolerance));
}

TEST(Pooling, SlidingWindows) {
  struct Case {
    Dims x;
    PerAxis size;
    PoolOptions options;
    int64_t rows, columns;
  };
  const Case cases[] = {
      {{2, 3, 6, 7}, 2, {}, 3, 3},
      {{2, 37, 6, 7}, 2, {.ceil_mode = true}, 3, 4},
      {{1, 16, 9, 8}, 3, {.stride = 2, .padding = 1}, 5, 4},
      {{3, 1, 7, 5}, {3, 2}, {.stride = PerAxis(1, 3), .padding = {0, 1}}, 5, 2},
      {{1, 2, 5, 5}, 2, {.padding = 1, .ceil_mode = true}, 3, 3},
      {{2, 2, 9, 9}, 1, {.stride = 4}, 3, 3},
      {{9, 40, 20, 20}, 2, {}, 10, 10},
      {{0, 2, 4, 4}, 2, {}, 2, 2},
  };
  for (Case c : cases) {
    c.options.count_include_pad = false;
    const PerAxis stride = c.options.stride.value_or(c.size);
    const auto windows = Windows(c.x, c.rows, c.columns, [&](int axis, int64_t place) {
      const auto along = [axis](PerAxis both) { return axis == 0 ? both.rows : both.columns; };
      const int64_t start = place * along(stride) - along(c.options.padding);
      return std::pair(start, start + along(c.size));
    });
    const auto largest = [&](const Tensor& x) { return max_pool2d(x, c.size, c.options); };
    const auto average = [&](const Tensor& x) { return avg_pool2d(x, c.size, c.options); };
    for (DType dtype : kIntegerTypes) ExpectPools(largest, true, c.x, windows, dtype, kLayouts[0]);
    for (int i = 0; i < 4; ++i) {
      ExpectPools(largest, true, c.x, windows, kFloatTypes[i], kLayouts[i]);
      ExpectPools(average, false, c.x, windows, kFloatTypes[i], kLayouts[3 - i]);
    }
  }
}

TEST(Pooling, AdaptiveWindows) {
  const Dims x = {2, 19, 7, 5};
  for (const PerAxis size : {PerAxis(1), PerAxis(3, 2), PerAxis(7, 9), PerAxis(0, 2)}) {
    const auto windows = Windows(x, size.rows, size.columns, [&](int axis, int64_t place) {
      const int64_t parts = axis == 0 ? size.rows : size.columns;
      return std::pair(place * x[2 + axis] / parts,
                       ((place + 1) * x[2 + axis] + parts - 1) / parts);
    });
    ExpectPools([&](const Tensor& t) { return adaptive_max_pool2d(t, size); }, true, x, windows,
                f32, Layout::contiguous);
    ExpectPools([&](const Tensor& t) { return adaptive_avg_pool2d(t, size); }, false, x, windows,
                f32, Layout::sliced);
  }
}

TEST(Pooling, AnAverageCountsThePaddingButNotTheOverhang) {
  EXPECT_TRUE(Is(avg_pool2d(full({1, 1, 4}, 6.0), {1, 3},
                            {.stride = PerAxis(1, 2), .padding = {0, 1}, .ceil_mode = true}),
                 {{{4, 6, 3}}}));
  EXPECT_TRUE(Is(avg_pool2d(tensor({{{1, 2}}}), 2, {.padding = 1}), {{{0.25, 0.5}}}));
}

TEST(Pooling, NanWinsAtEachPlaceInTheWindow) {
  for (int place = 0; place < 4; ++place) {
    const Tensor x = updated(tensor({1.0, kInf, 3.0, -kInf}), {place}, kNan);
    EXPECT_TRUE(Is(max_pool2d(reshape(x, {1, 2, 2}), 2), {{{kNan}}}));
  }
  EXPECT_TRUE(Is(max_pool2d(full({1, 1, 1}, -kInf), 2, {.padding = 1}), {{{-kInf}}}));
}

TEST(Pooling, BadArguments) {
  const Tensor x = zeros({1, 2, 4, 4});
  EXPECT_ERROR_HERE(max_pool2d(x[0][0], 2), ShapeError, "(4, 4)");
  EXPECT_ERROR_HERE(max_pool2d(x, 5), ShapeError, "5", "4");
  EXPECT_ERROR_HERE(max_pool2d(x, 0), ValueError, "size");
  EXPECT_ERROR_HERE(avg_pool2d(x, 2, {.stride = 0}), ValueError, "stride");
  EXPECT_ERROR_HERE(avg_pool2d(x, 3, {.padding = 2}), ValueError, "half");
  EXPECT_ERROR_HERE(adaptive_avg_pool2d(zeros({2, 0, 3}), 1), ShapeError, "(2, 0, 3)");
  EXPECT_ERROR_HERE(adaptive_max_pool2d(x, -1), ValueError, "-1");
}

}  // namespace
}  // namespace lull::test

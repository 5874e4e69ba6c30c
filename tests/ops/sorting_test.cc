// Sorting and searching against the standard library.
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// The indices that sort each line along the axis.
Array Ranking(const Array& x, int axis, bool descending) {
  return Generate(x.shape, [&](Dims i) {
    const int64_t place = i[axis];
    Dims order = Range(0, x.shape[axis]);
    std::ranges::stable_sort(order, {}, [&](int64_t at) {
      i[axis] = at;
      return descending ? -x.at(i) : x.at(i);
    });
    return static_cast<double>(order[place]);
  });
}

Array TakeAlong(const Array& x, const Array& indices, int axis) {
  return Generate(indices.shape, [&](Dims i) {
    i[axis] = static_cast<int64_t>(indices.at(i));
    return x.at(i);
  });
}

TEST(Sorting, IsStableAlongAnyAxis) {
  for (const DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{3, 50, 4}, {2, 0, 3}}) {
      const Array x = Sample(shape, dtype, -9, 9);
      for (int axis = 0; axis < 3; ++axis) {
        const Array up = Ranking(x, axis, false), down = Ranking(x, axis, true);
        for (const Layout layout : kLayouts) {
          SCOPED_TRACE(Describe(dtype, ToString(shape), axis, layout));
          const Tensor t = ToTensor(x, dtype, layout);
          EXPECT_TRUE(Matches(argsort(t, axis), i64, up));
          EXPECT_TRUE(Matches(sort(t, axis - 3), dtype, TakeAlong(x, up, axis)));
          for (const int64_t k : {int64_t{0}, std::min<int64_t>(2, shape[axis]), shape[axis]}) {
            const Array best = Take(down, Range(0, k), axis);
            const auto [values, indices] = topk(t, k, axis);
            EXPECT_TRUE(Matches(indices, i64, best));
            EXPECT_TRUE(Matches(values, dtype, TakeAlong(x, best, axis)));
          }
        }
      }
    }
  }
}

TEST(Sorting, NanIsLargestAndZerosAreEqual) {
  const Tensor x = tensor({kNan, 0.0, kInf, -0.0, -kNan, -kInf, 1e-42});
  EXPECT_TRUE(Is(argsort(x), {5, 1, 3, 6, 2, 0, 4}));
  EXPECT_TRUE(Is(topk(x, 6).indices, {0, 4, 2, 6, 1, 3}));
  EXPECT_TRUE(Identical(unique(x.to(f16)), {{4}, {-kInf, 0.0, kInf, kNan}}));
  EXPECT_TRUE(Is(argsort(tensor({INT64_MAX, INT64_MAX - 1, INT64_MIN}, i64)), {2, 1, 0}));
}

// Long lines have a path for the first few, and one for keys that do not fit beside their indices.
TEST(Sorting, LongLinesWithTiesAndCloseValues) {
  constexpr int64_t kLength = 30'000;
  const std::vector<std::pair<DType, Values>> kinds = {
      {f32, {0.0, -0.0, kNan, -kNan, kInf, -kInf, 1.5}},
      {f64, {-1e300, 1e300, 1, 1 + 0x1p-52, 1 + 0x1p-51, -0.0, 0.0, kNan}},
      {i32, {INT32_MIN, INT32_MAX, 0, -1}},
      {i64, {-0x1p62, 0x1p62, 5, 4, 3}}};
  for (const auto& [dtype, specials] : kinds) {
    SCOPED_TRACE(dtype);
    Array x = Sample({kLength}, dtype, -1000, 1000);
    for (int64_t i = 0; i < kLength; i += 7) x.data[i] = specials[i / 7 * 11 % specials.size()];
    const auto key = [&](int64_t i) {
      return std::pair(std::isnan(x.data[i]), std::isnan(x.data[i]) ? 0 : x.data[i]);
    };
    Dims rising = Range(0, kLength), falling = rising;
    std::ranges::stable_sort(rising, {}, key);
    std::ranges::stable_sort(falling, std::greater(), key);
    const Tensor input = ToTensor(x, dtype);
    EXPECT_EQ(argsort(input).to_vector<int64_t>(), rising);
    EXPECT_TRUE(Identical(sort(input), Take(x, rising, 0)));
    for (const int64_t k : {1, 700, 9000})
      EXPECT_EQ(topk(input, k).indices.to_vector<int64_t>(),
                Dims(falling.begin(), falling.begin() + k));
    EXPECT_EQ(argmax(input, 0).item<int64_t>(), falling[0]);
  }
}

TEST(Searching, NonzeroOfManyFlags) {
  for (const double share : {0.001, 0.5, 1.0}) {
    const Array x =
        Map(Uniform({5003}, 0, 1, 1), [=](double draw) { return draw <= share ? 1.0 : 0.0; });
    Dims expected = Range(0, 5003);
    std::erase_if(expected, [&](int64_t i) { return x.data[i] == 0; });
    EXPECT_EQ(nonzero(ToTensor(x, boolean)).to_vector<int64_t>(), expected);
  }
}

TEST(Searching, Nonzero) {
  const Tensor x = tensor({{0.0, 2.0, 0.0}, {kNan, -0.0, -1.0}});
  EXPECT_TRUE(Matches(nonzero(x), i64, {{3, 2}, {0, 1, 1, 0, 1, 2}}));
  EXPECT_TRUE(Is(nonzero(transpose(x)), {{0, 1}, {1, 0}, {2, 1}}));
  EXPECT_EQ(nonzero(zeros({2, 3})).shape(), Shape({0, 2}));
  EXPECT_EQ(nonzero(zeros({2, 0})).shape(), Shape({0, 2}));
  EXPECT_EQ(nonzero(tensor(5)).shape(), Shape({1, 0}));
}

TEST(Searching, Unique) {
  EXPECT_TRUE(Matches(unique(tensor({{3, -1}, {3, 0}}, i8)), i8, {{3}, {-1, 0, 3}}));
  EXPECT_TRUE(Matches(unique(tensor({true, false, true})), boolean, {{2}, {0, 1}}));
  EXPECT_TRUE(Is(unique(full({4}, 7)), {7}));
  EXPECT_EQ(unique(zeros({0, 3})).shape(), Shape({0}));
}

TEST(Sorting, BadInput) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR_HERE(sort(x, 2), ShapeError, "sort", "axis 2", "(2, 3)");
  EXPECT_ERROR_HERE(argsort(tensor(1)), ShapeError, "argsort", "()");
  EXPECT_ERROR_HERE(topk(x, 4), ValueError, "topk", "4", "(2, 3)");
  EXPECT_ERROR_HERE(topk(x, -1), ValueError, "-1");
  EXPECT_ERROR_HERE(nonzero(take(x, tensor({9}))), ValueError, "9");
}

}  // namespace
}  // namespace lull::test

// Views, indexing, joins and lookups against naive loops, in every type and layout.
#include <cstdint>
#include <tuple>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

class Arrange : public testing::TestWithParam<std::tuple<DType, Layout>> {
 protected:
  // Checks the result as a kernel's input, and then as it is read.
  testing::AssertionResult Gives(const Tensor& y, const Array& expected) const {
    const testing::AssertionResult fused = Matches(maximum(y, y), dtype, expected);
    return fused ? Matches(y, dtype, expected) : fused;
  }
  Tensor Make(const Array& values) const { return ToTensor(values, dtype, layout); }
  // The same elements under another shape.
  static Array As(const Dims& shape, const Array& values) { return {shape, values.data}; }

  const DType dtype = std::get<0>(GetParam());
  const Layout layout = std::get<1>(GetParam());
  const Array a = Sample({4, 3, 19}, dtype, -100, 100);
  const Tensor x = Make(a);
};
INSTANTIATE_TEST_SUITE_P(All, Arrange,
                         testing::Combine(testing::ValuesIn(kAllTypes),
                                          testing::ValuesIn(kLayouts)));

TEST_P(Arrange, Reshape) {
  EXPECT_TRUE(Gives(reshape(x, {19, -1, 2}), As({19, 6, 2}, a)));
  EXPECT_TRUE(Gives(reshape(x, {2, 2, 1, 3, 1, 19, 1}), As({2, 2, 1, 3, 1, 19, 1}, a)));
  EXPECT_TRUE(Gives(flatten(x), As({228}, a)));
  EXPECT_TRUE(Gives(flatten(x, -2), As({4, 57}, a)));
  EXPECT_TRUE(Gives(expand_dims(x, -1), As({4, 3, 19, 1}, a)));
  EXPECT_TRUE(Gives(squeeze(reshape(x, {1, 12, 1, 19})), As({12, 19}, a)));
  EXPECT_TRUE(Gives(squeeze(reshape(x, {1, 12, 1, 19}), -2), As({1, 12, 19}, a)));
  EXPECT_TRUE(Gives(flatten(broadcast_to(x, {2, 4, 3, 19})), As({456}, Concat(a, a, 0))));
}

TEST_P(Arrange, Views) {
  EXPECT_TRUE(Gives(transpose(x), Transpose(a, {2, 1, 0})));
  EXPECT_TRUE(Gives(transpose(x, {1, -1, 0}), Transpose(a, {1, 2, 0})));
  EXPECT_TRUE(Gives(swapaxes(x, -1, 1), Transpose(a, {0, 2, 1})));
  EXPECT_TRUE(Gives(flip(x), Flip(Flip(Flip(a, 0), 1), 2)));
  EXPECT_TRUE(Gives(flip(x, {0, -1}), Flip(Flip(a, 0), 2)));
  EXPECT_TRUE(Gives(flip(x, std::vector<int>()), a));
  EXPECT_TRUE(Gives(broadcast_to(x[{Slice{}, Slice{1, 2}}], {2, 4, 5, 19}),
                    Broadcast(Take(a, {1}, 1), {2, 4, 5, 19})));
}

TEST_P(Arrange, SlicesFollowPython) {
  const std::pair<Slice, Dims> slices[] = {{{}, Range(0, 19)},
                                           {{3, {}}, Range(3, 19)},
                                           {{{}, -2}, Range(0, 17)},
                                           {{-5, 100, 2}, {14, 16, 18}},
                                           {{-100, 2}, {0, 1}},
                                           {{{}, {}, -1}, Range(18, -1, -1)},
                                           {{100, 10, -4}, {18, 14}},
                                           {{2, -100, -1}, {2, 1, 0}},
                                           {{5, 5}, {}},
                                           {{9, 2}, {}},
                                           {{2, 9, -1}, {}},
                                           {{100, {}}, {}},
                                           {{1, {}, INT64_MAX}, {1}},
                                           {{INT64_MAX, INT64_MIN, INT64_MIN}, {18}}};
  for (const auto& [slice, positions] : slices) {
    EXPECT_TRUE(Gives(x[{ellipsis, slice}], Take(a, positions, 2))) << ToString(positions);
  }
}

TEST_P(Arrange, Indexing) {
  EXPECT_TRUE(Gives(x[-1], As({3, 19}, Take(a, {3}, 0))));
  EXPECT_TRUE(Gives(x[{1, 2, -3}], {{}, {a.at({1, 2, 16})}}));
  EXPECT_TRUE(Gives(x[{ellipsis, 5}], As({4, 3}, Take(a, {5}, 2))));
  EXPECT_TRUE(Gives(x[{new_axis, 2, ellipsis, new_axis}], As({1, 3, 19, 1}, Take(a, {2}, 0))));
  EXPECT_TRUE(Gives(x[Slice{1, {}}][{Slice{{}, {}, -2}, 1}],
                    As({2, 19}, Take(Take(a, {3, 1}, 0), {1}, 1))));
  EXPECT_TRUE(Gives(x[tensor({3, 0, -1})], Take(a, {3, 0, 3}, 0)));
  EXPECT_TRUE(Gives(x[{Slice{1, 3}, tensor({2, 2})}], Take(Take(a, {1, 2}, 0), {2, 2}, 1)));
}

TEST_P(Arrange, RollTileAndRepeat) {
  for (int shift : {0, 2, -5, 19, 40}) {
    const int start = 19 - (shift + 19) % 19;
    EXPECT_TRUE(Gives(roll(x, shift, -1), Take(a, Range(start, start + 19), 2))) << shift;
  }
  EXPECT_TRUE(Gives(tile(x, {2, 1, 3}), Take(Take(a, Range(0, 8), 0), Range(0, 57), 2)));
  EXPECT_TRUE(Gives(tile(x, {2}), Concat(a, a, 2)));
  EXPECT_TRUE(Gives(tile(x, {2, 1, 1, 1}), Broadcast(a, {2, 4, 3, 19})));
  EXPECT_TRUE(Gives(repeat(x, 2, 1), Take(a, {0, 0, 1, 1, 2, 2}, 1)));
  EXPECT_TRUE(Gives(repeat(x, 0, 0), Take(a, {}, 0)));
}

TEST_P(Arrange, Triangles) {
  for (int64_t k : Dims{0, 2, -1, 100, INT64_MIN, INT64_MAX}) {
    const auto lower = [&](const Dims& i) { return i[2] - i[1] <= k ? a.at(i) : 0; };
    const auto upper = [&](const Dims& i) { return i[2] - i[1] >= k ? a.at(i) : 0; };
    EXPECT_TRUE(Gives(tril(x, k), Generate(a.shape, lower))) << k;
    EXPECT_TRUE(Gives(triu(x, k), Generate(a.shape, upper))) << k;
  }
}

TEST_P(Arrange, JoinAndSplit) {
  for (int axis = 0; axis < 3; ++axis) {
    const Array b = Take(a, {2, 0}, axis), none = Take(a, {}, axis);
    EXPECT_TRUE(
        Gives(concat({x, Make(none), Make(b), x}, axis - 3), Concat(Concat(a, b, axis), a, axis)));
  }
  const Array b = Flip(a, 0);
  EXPECT_TRUE(Gives(concat({x}), a));
  EXPECT_TRUE(Gives(stack({x, Make(b)}), As({2, 4, 3, 19}, Concat(a, b, 0))));
  EXPECT_TRUE(
      Gives(stack({x, Make(b)}, -1), Concat(As({4, 3, 19, 1}, a), As({4, 3, 19, 1}, b), 3)));
  const auto [first, second] = split<2>(x);
  EXPECT_TRUE(Gives(first, Take(a, {0, 1}, 0)));
  EXPECT_TRUE(Gives(second, Take(a, {2, 3}, 0)));
  const Tensors columns = split(x, 19, -1);
  ASSERT_EQ(columns.size(), 19);
  EXPECT_TRUE(Gives(columns[7], Take(a, {7}, 2)));
}

TEST_P(Arrange, Pad) {
  const Widths widths = {{1, 0}, {0, 2}, {17, 3}};
  EXPECT_TRUE(Gives(pad(x, widths, 1), Pad(a, widths, 1.0)));
  EXPECT_TRUE(Gives(pad(x, {{1, 2}}), Pad(a, Widths(3, {1, 2}), 0.0)));
  EXPECT_TRUE(Gives(pad(pad(x, widths, 1), widths), Pad(Pad(a, widths, 1.0), widths, 0.0)));
  EXPECT_TRUE(Gives(pad(x[Slice{0, 0}], widths, 1), Pad(Take(a, {}, 0), widths, 1.0)));
  EXPECT_TRUE(Gives(transpose(flip(pad(x, widths, 1), 2))[Slice{1, {}, 3}],
                    Take(Transpose(Flip(Pad(a, widths, 1.0), 2), {2, 1, 0}), Range(1, 39, 3), 0)));
}

TEST_P(Arrange, Take) {
  for (DType index_type : {i8, i32, i64}) {
    const Tensor indices = ToTensor({{2, 2}, {2, -1, 0, -3}}, index_type, layout);
    EXPECT_TRUE(Gives(take(x, indices), As({2, 2, 3, 19}, Take(a, {2, -1, 0, -3}, 0))));
    EXPECT_TRUE(Gives(take(x, indices, 1), As({4, 2, 2, 19}, Take(a, {2, -1, 0, -3}, 1))));
    EXPECT_TRUE(Gives(take(x, indices, -1), As({4, 3, 2, 2}, Take(a, {2, -1, 0, -3}, 2))));
  }
  EXPECT_TRUE(Gives(take(flatten(x), tensor(200, u8)), {{}, {a.data[200]}}));
  EXPECT_TRUE(Gives(take(x, zeros({0}, i32), 1), Take(a, {}, 1)));
}

TEST_P(Arrange, TakeAlongAxis) {
  for (int axis = 0; axis < 3; ++axis) {
    for (Dims index_shape : {a.shape, Dims{1, 3, 1}}) {
      Dims shape = a.shape;
      shape[axis] = index_shape[axis] = 5;
      const Array indices = Sample(index_shape, i32, -3.9, 3);
      const Array expected = Generate(shape, [&](Dims i) {
        i[axis] = (static_cast<int64_t>(indices.at(i)) + a.shape[axis]) % a.shape[axis];
        return a.at(i);
      });
      EXPECT_TRUE(Gives(take_along_axis(x, ToTensor(indices, i64, layout), axis), expected));
    }
  }
}

TEST_P(Arrange, ScatterAdd) {
  const Array base = RoundTo(Sample(a.shape, i32, 0, 9), dtype);
  const Array values = RoundTo(Sample({4, 3, 19}, i32, 0, 9, 2), dtype);
  const Array expected = Generate(a.shape, [&](const Dims& i) {
    const auto value = [&](int64_t place) { return values.at({i[0], place, i[2]}); };
    return base.at(i) + (i[1] == 2 ? value(0) + value(2) : i[1] == 0 ? value(1) : 0);
  });
  const Tensor target = Make(base);
  EXPECT_TRUE(
      Gives(scatter_add(target, tensor({2, 0, -1}), Make(values), 1), RoundTo(expected, dtype)));
  EXPECT_TRUE(Gives(target, base));
}

TEST_P(Arrange, EmptyTensors) {
  const Tensor empty = x[{Slice{}, Slice{0, 0}}];
  EXPECT_TRUE(Gives(reshape(empty, {-1, 2}), {{0, 2}, {}}));
  EXPECT_TRUE(Gives(roll(empty, 3, 1), {{4, 0, 19}, {}}));
  EXPECT_TRUE(Gives(tril(flip(transpose(empty))), {{19, 0, 4}, {}}));
  EXPECT_TRUE(Gives(concat({empty, empty}), {{8, 0, 19}, {}}));
  EXPECT_TRUE(Gives(take(empty, tensor({1, 1})), {{2, 0, 19}, {}}));
}

TEST(ArrangeOnce, OneHot) {
  EXPECT_TRUE(Matches(one_hot(tensor({{2}, {0}}, u8), 3), f32, {{2, 1, 3}, {0, 0, 1, 1, 0, 0}}));
  EXPECT_TRUE(Is(sum(one_hot(tensor(44, u8), 400)), 1));  // 300 wraps to 44 in u8.
}

TEST(ArrangeOnce, MovesKeepSpecialValues) {
  EXPECT_TRUE(Is(tril(full({2, 2}, kNan)), {{kNan, 0}, {kNan, kNan}}));
  const Tensor x = tensor({-0.0, kInf});
  EXPECT_TRUE(Identical(concat({x, pad(x, {{1, 0}}, -kInf), take(x, tensor({0}))}),
                        {{6}, {-0.0, kInf, -kInf, -0.0, kInf, -0.0}}));
}

TEST(ArrangeOnce, LargeEnoughToSplitAcrossThreads) {
  const Array a = Iota({701, 503}), rows = Sample({1500}, i32, 0, 701);
  const Dims positions(rows.data.begin(), rows.data.end());
  const Tensor x = ToTensor(a), indices = ToTensor(rows, i32);
  EXPECT_TRUE(Matches(flatten(transpose(x)), {{x.size()}, Transpose(a, {1, 0}).data}, kExact));
  EXPECT_TRUE(Matches(concat({x, flip(x, 1)}, 1), Concat(a, Flip(a, 1), 1), kExact));
  EXPECT_TRUE(Matches(pad(x, {{2, 3}}, 7), Pad(a, Widths(2, {2, 3}), 7.0), kExact));
  EXPECT_TRUE(Matches(take(x, indices), Take(a, positions, 0), kExact));
  Array hits = {{701, 1}, Values(701, 0)};
  for (int64_t row : positions) ++hits.data[row];
  EXPECT_TRUE(Matches(scatter_add(x, indices, 1), Zip(a, hits, std::plus<>()), kExact));
}

TEST(Updated, ReplacesWhatIndexingPicks) {
  for (const DType dtype : kAllTypes) {
    const Tensor x = transpose(zeros({3, 2}, dtype));
    EXPECT_TRUE(
        Matches(updated(x, {-1, Slice{{}, {}, 2}}, true), dtype, {{2, 3}, {0, 0, 0, 1, 0, 1}}));
  }
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_TRUE(Is(updated(x, {tensor({1, 0, 1}), 0}, tensor({7, 8, 9})), {{8, 2}, {9, 4}}));
  EXPECT_TRUE(Is(updated(x, {ellipsis, Slice{{}, {}, -1}}, tensor({5, 6})), {{6, 5}, {6, 5}}));
  EXPECT_TRUE(Is(updated(x, {Slice{2, {}}}, 0), {{1, 2}, {3, 4}}));
  EXPECT_TRUE(Is(updated(tensor(1), {ellipsis}, 5), 5));
  EXPECT_ERROR_HERE(updated(x, {0}, 0.5), ShapeError, "updated", "f32", "i32");
  EXPECT_ERROR_HERE(updated(x, {0}, tensor({1, 2, 3})), ShapeError, "(3,)", "(2,)");
  EXPECT_ERROR_HERE(eval(updated(x, {tensor({7})}, 0)), ValueError, "updated", "7");
}

}  // namespace
}  // namespace lull::test

// Reductions against naive loops.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

double Mean(const Values& v) { return Sum(v) / static_cast<double>(v.size()); }
double Max(const Values& v) { return std::ranges::max(v); }
double Min(const Values& v) { return std::ranges::min(v); }

double Variance(Values v, int ddof) {
  const double mean = Mean(v);
  for (double& e : v) e -= mean;
  return Dot(v, v) / (static_cast<double>(v.size()) - ddof);
}

enum class Result : uint8_t { same, widened, floating, truth };

DType ResultType(Result result, DType dtype) {
  if (result == Result::truth) return boolean;
  if (result == Result::same || IsFloat(dtype)) return dtype;
  return result == Result::widened ? i64 : f32;
}

constexpr struct Reducer {
  const char* name;
  Tensor (*op)(Input, const Axes&, bool);
  double (*exact)(const Values&);
  Result result;
} kReducers[] = {
    {"sum", sum, Sum, Result::widened},
    {"max", max, Max, Result::same},
    {"min", min, Min, Result::same},
    {"mean", mean, Mean, Result::floating},
    {"l2_norm", l2_norm, [](const Values& v) { return std::sqrt(Dot(v, v)); }, Result::floating},
    {"logsumexp", logsumexp, LogSumExp, Result::floating},
    {"var", [](Input x, const Axes& axes, bool keep) { return var(x, axes, keep); },
     [](const Values& v) { return Variance(v, 0); }, Result::floating},
    {"stddev", [](Input x, const Axes& axes, bool keep) { return stddev(x, axes, keep, 1); },
     [](const Values& v) { return std::sqrt(Variance(v, 1)); }, Result::floating},
    {"any_of", any_of, [](const Values& v) -> double { return Dot(v, v) > 0; }, Result::truth},
    {"all_of", all_of, [](const Values& v) -> double { return std::ranges::count(v, 0) == 0; },
     Result::truth},
};

void ExpectReduces(const Reducer& reducer, const Array& a, const Tensor& x,
                   const std::vector<int>& axes, bool keep_dims) {
  const DType result = ResultType(reducer.result, x.dtype());
  // The inputs are small integers, so their sums are exact in any order.
  const Tolerance tolerance = reducer.result != Result::floating ? kExact
                              : Epsilon(result) > Epsilon(f32)   ? Roundings(2, result)
                                                                 : Roundings(64, result);
  EXPECT_TRUE(Matches(reducer.op(x, axes, keep_dims), result,
                      RoundTo(Reduce(a, axes, keep_dims, reducer.exact), result), tolerance))
      << Describe(reducer.name, x.dtype(), x.shape(), "over", ToString({axes.begin(), axes.end()}));
}

TEST(Reductions, EveryTypeLayoutAndSetOfAxes) {
  for (DType dtype : kAllTypes) {
    const Array a = RoundTo(Sample({3, 4, 19}, i32, dtype == u8 ? 0 : -5, 5), dtype);
    for (Layout layout : kLayouts) {
      SCOPED_TRACE(layout);
      const Tensor x = ToTensor(a, dtype, layout);
      for (const std::vector<int>& axes :
           std::vector<std::vector<int>>{{}, {0}, {1}, {2}, {0, 1}, {2, 0}, {1, 2}, {0, 1, 2}}) {
        for (const Reducer& reducer : kReducers) {
          ExpectReduces(reducer, a, x, axes, layout == Layout::sliced);
        }
      }
    }
  }
}

TEST(Reductions, VectorTailsAndSplitsAcrossThreads) {
  std::vector<Dims> shapes = {{601, 503}, {3, 70'001}, {70'001, 3}};
  for (int64_t size = 1; size <= 70; ++size) shapes.push_back({3, size});
  for (const Dims& shape : shapes) {
    // Of one sign, so that a lane that is wrongly zero wins a max or a min.
    const Array a = shape[1] % 2 == 0 ? Sample(shape, i32, 1, 30) : Sample(shape, i32, -30, -1);
    for (DType dtype : {f32, f64}) {
      const Tensor x = ToTensor(a, dtype);
      for (const Reducer& reducer : kReducers) {
        ExpectReduces(reducer, a, x, {0}, false);
        ExpectReduces(reducer, a, x, {1}, true);
        ExpectReduces(reducer, a, x, {0, 1}, false);
      }
    }
  }
}

TEST(Reductions, BroadcastInputsAndDefaultAxes) {
  const Array a = Sample({3, 1, 19}, i32, -5, 5);
  const Tensor x = broadcast_to(ToTensor(a), {3, 7, 19});
  for (const Reducer& reducer : kReducers) {
    for (int axis = 0; axis < 3; ++axis) {
      ExpectReduces(reducer, Broadcast(a, {3, 7, 19}), x, {axis}, false);
    }
  }
  EXPECT_TRUE(Is(sum(x), 7 * Sum(a.data)));
  EXPECT_TRUE(Is(sum(x, {}, true), {{{7 * Sum(a.data)}}}));
  EXPECT_EQ(sum(x, {-1, -3}).shape(), Shape({7}));
  EXPECT_TRUE(Is(sum(tensor(2.5)), 2.5));
}

TEST(Reductions, FeedTheirOwnKernel) {
  for (const Dims& shape : {Dims{5, 37}, Dims{37, 37}, Dims{300, 1030}}) {
    const Array a = Sample(shape, i32, -9, 9);
    const Array rows = Reduce(a, {1}, true, Max), centred = Zip(a, rows, std::minus<>());
    const Array columns = Reduce(centred, {0}, true, Sum);
    const Tensor x = ToTensor(a), y = x - max(x, 1, true);
    EXPECT_TRUE(
        Matches(y * sum(y, 0) + sum(x),
                Zip(centred, columns,
                    [total = Sum(a.data)](double e, double column) { return e * column + total; }),
                kExact));
  }
  // Without keep_dims the rows' totals line up with the columns.
  const Tensor square = tensor({{1, 2}, {3, 4}}, f32);
  EXPECT_TRUE(Is(square + sum(square, 1), {{4, 9}, {6, 11}}));
}

TEST(Reductions, Prod) {
  for (DType dtype : kAllTypes) {
    const Array a = RoundTo(Sample({4, 5}, i32, dtype == u8 ? 1 : -3, 4), dtype);
    for (int axis : {0, 1}) {
      const Array expected = Reduce(a, {axis}, false, [](const Values& v) {
        double product = 1;
        for (double e : v) product *= e;
        return product;
      });
      EXPECT_TRUE(Matches(prod(ToTensor(a, dtype), axis), IsFloat(dtype) ? dtype : i64, expected));
    }
  }
  for (int size = 1; size <= 70; ++size) {
    EXPECT_EQ(prod(ToTensor({{size}, Values(size, 2)})).item(), std::ldexp(1.0, size));
  }
}

TEST(Reductions, ArgmaxAndArgminGiveTheFirstExtreme) {
  for (DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{3, 4, 37}, Dims{2, 1, 40'001}}) {
      const Array a = RoundTo(Sample(shape, i32, -20, 20), dtype);
      for (Layout layout : kLayouts) {
        const Tensor x = ToTensor(a, dtype, layout);
        for (int axis = 0; axis < 3; ++axis) {
          SCOPED_TRACE(Describe(dtype, layout, axis));
          const auto first = [&](double (*extreme)(const Values&)) {
            return Reduce(a, {axis}, false, [&](const Values& v) {
              return static_cast<double>(std::ranges::find(v, extreme(v)) - v.begin());
            });
          };
          EXPECT_TRUE(Matches(argmax(x, axis), i64, first(Max)));
          EXPECT_TRUE(Matches(argmin(x, axis - 3), i64, first(Min)));
        }
      }
    }
  }
}

TEST(Reductions, NanWinsFromEveryPlace) {
  // Row and column i have their first NaN at place i, and another at the end.
  const Array a = Generate({70, 70}, [](const Dims& i) {
    return i[0] == i[1] || i[1] == 69 ? kNan : static_cast<double>(i[1] % 7);
  });
  const Array nans = {{70}, Values(70, kNan)};
  for (DType dtype : kFloatTypes) {
    const Tensor rows = ToTensor(a, dtype), columns = ToTensor(Transpose(a, {1, 0}), dtype);
    for (const auto& [x, axis] : {std::pair(rows, 1), std::pair(columns, 0)}) {
      SCOPED_TRACE(Describe(dtype, axis));
      EXPECT_TRUE(Matches(argmax(x, axis), Iota({70})));
      EXPECT_TRUE(Matches(argmin(x, axis), Iota({70})));
      const Tensor single = where(eye(70), x, 1);
      for (const Tensor& y : {max(single, axis), min(single, axis), logsumexp(single, axis)}) {
        EXPECT_TRUE(Matches(y, nans));
      }
    }
  }
}

TEST(Reductions, Extremes) {
  const Tensor x = tensor({{-kInf, -kInf}, {kInf, 0.0}, {1000.0, 1000.0}, {-kInf, -1000.0}});
  EXPECT_TRUE(Is(logsumexp(x, 1), {-kInf, kInf, 1000 + std::log(2.0), -1000}, {0, 1e-6}));
  EXPECT_TRUE(Is(max(x, 1), {-kInf, kInf, 1000, -1000}));
  EXPECT_TRUE(Is(argmax(x), {0, 0, 0, 1}));
  EXPECT_EQ(sum(tensor({INT32_MAX, INT32_MAX})).item<int64_t>(), 4294967294);
  const Tensor wide = tensor({INT64_MAX - 1, INT64_MAX}, i64);
  EXPECT_EQ(min(wide).item<int64_t>(), INT64_MAX - 1);
  EXPECT_EQ(max(-wide).item<int64_t>(), 1 - INT64_MAX);
  EXPECT_EQ(argmax(wide).item(), 1);
}

TEST(Reductions, Cumsum) {
  for (const DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{3, 5, 300}, {2, 0, 3}, {1, 1, 1}}) {
      const Array x = Sample(shape, dtype, -3, 3);
      for (int axis = 0; axis < 3; ++axis) {
        const Array expected = Generate(shape, [&](Dims i) {
          Values terms;
          for (; i[axis] >= 0; --i[axis]) terms.push_back(x.at(i));
          return Sum(terms);
        });
        for (const Layout layout : kLayouts) {
          EXPECT_TRUE(Matches(cumsum(ToTensor(x, dtype, layout), axis - 3),
                              ResultType(Result::widened, dtype), expected, Roundings(1, dtype)))
              << Describe(dtype, ToString(shape), axis, layout);
        }
      }
    }
  }
  EXPECT_TRUE(Identical(cumsum(tensor({-0.0, -0.0, 0.0}), 0), {{3}, {-0.0, -0.0, 0.0}}));
  EXPECT_EQ(cumsum(tensor({INT64_MAX, 1}, i64), 0)[1].item<int64_t>(), INT64_MIN);
  // An f32 total would stop growing at 2^24.
  EXPECT_EQ(cumsum(concat({tensor({0x1p24}), ones({1000})}), 0)[-1].item(), 0x1p24 + 1000);
  EXPECT_ERROR_HERE(cumsum(ones({2}), 1), ShapeError, "cumsum", "(2,)");
}

TEST(Reductions, Cumprod) {
  const Tensor x = tensor({{2, 3, -1}, {5, 0, 4}}, i8);
  EXPECT_TRUE(Matches(cumprod(x, 0), i64, {{2, 3}, {2, 3, -1, 10, 0, -4}}));
  EXPECT_TRUE(Matches(cumprod(transpose(x.to(bf16)), 0), bf16, {{3, 2}, {2, 5, 6, 0, -6, 0}}));
  EXPECT_TRUE(Identical(cumprod(tensor({0.0, 1e30, 1e30, -1.0}), 0), {{4}, {0, 0, 0, -0.0}}));
  EXPECT_TRUE(Is(cumprod(tensor({kInf, 2.0, 0.0}), 0), {kInf, kInf, kNan}));
  const Tensor factors = watch(tensor({2.0, 0.0, 3.0, 4.0})), none = watch(ones({2, 0}));
  EXPECT_TRUE(Is(gradient(sum(cumprod(factors, 0)), factors), {1, 32, 0, 0}));
  EXPECT_EQ(gradient(sum(cumprod(none, 1)), none).shape(), Shape({2, 0}));
}

TEST(Reductions, EmptyAxes) {
  const Tensor x = ones({2, 0});
  EXPECT_TRUE(Is(sum(x, 1), {0, 0}));
  EXPECT_TRUE(Is(prod(x, 1), {1, 1}));
  EXPECT_TRUE(Is(mean(x), kNan));
  EXPECT_TRUE(Is(l2_norm(x), 0));
  EXPECT_TRUE(Is(any_of(x), false));
  EXPECT_TRUE(Is(all_of(x), true));
  EXPECT_TRUE(Matches(max(x, 0), {{0}, {}}));
  EXPECT_TRUE(Matches(argmax(x, 0), {{0}, {}}));
}

TEST(Reductions, Allclose) {
  const Tensor x = tensor({1.0, 100.0});
  EXPECT_TRUE(allclose(x, x + tensor({5e-6, 5e-4})));
  EXPECT_FALSE(allclose(x, x + 5e-4));
  EXPECT_TRUE(allclose(x, x + 5e-4, 0, 1e-3));
  EXPECT_TRUE(allclose(tensor(1.0), 2, 0.5, 0));  // Relative to b.
  EXPECT_FALSE(allclose(tensor(2.0), 1, 0.5, 0));
  EXPECT_FALSE(allclose(tensor(kNan), kNan));
  EXPECT_FALSE(allclose(tensor({1}, u8), tensor({2}, u8)));
  EXPECT_TRUE(allclose(tensor({1}, u8), tensor({2}, u8), 0, 1));
}

}  // namespace
}  // namespace lull::test

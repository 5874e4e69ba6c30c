#include <algorithm>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Statistics, Quantiles) {
  const Tensor x = tensor({{7, 1, 3, 5}, {2, 2, 10, 0}});
  EXPECT_TRUE(Is(median(x), 2.5));
  EXPECT_TRUE(Is(median(x, 0, true), {{4.5, 1.5, 6.5, 2.5}}));
  EXPECT_TRUE(Is(quantile(x, tensor({0.0, 0.25, 1.0}), 1), {{1, 0}, {2.5, 1.5}, {7, 10}}));
  EXPECT_TRUE(Is(median(tensor({{1.0, kInf, 2.0}, {kInf, kInf, 0.0}, {1.0, kNan, 2.0}}), 1),
                 {2, kInf, kNan}));
  EXPECT_TRUE(Is(grad([](const auto& y) { return median(y); })(x[0].to(f32)), {0, 0, 0.5, 0.5}));
  EXPECT_ERROR_HERE(quantile(x, 50), ValueError, "[0, 1]");
  EXPECT_ERROR_HERE(eval(quantile(x, tensor({kNan}))), ValueError, "[0, 1]");
  EXPECT_ERROR_HERE(median(zeros(0)), ShapeError, "no elements");
}

TEST(Statistics, CovarianceAndDifferences) {
  const Tensor x = tensor({{0, 1, 2}, {4, 2, 0}});
  EXPECT_TRUE(Is(cov(x + 1e6), {{1, -2}, {-2, 4}}));
  EXPECT_TRUE(Is(cov(x[1], 0), 8.0 / 3));
  EXPECT_TRUE(Is(corrcoef(x), {{1, -1}, {-1, 1}}));
  EXPECT_TRUE(Is(diff(x, 1, 0), {{4, 1, -2}}));
  EXPECT_TRUE(Is(diff(square(arange(4)), 2), {2, 2}));
  EXPECT_EQ(diff(x, 9).shape(), Shape({2, 0}));
}

TEST(Statistics, SearchesAsTheStandardLibraryDoes) {
  for (const int64_t length : {0, 1, 2, 7, 100}) {
    Array sorted = Sample({length}, i32, 0, 20), lower = Read(arange(-1, 22)), upper = lower;
    std::ranges::sort(sorted.data);
    for (double& x : lower.data) x = std::ranges::lower_bound(sorted.data, x) - sorted.data.begin();
    for (double& x : upper.data) x = std::ranges::upper_bound(sorted.data, x) - sorted.data.begin();
    EXPECT_TRUE(Matches(searchsorted(ToTensor(sorted), arange(-1, 22)), i64, lower));
    EXPECT_TRUE(Matches(searchsorted(ToTensor(sorted, i32), arange(-1, 22), true), i64, upper));
  }
  const Tensor ends = tensor({1.0, kInf, kNan});
  EXPECT_TRUE(Is(stack({searchsorted(ends, ends), searchsorted(ends, ends, true)}),
                 {{0, 1, 2}, {1, 2, 3}}));
}

TEST(Statistics, Histograms) {
  const Tensor x = tensor({0.0, 1.0, 1.5, 2.0, 4.0});
  const auto [counts, edges] = histogram(x, 4);
  EXPECT_TRUE(Is(counts, {1, 2, 1, 1}));
  EXPECT_TRUE(Is(edges, {0, 1, 2, 3, 4}));
  EXPECT_TRUE(Is(histogram(x / x * x, 2, {{1, 2}}).counts, {1, 2}));
  EXPECT_TRUE(Is(histogram(x, tensor({1, 2, 9})).counts, {2, 2}));
  EXPECT_TRUE(Is(histogram(ones(3), 2).edges, {0.5, 1, 1.5}));
  EXPECT_ERROR_HERE(eval(histogram(1 / x).counts), ValueError, "finite");
  EXPECT_ERROR_HERE(eval(histogram(x, -x).counts), ValueError, "rise");
}

TEST(Statistics, Interpolation) {
  const Tensor xs = tensor({1.0, 2.0, 4.0}, f64), ys = tensor({3.0, 2.0, 6.0}, f64);
  EXPECT_TRUE(Is(interp(tensor({-kInf, 1.5, 2.0, 3.5, 4.0, 9.0, kNan}), xs, ys),
                 {3, 2.5, 2, 5, 6, 6, kNan}));
  const auto line = [](const Tensors& v) { return Tensors{interp(v[0], v[1], v[2])}; };
  EXPECT_NO_THROW(check_gradients(line, {tensor({0.0, 1.5, 3.0, 5.0}, f64), xs, ys}, 2));
  EXPECT_ERROR_HERE(eval(interp(xs, ys, xs)), ValueError, "rise", "element 0");
}

}  // namespace
}  // namespace lull::test

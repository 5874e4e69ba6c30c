// Rewrites that spare a kernel or an array. Each must do so, and change no value.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

int64_t KernelsFor(const Tensor& x) {
  return StatsOf([&] { eval(x); }).kernels_run;
}

TEST(Biases, AProductAddsItsOwn) {
  // The sizes reach each way to multiply: by dots, in place and by panels.
  for (const Dims& sizes : {Dims{2, 70, 5}, {1, 9, 70}, {33, 20, 47}, {256, 256, 272}}) {
    for (const DType dtype : {f32, f64, i32}) {
      SCOPED_TRACE(Describe(ToString(sizes), dtype));
      const Array a = Sample({sizes[0], sizes[1]}, dtype, -2, 2);
      const Array b = Sample({sizes[1], sizes[2]}, dtype, -2, 2, 2);
      const Array bias = Sample({sizes[2]}, dtype, -9, 9, 3);
      const Array expected = Zip(MatMul(a, b, Dot), bias, std::plus());
      const Tensor left = ToTensor(a, dtype), right = ToTensor(b, dtype);
      const Tensor row = ToTensor(bias, dtype);
      const Tolerance tolerance = Roundings(8 * static_cast<double>(sizes[1]), dtype);

      const Tensor y = matmul(left, right) + row;
      EXPECT_EQ(KernelsFor(y), 1);
      EXPECT_TRUE(Matches(y, expected, tolerance));
      const Tensor turned = transpose(matmul(left, right) + row);
      EXPECT_EQ(KernelsFor(turned), 1);
      EXPECT_TRUE(Matches(turned, Transpose(expected, {1, 0}), tolerance));
    }
  }
}

TEST(Biases, OtherSumsAreNotMistakenForOne) {
  const Array a = Sample({6, 4}, f32, -1, 1), b = Sample({4, 6}, f32, -1, 1, 2);
  const Array product = MatMul(a, b, Dot);
  for (const Dims& shape : {Dims{}, {1}, {6, 1}, {6, 6}, {2, 1, 6}, {1, 1, 6}}) {
    const Array term = Sample(shape, f32, -1, 1, 3);
    EXPECT_TRUE(
        Matches(matmul(ToTensor(a), ToTensor(b)) + ToTensor(term), Zip(product, term, std::plus())))
        << ToString(shape);
  }
  const Array three = Sample({3}, f32, -1, 1, 4);
  EXPECT_TRUE(Matches(reshape(matmul(ToTensor(a), ToTensor(b)), {12, 3}) + ToTensor(three),
                      Zip(Array{{12, 3}, product.data}, three, std::plus())));
}

TEST(Biases, AStridedOrConstantOneIsReadRight) {
  const Array a = Sample({3, 5, 4}, f32, -1, 1), b = Sample({4, 6}, f32, -1, 1, 2);
  const Array bias = Sample({6}, f32, -1, 1, 3);
  for (const Layout layout : kLayouts) {
    EXPECT_TRUE(Matches(matmul(ToTensor(a), ToTensor(b)) + ToTensor(bias, f32, layout),
                        Zip(MatMul(a, b, Dot), bias, std::plus())))
        << layout;
  }
  EXPECT_TRUE(Matches(matmul(ToTensor(a), ToTensor(b)) + full({6}, 2),
                      Map(MatMul(a, b, Dot), [](double v) { return v + 2; })));
}

TEST(Pooling, ReluRunsOnThePooledImage) {
  const Tensor x = watch(tensor({{{-1.0, -2.0, 3.0, 1.0, 0.0, -1.0, kNan, 1.0},
                                  {-3.0, -4.0, 2.0, 3.0, -0.0, -2.0, 5.0, -1.0}}}));
  const Tensor y = max_pool2d(relu(x), 2);
  const std::string plan = explain({y});
  EXPECT_LT(plan.find("max_pool"), plan.find("relu")) << plan;
  EXPECT_TRUE(Identical(y, {{1, 1, 4}, {0, 3, 0, kNan}}));
  const Tensor grad = gradient(sum(max_pool2d(relu(x), 2)), x)[{ellipsis, Slice{0, 6}}];
  EXPECT_TRUE(Is(grad, {{{0, 0, 1, 0, 0, 0}, {0, 0, 0, 0, 0, 0}}}));
}

// The peak of what a gradient allocates, and its bits.
std::pair<int64_t, Array> GradientThroughGelu(bool fuse) {
  const ScopedConfig settings({.fuse = fuse});
  const Tensor x = Stored({2048, 8}), down = Stored({512, 8}, 3);
  const Tensor up = watch(Stored({8, 512}, 2));
  const Tensor loss = sum(square(matmul(gelu_tanh(matmul(x, up)), down)));
  const int64_t before = memory().bytes;
  reset_peak_memory();
  const Tensor grad = gradient(loss, up);
  return {memory().peak_bytes - before, Read(grad)};
}

TEST(Recomputing, AnActivationKeepsOnlyItsInputForTheGradient) {
  constexpr int64_t kArrayBytes = int64_t{2048} * 512 * 4;
  const auto [peak, grad] = GradientThroughGelu(true);
  // The input, the cotangents before and after, and no step in between.
  EXPECT_LT(peak, 3.5 * kArrayBytes);
  EXPECT_EQ(grad.data, GradientThroughGelu(false).second.data);
}

TEST(Splitting, TheGradientsOfThePartsAreJoinedWithNoSums) {
  const Tensor x = watch(Stored({4, 6}));
  const auto [a, b, c] = split<3>(x, 1);
  Tensor grad;
  const Profile ran = profile([&] { grad = gradient(sum(a + 2 * b + 3 * c), x); });
  EXPECT_TRUE(Matches(grad, Broadcast(Array{{6}, {1, 1, 2, 2, 3, 3}}, {4, 6})));
  EXPECT_TRUE(std::ranges::none_of(ran.kernels, [](const KernelRecord& kernel) {
    return kernel.name == "pad" || kernel.name == "add_to_slice";
  }));

  // A part may be unused, or used twice, beside a use of the whole.
  const auto [d, e, f] = split<3>(x, 1);
  EXPECT_TRUE(Matches(gradient(sum(d) + sum(f) + sum(2 * f) + sum(10 * x), x),
                      Broadcast(Array{{6}, {11, 11, 10, 10, 13, 13}}, {4, 6})));
}

}  // namespace
}  // namespace lull::test

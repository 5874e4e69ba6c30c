// Shapes are logical: the planner picks each result's order of axes, which changes no value.
#include <algorithm>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

int64_t KernelsFor(const Tensor& x) {
  return StatsOf([&] { eval(x); }).kernels_run;
}

std::vector<std::vector<int>> AllOrders(std::vector<int> order) {
  std::vector<std::vector<int>> orders;
  do {
    orders.push_back(order);
  } while (std::ranges::next_permutation(order).found);
  return orders;
}

TEST(Layout, ALoopWritesInTheOrderThatItsReaderWants) {
  for (const DType dtype : kAllTypes) {
    const Array x = Sample({3, 1, 5, 19}, dtype, -9, 9);
    const Tensor stored = ToTensor(x, dtype);
    for (const std::vector<int>& order : AllOrders({0, 1, 2, 3})) {
      const Tensor y = transpose(stored.to(f64) * 2, order);
      EXPECT_EQ(KernelsFor(y), 1) << dtype << " " << Shape(Dims(order.begin(), order.end()));
      EXPECT_TRUE(Matches(y, f64, Transpose(Map(x, [](double v) { return 2 * v; }), order)));
    }
  }
}

TEST(Layout, AProductWritesItsTransposeWithNoCopy) {
  for (const Dims& batch : {Dims{}, Dims{3}}) {
    Dims left = batch, right = batch;
    left.insert(left.end(), {33, 20});
    right.insert(right.end(), {20, 47});
    const Array a = Sample(left, f32, -1, 1), b = Sample(right, f32, -1, 1, 2);
    const Tensor y = swapaxes(matmul(ToTensor(a), ToTensor(b)), -1, -2);
    EXPECT_EQ(KernelsFor(y), 1);
    const std::vector<int> order = batch.empty() ? std::vector{1, 0} : std::vector{0, 2, 1};
    EXPECT_TRUE(Matches(y, Transpose(MatMul(a, b, Dot), order), Roundings(20, f32)));
  }
}

// What lets channels-last spread from one layer to the next.
TEST(Layout, AnOrderSpreadsFromAKernelThroughLoopsToTheNextKernel) {
  const Tensor pixels = Stored({2 * 6 * 7, 8}), mix = Stored({8, 8}, 2),
               bias = Stored({8, 1, 1}, 3);
  const auto block = [&](const Tensor& rows) {
    const Tensor image = transpose(reshape(matmul(rows, mix), {2, 6, 7, 8}), {0, 3, 1, 2});
    return reshape(transpose(relu(image + bias), {0, 2, 3, 1}), {-1, 8});
  };
  const Tensor y = block(block(pixels));
  EXPECT_EQ(KernelsFor(y), 2);  // Each loop joins its product.

  const Array flat_bias{{8}, Read(bias).data};
  Array expected = Read(pixels);
  for (int layer = 0; layer < 2; ++layer) {
    expected = Zip(MatMul(expected, Read(mix), Dot), flat_bias,
                   [](double v, double b) { return std::max(v + b, 0.0); });
  }
  EXPECT_TRUE(Matches(y, expected, Roundings(64, f32)));
}

TEST(Layout, ReadersThatDisagreeEachGetTheirOwnOrder) {
  const Array x = Sample({4, 5, 6}, f32, -1, 1);
  const Array doubled = Map(x, [](double v) { return 2 * v; });
  const std::vector<std::vector<int>> orders = AllOrders({0, 1, 2});
  Tensors results;
  {
    const Tensor shared = ToTensor(x, f32, Layout::transposed) * 2;
    for (const std::vector<int>& order : orders) results.push_back(transpose(shared, order));
  }
  eval(results);
  for (size_t i = 0; i < orders.size(); ++i) {
    EXPECT_TRUE(Matches(results[i], f32, Transpose(doubled, orders[i])));
  }
}

TEST(Layout, ReductionsAgreeInEveryOrder) {
  const Array x = Sample({5, 18, 7}, f32, -1, 1);
  const Tensor stored = ToTensor(x);
  for (const std::vector<int>& order : AllOrders({0, 1, 2})) {
    for (const std::vector<int>& axes : {std::vector{0}, {1}, {2}, {0, 2}, {0, 1, 2}}) {
      EXPECT_TRUE(Matches(sum(transpose(stored, order), axes),
                          Reduce(Transpose(x, order), axes, false, Sum), Roundings(200, f32)));
    }
  }
}

}  // namespace
}  // namespace lull::test

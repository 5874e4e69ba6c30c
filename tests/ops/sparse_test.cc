// Sparse storage against dense arrays.
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Zero at two places in three, and in every third row.
Array MostlyZeros(const Dims& shape, DType dtype, uint64_t seed = 1) {
  const Array values = Sample(shape, dtype, 1, 9, seed), keep = Uniform(shape, 0, 3, seed + 100);
  return Generate(
      shape, [&](const Dims& i) { return keep.at(i) < 1 && i[0] % 3 != 1 ? values.at(i) : 0; });
}

// A matrix with one entry in each of its first rows, on the diagonal.
Tensor Diagonal(const Tensor& values, int64_t side) {
  const int64_t count = values.size();
  return csr(values, arange(count), minimum(arange(side + 1), count), {side, side});
}

TEST(Sparse, PartsOfAKnownMatrix) {
  const Tensor dense = tensor({{0, 1, 0}, {2, 0, 3}, {0, 0, 0}, {0, 0, 0}});
  const Tensors rows = parts(to_storage(dense, Storage::row_sparse));
  ASSERT_EQ(rows.size(), 2);
  EXPECT_TRUE(Is(rows[0], {{0, 1, 0}, {2, 0, 3}}));
  EXPECT_TRUE(Is(rows[1], {0, 1}));
  const Tensors entries = parts(to_storage(dense, Storage::csr));
  ASSERT_EQ(entries.size(), 3);
  EXPECT_TRUE(Is(entries[0], {1, 2, 3}));
  EXPECT_TRUE(Is(entries[1], {1, 0, 2}));
  EXPECT_TRUE(Is(entries[2], {0, 1, 3, 3, 3}));
  EXPECT_TRUE(Matches(csr(entries[0], entries[1], entries[2], {4, 3}), i32, Read(dense)));
  EXPECT_TRUE(Matches(row_sparse(rows[0], rows[1], {4, 3}), i32, Read(dense)));
}

TEST(Sparse, ConversionsKeepTheValue) {
  for (const DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{23, 19}, {1, 1}, {0, 4}, {4, 0}}) {
      const Array x = MostlyZeros(shape, dtype);
      for (const Layout layout : kLayouts) {
        SCOPED_TRACE(Describe(dtype, ToString(shape), layout));
        Tensor y = ToTensor(x, dtype, layout);
        for (const Storage storage : {Storage::csr, Storage::row_sparse, Storage::dense}) {
          y = to_storage(y, storage);
          EXPECT_EQ(y.storage(), storage);
          EXPECT_TRUE(Matches(y, dtype, x));
        }
      }
    }
  }
  EXPECT_TRUE(Is(to_storage(tensor({0.0, kNan, 0.0}), Storage::row_sparse), {0.0, kNan, 0.0}));
}

TEST(Sparse, EntriesForOnePlaceAddUp) {
  EXPECT_TRUE(Is(row_sparse(tensor({1, 2, 4}), tensor({2, 0, 2}), {3}), {2, 0, 5}));
  EXPECT_TRUE(Is(csr(tensor({1, 2}), tensor({1, 1}), tensor({0, 0, 2}), {2, 2}), {{0, 0}, {0, 3}}));
}

TEST(Sparse, OtherOpsTakeTheDenseValue) {
  const Array x = MostlyZeros({5, 4}, f32);
  const Tensor y = exp(to_storage(ToTensor(x), Storage::csr));
  EXPECT_EQ(y.storage(), Storage::dense);
  EXPECT_TRUE(Matches(y, Map(x, [](double v) { return std::exp(v); })));
}

TEST(Sparse, CsrTimesDense) {
  for (const DType dtype : {i32, bf16, f32, f64}) {
    for (const Dims& shape : {Dims{23, 19}, {0, 4}, {4, 0}}) {
      const Array a = MostlyZeros(shape, dtype), b = Sample({shape[1], 7}, dtype, -3, 3, 2);
      const Tensor sparse = to_storage(ToTensor(a, dtype), Storage::csr);
      const Array expected = MatMul(a, b, Dot);
      const Tensor dense = ToTensor(b, dtype, Layout::transposed);
      const Tolerance tolerance = {200 * Epsilon(dtype), 0};
      EXPECT_TRUE(Matches(matmul(sparse, dense), dtype, expected, tolerance));
      EXPECT_TRUE(Matches(matmul(sparse, dense[{ellipsis, 2}]), dtype,
                          {{shape[0]}, Take(expected, {2}, 1).data}, tolerance));
    }
  }
}

TEST(Sparse, SpareCapacityTakesNoPartInAProduct) {
  const Tensor a = csr(tensor({2.0}), tensor({1}), tensor({0, 1, 1}), {2, 2});
  EXPECT_TRUE(Is(matmul(a, tensor({kInf, 3.0})), {6, 0}));
}

TEST(Sparse, GradientsReachTheValuesAndTheDenseSide) {
  const Tensor values = watch(tensor({2.0, 3.0, 5.0})),
               b = watch(tensor({{1.0, 10.0}, {100.0, 1000.0}}));
  const Tensor a = csr(values, tensor({1, 0, 1}), tensor({0, 1, 1, 3}), {3, 2});
  const Tensor seed = tensor({{1.0, 2.0}, {3.0, 4.0}, {5.0, 6.0}});
  for (const Tensor& left : {a, to_storage(a, Storage::dense)}) {
    const Tensors grads = gradients(matmul(left, b), {values, b}, {.seed = seed});
    EXPECT_TRUE(Is(grads[0], {2100, 65, 6500}));
    EXPECT_TRUE(Is(grads[1], {{15, 18}, {27, 34}}));
  }
  const Tensor x = watch(tensor({{0.0, 0.0}, {0.0, 3.0}}));
  EXPECT_TRUE(Is(gradient(sum(square(to_storage(x, Storage::csr))), x), {{0, 0}, {0, 6}}));
}

TEST(Sparse, NoGradHoldsWithOrWithoutSpareCapacity) {
  for (const int64_t count : {15, 16}) {
    const Tensor values = watch(ones({count}));
    Tensor a;
    {
      const NoGrad no_grad;
      a = Diagonal(values, count);
    }
    const Tensor y = sum(matmul(a, ones({count}))) + sum(values);
    EXPECT_EQ(sum(gradient(y, values)).item(), count);
  }
}

TEST(Sparse, IsNoTargetOfAGradient) {
  const Tensor x = watch(tensor({{1.0, 0.0}, {0.0, 2.0}})), a = to_storage(x, Storage::csr);
  const Tensor y = sum(matmul(a, tensor({10.0, 100.0}))) + sum(a);
  EXPECT_ERROR_HERE(gradient(y, a), GradientError, "target 0", "sparse", "values");
  EXPECT_TRUE(Is(gradient(y, x), {{11, 0}, {0, 101}}));
}

TEST(Sparse, AHugeMatrixIsNeverMadeDense) {
  constexpr int64_t kSide = 100'000;  // 40 GB if it were.
  for (const bool eager : {false, true}) {
    const ScopedConfig config({.eager = eager});
    reset_peak_memory();
    const int64_t before = memory().bytes;
    Tensor a;
    {
      const Step step;
      a = Diagonal(tensor({2.0, 3.0}), kSide);
    }
    EXPECT_EQ(sum(matmul(a, ones({kSide}))).item(), 5);
    eval(a);
    EXPECT_TRUE(a.is_evaluated());
    EXPECT_LT(memory().peak_bytes - before, 100 * kSide);
  }
}

TEST(Sparse, AnOpOnTheDenseValueDoesNotKeepIt) {
  const Tensor a = Diagonal(tensor({2.0, 3.0}), 1000);
  eval(a);
  const int64_t before = memory().bytes;
  EXPECT_EQ(sum(a).item(), 5);
  EXPECT_EQ(memory().bytes, before);
}

TEST(Sparse, NearbyCountsShareAPlan) {
  const Tensor b = Stored({200, 3});
  const auto plans_for = [&](int64_t count) {
    const Tensor a = Diagonal(ones({count}), 200);
    eval(a);
    const Tensor product = matmul(a, b);
    const int64_t plans = StatsOf([&] { eval(product); }).plans_built;
    const Array rows = Read(b);
    EXPECT_TRUE(Matches(product, Generate(rows.shape, [&](const Dims& i) {
                          return i[0] < count ? rows.at(i) : 0;
                        })));
    return plans;
  };
  EXPECT_EQ(plans_for(130), 1);
  for (const int64_t count : {129, 131, 145, 160}) EXPECT_EQ(plans_for(count), 0) << count;
  EXPECT_EQ(plans_for(161), 1);
}

TEST(Sparse, BadInput) {
  const Tensor values = tensor({1.0, 2.0}), columns = tensor({0, 1}), offsets = tensor({0, 1, 2});
  EXPECT_ERROR_HERE(csr(values, columns, offsets, {2}), ShapeError, "csr", "two axes", "(2,)");
  EXPECT_ERROR_HERE(csr(values, columns, offsets, {3, 2}), ShapeError, "offsets", "(4,)", "(3,)");
  EXPECT_ERROR_HERE(csr(values, values, offsets, {2, 2}), ShapeError, "columns", "f32");
  EXPECT_ERROR_HERE(csr(tensor(1.0), columns, offsets, {2, 2}), ShapeError, "values", "()");
  EXPECT_ERROR_HERE(row_sparse(ones({2, 3}), columns, {5, 4}), ShapeError, "(2, 3)", "(5, 4)");
  EXPECT_ERROR_HERE(to_storage(tensor(1.0), Storage::row_sparse), ShapeError, "()");
  EXPECT_ERROR_HERE(parts(values), ShapeError, "parts", "dense");

  EXPECT_ERROR_HERE(eval(csr(values, columns + 6, offsets, {2, 7})), ValueError, "column 7");
  EXPECT_ERROR_HERE(Read(row_sparse(values, columns - 1, {2})), ValueError, "row -1");
  EXPECT_ERROR_HERE(eval(row_sparse(values, columns, {0})), ValueError, "row 0");
  for (const Tensor& bad :
       {tensor({1, 1, 2}), tensor({0, 3, 2}), tensor({0, 1, 1}), tensor({0, -1, 2})}) {
    EXPECT_ERROR_HERE(eval(matmul(csr(values, columns, bad, {2, 2}), values)), ValueError,
                      "offsets");
  }
  EXPECT_ERROR_HERE(eval(csr(values, columns, tensor({0}), {0, 2})), ValueError, "offsets");
}

TEST(Sparse, ColumnsMustBeInOrderWithinARow) {
  const Tensor values = ones({3}), columns = tensor({2, 0, 1});
  EXPECT_TRUE(Is(csr(values, columns, tensor({0, 1, 3}), {2, 3}), {{0, 0, 1}, {1, 1, 0}}));
  EXPECT_ERROR_HERE(eval(csr(values, columns, tensor({0, 2, 3}), {2, 3})), ValueError, "order");
}

TEST(Sparse, ScalingAndSumsStaySparse) {
  const Tensor x = watch(tensor({{0.0, 1.0, 0.0}, {0.0, 0.0, 0.0}, {2.0, 0.0, 3.0}}));
  const Tensor y = tensor({{4, 5, 0}, {0, 0, 0}, {0, 0, 0}}), scale = watch(tensor(2.0));
  for (const Storage storage : {Storage::csr, Storage::row_sparse}) {
    const Tensor a = to_storage(x, storage), b = to_storage(y, storage);
    const Tensor result = -(scale * a - b / 2) * 3 + a.to(f64);
    EXPECT_EQ(result.storage(), storage);
    EXPECT_TRUE(Matches(result, f64, Read(-(scale * x - y / 2) * 3 + x)));
    EXPECT_TRUE(Is(gradient(result, scale), -18));
    EXPECT_EQ(parts(result)[1].size(), storage == Storage::csr ? 4 : 2);
    EXPECT_EQ(explain({a + b}).find("# dense"), std::string::npos);

    Tensor total = a;
    for (int i = 0; i < 6; ++i) total = total + total;
    EXPECT_TRUE(Matches(total, Read(x * 64)));
    for (const Tensor& dense : {a + 1, a * x, a * kInf, a / 0, a + y, 1 / a})
      EXPECT_EQ(dense.storage(), Storage::dense);
    EXPECT_NE(explain({exp(a)}).find("# dense: exp"), std::string::npos);
  }
  const Tensors sum = parts(to_storage(x, Storage::csr) + to_storage(y, Storage::csr));
  EXPECT_TRUE(Is(sum[0], {4, 6, 2, 3}));
  EXPECT_TRUE(Is(sum[1], {0, 1, 0, 2}));
  EXPECT_TRUE(Is(sum[2], {0, 2, 2, 4}));
}

TEST(Sparse, AProductOfAnyWidthHasTheDenseOnesDerivatives) {
  const Tensor mask = Stored({5, 300}, 2) > tensor({{-2.0}, {2.0}, {0.0}, {0.9}, {2.0}});
  const Tensors pattern = parts(to_storage(mask, Storage::csr));
  const Tensor values = Stored({pattern[0].size()}).to(f64);
  for (const int64_t width : {1, 7, 32, 75}) {
    const Tensor b = Stored({300, width}, 3).to(f64);
    const auto all = [&](Storage storage) {
      const MultiFunction f = [&](const Tensors& x) {
        const Tensor a = csr(x[0], pattern[1], pattern[2], {5, 300});
        return Tensors{sin(matmul(to_storage(a, storage), x[1]))};
      };
      const MultiFunction slopes = [&](const Tensors& x) {
        return vjp(f, x, {tensor(1.0)}).second;
      };
      Tensors results = jvp(slopes, {values, b}, {values, b}).second;
      results.push_back(
          vmap([&](const Tensor& x) { return slopes({values, x})[1]; })(stack({b, -b})));
      return results;
    };
    const Tensors sparse = all(Storage::csr), dense = all(Storage::dense);
    for (size_t i = 0; i < dense.size(); ++i)
      EXPECT_TRUE(Matches(sparse[i], Read(dense[i]), {1e-9, 1e-9})) << width << " " << i;
  }
}

TEST(Sparse, BadOffsetsLeadNoKernelOutOfBounds) {
  for (const Tensor& offsets :
       {tensor({0, -2'000'000'000, -1'000'000'000, 2}), tensor({0, 0, 0, 9})}) {
    const Tensor a = csr(ones({2}), tensor({0, 1}), offsets, {3, 2});
    EXPECT_ERROR(eval({matmul(a, ones({2})), exp(a)}), ValueError, "offsets");
  }
}

TEST(Sparse, ARunningSumTakesMemoryForItsEntries) {
  const auto entry = [] { return Diagonal(tensor({2.0, 3.0}), 100'000); };
  Tensor total = entry();
  for (int i = 0; i < 12; ++i) total = total * 0.5 + total * 0.5;
  int64_t plans = 0;
  for (int i = 0; i < 8; ++i) {
    total = total + entry();
    plans = StatsOf([&] { eval(total); }).plans_built;
  }
  EXPECT_EQ(plans, 0);
  EXPECT_TRUE(Is(parts(total)[0], {18, 27}));
  EXPECT_TRUE(Is(row_sparse(tensor({0.6, 0.6}), tensor({0, 0}), {1}).to(i32), {1}));
}

}  // namespace
}  // namespace lull::test

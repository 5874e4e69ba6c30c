// Shapes that reach each way in which a GPU's threads share out a kernel.
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

constexpr DType kWidths[] = {u8, bf16, f32, f64};

// Small integers, whose sums are exact in any order.
Tensor Counts(const Dims& shape, DType dtype = f32, uint64_t seed = 1) {
  Tensor x = ToTensor(Sample(shape, i32, 0, 8, seed), dtype);
  eval(x);
  return x;
}

TEST(Maps, VectorWidthsAndTails) {
  for (const DType dtype : {u8, i32, i64, f16, bf16, f32, f64}) {
    for (const int64_t count : {1, 255, 257, 4096, 4100, 4101, 8200}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        const Tensor x = Data({count}, dtype), y = Data({count}, dtype, 2);
        return Tensors{x * y + x, x < y};
      })) << Describe(dtype, count);
    }
  }
}

TEST(Maps, SlicesAtEveryAlignmentShareAPlan) {
  for (const DType dtype : kWidths) {
    EXPECT_TRUE(AgreesWithCpu([&] {
      const Tensor line = Data({4200}, dtype), rows = Data({66, 72}, dtype),
                   odd = Data({66, 67}, dtype);
      Tensors results;
      const auto add = [&](const Tensor& x) { eval(results.emplace_back(x)); };
      for (const int start : {0, 8, 1, 2, 4, 3}) {
        const Slice part(start, start + 64);
        add(line[Slice(start, start + 4096)] * 2);
        add(updated(line, {Slice(start, start + 4096)}, line[Slice(0, 4096)]));
        add(rows[{Slice(), part}] * 2);
        if (start < 3) add(rows[part] * 2), add(odd[{part, part}] * 2);
      }
      return results;
    })) << dtype;
  }
}

TEST(Maps, WideLoadsBesideStridedAndBroadcastOnes) {
  for (const DType dtype : kWidths) {
    EXPECT_TRUE(AgreesWithCpu([&] {
      const Tensor x = Data({72, 72}, dtype);
      return Tensors{x + transpose(x) * flip(x) + x[3] + x[{Slice(), Slice(5, 6)}], x.to(f32),
                     split(x, 3, 1)[1] + x[{Slice(), Slice({}, {}, 3)}]};
    })) << dtype;
  }
}

void ExpectReductions(const Dims& shape, const Axes& axes, DType dtype = f32) {
  EXPECT_TRUE(AgreesWithCpu([&] {
    // One extreme, so that any part that is left out shows.
    const Tensor x = Counts(shape, dtype), noise = Data(shape, dtype, 2);
    return Tensors{sum(x, axes), max(noise, axes), min(noise, axes)};
  })) << Describe(ToString(shape), dtype);
}

TEST(Reductions, AlongRowsWithTeamsOfEverySize) {
  for (const int64_t length : {2, 3, 8, 17, 33, 130, 260, 515, 1024, 1027, 4104}) {
    ExpectReductions({length < 100 ? 301 : 5, length}, 1);
  }
}

TEST(Reductions, DownColumns) {
  for (const Dims& shape : {Dims{3, 1000}, {70, 2}, {70, 5}, {33, 33}, {130, 64}, {600, 36}}) {
    ExpectReductions(shape, 0);
  }
}

TEST(Reductions, SplitAmongBlocks) {
  ExpectReductions({40'001}, {});
  ExpectReductions({140'000}, {});
  ExpectReductions({3, 33'000}, 1);
  ExpectReductions({9'001, 3}, 0);
  ExpectReductions({2'100, 40}, 0);
}

TEST(Reductions, OverInnerAndOuterAxes) {
  ExpectReductions({7, 50, 12}, 1);
  ExpectReductions({30, 5, 36}, {0, 2});
  ExpectReductions({6, 5, 14, 12}, {1, 3});
}

TEST(Reductions, InOtherTypes) {
  for (const DType dtype : {u8, i64, bf16, f64}) {
    ExpectReductions({9, 520}, 1, dtype);
    ExpectReductions({520, 16}, 0, dtype);
  }
}

TEST(Reductions, OverDifferentAxesOfOneLoop) {
  EXPECT_TRUE(AgreesWithCpu([] {
    const Tensor x = Counts({70, 132}) * 2;
    return Tensors{sum(x, 0), max(x, 1), sum(x), x};
  }));
}

TEST(Reductions, ANanWinsFromAnyPart) {
  const Defaults on(Gpu());
  const Tensor x = Counts({40'000});
  for (const int at : {0, 31, 32, 1023, 20'001, 39'999}) {
    const Tensor spoiled = updated(x, {at}, kNan);
    EXPECT_TRUE(Is(stack({max(spoiled), min(spoiled)}), {kNan, kNan})) << at;
    EXPECT_EQ(argmax(spoiled).item<int>(), at);
  }
}

// The last no longer fit in shared memory.
TEST(ChainedRows, OfEveryLength) {
  for (const Dims& shape :
       {Dims{300, 3}, {37, 10}, {19, 64}, {9, 515}, {5, 1024}, {3, 8192}, {2, 20'000}}) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          return WithGradients(
              [](const Tensors& x) { return softmax(x[0]) + layer_norm(x[0], x[1], x[2]); },
              {Data(shape), Data({shape[1]}, f32, 2), Data({shape[1]}, f32, 3)});
        },
        {1e-4, 1e-4}))
        << ToString(shape);
  }
}

TEST(ChainedRows, InSixteenBits) {
  EXPECT_TRUE(AgreesWithCpu([] { return Tensors{log_softmax(Data({6, 5, 256}, bf16))}; },
                            Roundings(1, bf16)));
}

TEST(Scans, ShortChunkedAndChunkedTwice) {
  for (const Dims& shape : {Dims{2, 255, 3}, {2, 256, 1}, {3, 1001, 2}, {1, 70'001, 1}}) {
    EXPECT_TRUE(AgreesWithCpu([&] {
      const Tensor x = watch(Counts(shape)), total = cumsum(x, 1);
      return Tensors{total, gradient(total, x, {.seed = Counts(shape, f32, 2)}),
                     cumsum(Counts(shape, i32), 1)};
    })) << ToString(shape);
  }
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        return WithGradients([](const Tensors& x) { return cumprod(x[0], 1); },
                             {1 + Data({2, 700}) / 100});
      },
      {1e-4, 1e-4}));
}

TEST(Sorts, AreStableOverManyRuns) {
  for (const Dims& shape : {Dims{2, 128, 1}, {2, 129, 3}, {1, 1024, 1}, {2, 2500, 1}}) {
    for (const DType dtype : {i32, f32}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        Tensor x = Counts(shape, dtype) - 3;
        if (IsFloat(dtype)) x = where(x == 2, kNan, where(x == 1, -0.0, x));
        return Tensors{argsort(x, 1), topk(x, 100, 1).indices, topk(x, 3, 1).indices,
                       topk(x, 60, 1).indices};
      })) << Describe(ToString(shape), dtype);
    }
  }
}

TEST(Maps, TransposedOperandsInPatches) {
  for (const DType dtype : kWidths) {
    for (const Dims& shape : {Dims{1, 96, 64}, {3, 48, 32}, {2, 32, 40}, {1, 33, 64}}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        const Tensor x = swapaxes(Counts(shape, dtype), 1, 2),
                     y = Counts({shape[0], shape[2], shape[1]}, dtype, 2);
        return Tensors{x + y, roll(y, 3, 2) - x};
      })) << Describe(ToString(shape), dtype);
    }
  }
}

// The cache spans three tiles, of which a row's start and the window hide whole ones.
TEST(CachedAttention, JoinsItsTilesUnderEachMask) {
  for (const DType dtype : {bf16, f32, f64}) {
    for (const int64_t value_width : {5, 260}) {
      EXPECT_TRUE(AgreesWithCpu(
          [&] {
            KeyValueCache cache;
            const auto append = [&](int64_t count) {
              return cache.append(Data({2, 1, count, 6}, dtype),
                                  Data({2, 1, count, value_width}, dtype, 2));
            };
            eval(append(520).keys);
            const auto [keys, values] = append(2);
            const Tensor q = Data({2, 2, 2, 6}, dtype, 3), starts = tensor({300, 522});
            return Tensors{attention(q, keys, values),
                           attention(q, keys, values, {.causal = true, .starts = starts}),
                           attention(q, keys, values, {.causal = true, .window = 20})};
          },
          {dtype == bf16 ? 2e-2 : 1e-5, dtype == bf16 ? 1e-2 : 1e-5}))
          << Describe(dtype, value_width);
    }
  }
}

TEST(Updates, OfManyVariablesShareLaunches) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Variables variables;
        Tensors gradients;
        for (int64_t i = 0; i < 300; ++i) {
          const int64_t size = i % 50 == 0 ? 4096 + 4 * i : 1 + 3 * i;
          variables.emplace_back(Data({size}, f32, i));
          gradients.push_back(Data({size}, f32, 1000 + i));
        }
        optim::Adam adam(variables, {.learning_rate = 0.1});
        for (int step = 0; step < 4; ++step) adam.apply(gradients);
        return Tensors(variables.begin(), variables.end());
      },
      {1e-5, 1e-6}));
}

TEST(Scatters, AddInOrderAndTheLastWins) {
  for (const int64_t count : {32, 33, 700}) {
    for (const int64_t width : {1, 3, 8}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        const Tensor x = Data({11, width}), rows = Counts({count}, i64),
                     values = Data({count, width});
        return Tensors{scatter_add(x, rows, values), updated(x, {rows}, values), take(x, rows)};
      })) << Describe(count, width);
    }
  }
}

TEST(Joins, OfManyPartsInEveryWordSize) {
  for (const DType dtype : {u8, f32}) {
    for (const int64_t width : {1, 2, 4}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        Tensors parts;
        for (int i = 0; i < 35; ++i) parts.push_back(Data({3, width * (1 + i % 2)}, dtype, i));
        return Tensors{concat(parts, 1)};
      })) << Describe(dtype, width);
    }
  }
}

TEST(Draws, AreTheCpus) {
  for (const int64_t count : {1, 2, 7, 129, 3001}) {
    EXPECT_TRUE(AgreesWithCpu([&] {
      return Tensors{random::permutation(count), random::uniform({count}),
                     random::uniform({count}, f64), random::integers(1'000'003, {count}),
                     random::bernoulli(0.3, {count})};
    })) << count;
    EXPECT_TRUE(AgreesWithCpu(
        [&] { return Tensors{random::normal({count}), random::normal({count}, f64)}; },
        {1e-5, 1e-5}))
        << count;
  }
}

TEST(Checks, ReportTheFirstBadIndexOfAnyBlock) {
  const Defaults on(Gpu());
  const Tensor x = Data({8}), rows = Counts({2000}, i64);
  EXPECT_ERROR(take(x, updated(updated(rows, {1900}, 99), {700}, 55)).to_vector(), ValueError,
               "55");
  EXPECT_EQ(take(x, rows).to_vector().size(), 2000);
}

TEST(Loops, RowsOfAnOddLengthAtEveryAlignment) {
  for (const DType dtype : {bf16, f32}) {
    for (const int64_t length : {513, 1022, 4099}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        const Tensor x = Data({9, length}, dtype), bias = Data({length}, dtype, 2);
        const Tensor wider = Data({9, length + 7}, dtype, 3)[{Slice{}, Slice{0, length}}];
        return Tensors{x + bias,       x * wider,
                       max(x, -1),     argmax(x + bias, -1),
                       flatten(x) * 2, pad(x, {{0, 0}, {1, 1}}) * 2};
      })) << Describe(dtype, length);
    }
  }
}

TEST(Loops, ASoftmaxOfLongRowsAndANormOfOneRowAreOneKernelEach) {
  const std::array<std::function<Tensor(const Tensor&)>, 2> functions = {
      [](const Tensor& x) { return softmax(x); },
      [](const Tensor& x) { return layer_norm(x, x[0], x[0]); }};
  for (const auto& function : functions) {
    for (const Dims& shape : {Dims{3, 50257}, {1, 50257}, {1, 768}}) {
      EXPECT_TRUE(AgreesWithCpu([&] { return Tensors{function(Data(shape))}; }, {1e-5, 1e-4}));
      const Defaults on(Gpu());
      const Tensor y = function(Data(shape));
      EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 1) << Describe(shape[0], shape[1]);
    }
  }
}

TEST(Loops, ReadAnyPartOfALoneRowsResult) {
  const std::array<std::function<Tensor(const Tensor&)>, 5> parts = {
      [](const Tensor& y) { return y[{Slice{5, 15}}] * 2; },
      [](const Tensor& y) { return y[3] + 1; }, [](const Tensor& y) { return roll(y, 7, 0) * 2; },
      [](const Tensor& y) { return flip(y, 0) * 2; },
      [](const Tensor& y) { return y[{Slice{0, 64, 2}}] - y[{Slice{1, 64, 2}}]; }};
  for (const auto& part : parts) {
    for (const int64_t length : {64, 5000})
      EXPECT_TRUE(
          AgreesWithCpu([&] { return Tensors{part(softmax(Data({length})))}; }, {1e-6, 1e-4}));
  }
}

TEST(Loops, TakeALargeDrawInTheirRegisters) {
  for (const int64_t count : {65536, 65537}) {
    EXPECT_TRUE(AgreesWithCpu([&] {
      random::seed(3);
      return Tensors{dropout(Data({count}), 0.25), random::uniform({count}) + 1};
    }));
  }
}

TEST(Loops, SumEachExamplesRowsFirst) {
  EXPECT_TRUE(AgreesWithCpu([] { return Tensors{sum(Data({16, 70, 1024}, bf16).to(f32), {0, 1})}; },
                            {1e-3, 1e-5}));
}

}  // namespace
}  // namespace lull::test

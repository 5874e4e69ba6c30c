// Peak memory of programs whose live data is far smaller than the sum of their temporaries.
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

int64_t PeakAdded(const std::function<void()>& body) {
  const int64_t before = memory().bytes;
  reset_peak_memory();
  body();
  return memory().peak_bytes - before;
}

TEST(PeakMemory, GradientsOfManySlicesAndLookupsShareOneSum) {
  const Tensor x = watch(Stored({128, 8192}));  // 4 MB.
  Tensor y = zeros({});
  for (int t = 0; t < 128; ++t) y += sum(t % 2 == 0 ? x[t] : x[tensor({t})]) * t;
  Tensor grad;
  EXPECT_LT(PeakAdded([&] { grad = gradient(y, x); }), 16 * kMegabyte);
  EXPECT_TRUE(Matches(grad, Broadcast(Iota({128, 1}), {128, 8192}), kExact));
}

TEST(PeakMemory, ALongSumOfMatmulsKeepsOnlyAFew) {
  const Tensor w = watch(Stored({1024, 1024})), rows = ones({100, 1, 1024});
  Tensor y = zeros({});
  for (int t = 0; t < 100; ++t) y += sum(matmul(rows[t], w)) * t;
  Tensor grad;
  EXPECT_LT(PeakAdded([&] { grad = gradient(y, w); }), 64 * kMegabyte);  // Of 400.
  EXPECT_TRUE(all_of(grad == 4950));
}

TEST(PeakMemory, GrowingTemporariesReuseMemory) {
  const Tensor row = Stored({1, 4096});
  Tensor rows = row;
  for (int i = 1; i < 500; ++i) rows = concat({rows, row});
  EXPECT_LT(PeakAdded([&] { eval(rows); }), 64 * kMegabyte);  // Of 2,000.
  EXPECT_EQ(rows.shape(), Shape({500, 4096}));
  EXPECT_TRUE(all_of(rows == row));
}

TEST(PeakMemory, TheGradientOfLongRowsOfLogitsTakesTheirPlace) {
  constexpr int64_t kRows = 256, kClasses = 16384;  // 16 MB.
  const Array x = Uniform({kRows, 1}, -1, 1, 1), w = Uniform({kClasses, 1}, -1, 1, 2);
  const Variable input(ToTensor(x));
  const Tensor weight = ToTensor(w), labels = arange(kRows);
  eval({input, weight, labels});
  const Tensor loss = cross_entropy(linear(input, weight), labels, {.reduction = Reduction::sum});
  EXPECT_LT(PeakAdded([&] { backward(loss); }), 24 * kMegabyte);  // Of 36.
  const Array expected = Generate(x.shape, [&](const Dims& i) {
    const Array weights = Map(w, [&](double each) { return std::exp(each * x.at(i)); });
    return Dot(weights.data, w.data) / Sum(weights.data) - w.data[i[0]];
  });
  EXPECT_TRUE(Matches(input.grad(), expected, {1e-4, 1e-5}));
}

TEST(PeakMemory, ALoopOverwritesATemporaryOnlyAfterItsOtherReaders) {
  const Array x = Uniform({600, 600}, -1, 1, 1);
  const Tensor same = cumsum(ToTensor(x), 0);
  eval(same);
  const auto mixed = [](const Tensor& y) {
    return cumsum(y + flip(y, 0), 1) + cumsum(y * 2, 1) + cumsum(y - max(y, 1, true), 1);
  };
  const Tensor from_temporary = mixed(cumsum(ToTensor(x), 0));
  eval(from_temporary);
  EXPECT_TRUE(all_of(from_temporary == mixed(same)));
}

TEST(Pool, DropsASizeThatHasGoneOutOfUseButNotOneThatRecurs) {
  const auto use = [](int64_t megabytes, int times) {
    for (int i = 0; i < times; ++i) eval(random::uniform({megabytes * kMegabyte / 4}));
  };
  clear_caches();
  use(8, 1);
  use(2, 30);
  use(1, 1);
  EXPECT_LT(memory().pooled_bytes, 8 * kMegabyte);
  use(8, 1);
  use(2, 30);
  use(3, 1);
  EXPECT_GT(memory().pooled_bytes, 8 * kMegabyte);
}

TEST(Pool, GivesUpALargeBufferForASimilarOneUnlessTheyTakeTurns) {
  const auto use = [](int64_t megabytes) { eval(random::uniform({megabytes * kMegabyte / 4})); };
  clear_caches();
  use(80);
  use(96);
  EXPECT_LT(memory().pooled_bytes, 120 * kMegabyte);
  const Tensor ballast =
      random::uniform({100 * kMegabyte / 4});  // The pool may keep this much more.
  eval(ballast);
  for (const int64_t megabytes : {80, 96, 80, 96}) use(megabytes);
  EXPECT_EQ(StatsOf([&] { use(80), use(96); }).system_allocations, 0);
}

TEST(PeakMemory, AVariableIsUpdatedInPlaceUnlessItsOldValueIsHeld) {
  Variable table(zeros({1024, 1024}));
  eval(table);
  const auto update = [&] {
    table.scatter_add(tensor({3, 3}), ones({1024}));
    eval(table);
    table += 1;
    eval(table);
  };
  EXPECT_LT(PeakAdded(update), kMegabyte);
  const Tensor old = table;
  update();
  EXPECT_TRUE(Is(old[{Slice{2, 4}, 0}], {1, 3}));
  EXPECT_TRUE(Is(table[{Slice{2, 4}, 0}], {2, 6}));
}

TEST(PeakMemory, SmallViewsDoNotPinLargeInputsForEver) {
  const ScopedConfig limited({.memory_limit = memory().bytes + 64 * kMegabyte});
  Tensors kept;
  for (int i = 0; i < 200; ++i) {
    kept.push_back(from_data(std::vector<int32_t>(kMegabyte / 4, i), {1024, 256})[0]);
    ASSERT_EQ(sum(kept.back()).item(), 256 * i);
  }
  EXPECT_TRUE(all_of(kept[7] == 7));
}

TEST(PeakMemory, ScattersWorkInPlaceThoughTheSameFlushUsesThem) {
  Variable table(ones({1024, 1024}), false);
  const Tensor row = tensor({3});
  eval(table);
  Tensors seen;
  EXPECT_LT(PeakAdded([&] {
              for (int i = 0; i < 3; ++i) {
                seen.push_back(sum(table[row]));
                table.scatter_add(row, table[row]);
              }
              seen.push_back(sum(table));
              eval(seen);
            }),
            kMegabyte);
  EXPECT_TRUE(Is(stack(seen), {1024, 2048, 4096, 1024 * 1031}, kExact));

  // A check that depends on the write could still fail, and must then find the old value intact.
  table.scatter_add(row, ones({1024}));
  EXPECT_ERROR(eval(take(ones({2}), table[row].to(i32))), ValueError, "take", "9");
  EXPECT_TRUE(Is(table[{3, 0}], 9));
}

TEST(PeakMemory, LookupsInAViewDoNotCopyIt) {
  const Tensor x = reshape(arange(1 << 20, f32), {256, 64, 64}), at = tensor({1, 2});
  eval(x);
  EXPECT_LT(PeakAdded([&] {
              EXPECT_TRUE(Is(x[{at, 0, Slice{5, 7}}], {{4101, 4102}, {8197, 8198}}));
              EXPECT_TRUE(Is(x[{at, Slice{{}, {}, -40}, at}], {{8129, 5569}, {12226, 9666}}));
              EXPECT_TRUE(Is(take(transpose(x), at, 2)[{1, 1}], {4161, 8257}));
            }),
            kMegabyte);
  const Tensor small = watch(ones({2, 2, 3}));
  const Tensor picked = small[{tensor({1, 1}), Slice{}, tensor({2, 2})}];
  EXPECT_TRUE(Is(gradient(sum(picked), small), {{{0, 0, 0}, {0, 0, 0}}, {{0, 0, 2}, {0, 0, 2}}}));
}

}  // namespace
}  // namespace lull::test

// Random draws: fixed values, generators and distributions.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numbers>
#include <set>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

constexpr int64_t kMany = 200'003;

const std::function<Tensor()> kDraws[] = {[] { return random::uniform({kMany}); },
                                          [] { return random::uniform({67}, f64); },
                                          [] { return random::normal({kMany}); },
                                          [] { return random::normal({7, 9}, bf16); },
                                          [] { return random::integers(1000, {kMany}); },
                                          [] { return random::bernoulli(0.5, {kMany}); },
                                          [] { return random::permutation(5000); },
                                          [] { return random::categorical(zeros({100, 50})); }};

TEST(Random, OneCallIsOneValueAndTwoCallsDiffer) {
  for (const auto& draw : kDraws) {
    random::seed(5);
    const Tensor first = draw(), second = draw();
    const Array later = Read(second), earlier = Read(first);
    EXPECT_NE(earlier.data, later.data);
    random::seed(5);
    draw();  // Dropped, but it has reserved its counters.
    EXPECT_TRUE(Identical(draw(), later));
    random::seed(5 + (uint64_t{1} << 32));
    EXPECT_NE(Read(draw()).data, earlier.data);
  }
}

TEST(Random, SameUnderAnySettingsAndFusion) {
  for (const auto& draw : kDraws) {
    random::seed(7);
    const Array expected = Read(draw());
    for (const Config& settings :
         {Config{.threads = 1}, Config{.threads = 2}, Config{.fuse = false}, Config{.jit = false},
          Config{.eager = true}}) {
      ScopedConfig scoped(settings);
      random::seed(7);
      EXPECT_TRUE(Identical(draw() * 1, expected));
      random::seed(7);
      EXPECT_TRUE(Identical(flip(draw(), 0)[Slice{1, {}, 2}] * 1,
                            Take(expected, Range(expected.shape[0] - 2, -1, -2), 0)));
    }
  }
}

TEST(Random, ALargeDrawJoinsItsLoopAndKeepsItsValues) {
  constexpr int64_t kCount = 1'000'003;
  using Draw = Tensor (*)(const Shape&, Options, Location);
  for (const Draw draw : {Draw{random::uniform}, Draw{random::normal}}) {
    const auto make = [&] {
      random::seed(7);
      return draw({kCount}, f32, Location::current());
    };
    const Array expected = RoundTo(Map(Read(make()), [](double x) { return 4 * x; }), bf16);
    const Tensor y = (make() * 4).to(bf16);
    reset_peak_memory();
    const int64_t before = memory().bytes;
    eval(y);
    EXPECT_TRUE(Matches(y, expected, kExact));
    if (y.device() == Device::cpu()) {
      EXPECT_LT(memory().peak_bytes - before, 3 * kCount);
    }
  }
}

TEST(Random, NoiseIsAddedToAVariableInPlace) {
  Variable w(Stored({1 << 18}));
  const void* const before = as_span<float>(w.value()).data();
  w += 0.1 * random::normal(w.shape());
  if (w.value().device() == Device::cpu()) {
    EXPECT_EQ(as_span<float>(w.value()).data(), before);
  }
}

TEST(Random, BroadcastRepeatsOneDraw) {
  const Values rows = Read(random::normal({19}) + zeros({2, 19})).data;
  EXPECT_TRUE(std::equal(rows.begin(), rows.begin() + 19, rows.begin() + 19));
}

TEST(Random, StateRestores) {
  random::seed(UINT64_MAX - 3);
  random::normal({5});
  const Tensor saved = random::state();
  const Array next = Read(random::uniform({8}));
  EXPECT_EQ(saved.shape(), Shape({2}));
  EXPECT_EQ(saved.dtype(), i64);
  random::seed(1);
  random::restore(saved);
  EXPECT_TRUE(Identical(random::uniform({8}), next));
}

TEST(Random, GeneratorsAreSeparateStreams) {
  random::seed(3);
  const Array first = Read(random::uniform({8})), second = Read(random::uniform({8}));
  random::seed(3);
  random::Generator generator(3), same = generator, other(4);
  {
    random::Using outer(generator);
    {
      random::Using inner(other);
      EXPECT_NE(Read(random::uniform({8})).data, first.data);
      random::seed(3);
      EXPECT_TRUE(Identical(random::uniform({8}), first));
    }
    EXPECT_TRUE(Identical(random::uniform({8}), first));
  }
  EXPECT_TRUE(Identical(random::uniform({8}), first));
  random::Using again(same);
  EXPECT_TRUE(Identical(random::uniform({8}), second));
}

class Distribution : public testing::Test {
 protected:
  Distribution() { random::seed(11); }

  // Within five standard errors.
  static void ExpectShare(const Values& draws, const std::function<bool(double)>& event, double p) {
    const auto count = static_cast<double>(draws.size());
    EXPECT_NEAR(static_cast<double>(std::ranges::count_if(draws, event)) / count, p,
                5 * std::sqrt(p * (1 - p) / count));
  }
};

TEST_F(Distribution, Uniform) {
  for (DType dtype : kFloatTypes) {
    SCOPED_TRACE(dtype);
    const Tensor x = random::uniform({kMany}, dtype);
    const Values draws = Read(x).data;
    EXPECT_EQ(x.dtype(), dtype);
    ExpectShare(draws, [](double e) { return e >= 0 && e < 1; }, 1);
    for (double edge : {0.125, 0.5, 0.875}) {
      ExpectShare(draws, [&](double e) { return e < edge; }, edge);
    }
  }
  const Values fine = Read(random::uniform({100}, f64)).data;
  EXPECT_GT(std::ranges::count_if(fine, [](double e) { return std::fmod(e, 0x1p-32) != 0; }), 90);
}

TEST_F(Distribution, Normal) {
  for (DType dtype : {f32, f64}) {
    const Values draws = Read(random::normal({kMany}, dtype)).data;
    EXPECT_NEAR(Sum(draws) / kMany, 0, 5 / std::sqrt(kMany));
    EXPECT_NEAR(Dot(draws, draws) / kMany, 1, 5 * std::sqrt(2.0 / kMany));
    for (double edge : {-3.0, -1.0, 0.3, 2.0}) {
      const double below = std::erfc(-edge / std::numbers::sqrt2) / 2;
      ExpectShare(draws, [&](double e) { return e < edge; }, below);
    }
  }
}

TEST_F(Distribution, NeighboursAndSuccessiveCallsAreUncorrelated) {
  const Values a = Read(random::normal({kMany})).data, b = Read(random::normal({kMany})).data;
  Values shifted = a;
  for (int lag = 1; lag <= 16; ++lag) {
    std::ranges::rotate(shifted, shifted.begin() + 1);
    EXPECT_NEAR(Dot(a, shifted) / kMany, 0, 5 / std::sqrt(kMany)) << lag;
    EXPECT_NEAR(Dot(b, shifted) / kMany, 0, 5 / std::sqrt(kMany)) << lag;
  }
  // Calls whose sizes are no multiple of Philox's block must not share one.
  std::set<double> seen;
  for (int i = 0; i < 100; ++i) {
    for (double e : Read(random::uniform({3}, f64)).data) EXPECT_TRUE(seen.insert(e).second);
  }
}

TEST_F(Distribution, Integers) {
  for (DType dtype : kIntegerTypes) {
    const Tensor x = random::integers(7, {kMany}, dtype);
    const Values draws = Read(x).data;
    EXPECT_EQ(x.dtype(), dtype);
    ExpectShare(draws, [](double e) { return e >= 0 && e < 7; }, 1);
    for (int value : {0, 3, 6}) ExpectShare(draws, [&](double e) { return e == value; }, 1.0 / 7);
  }
  // A remainder of 32 or 64 random bits would favour the low third of these.
  for (int64_t third : {int64_t{1} << 30, int64_t{1} << 61}) {
    const Tensor x = random::integers(3 * third, {kMany});
    ExpectShare(Read(x < third).data, std::identity(), 1.0 / 3);
    ExpectShare(Read(x & 1).data, std::identity(), 0.5);
  }
}

TEST_F(Distribution, Bernoulli) {
  for (DType dtype : {f32, bf16, boolean}) {
    for (double p : {0.0, 0.001, 0.3, 1.0}) {
      const Tensor x = random::bernoulli(p, {kMany}, dtype);
      EXPECT_EQ(x.dtype(), dtype);
      ExpectShare(Read(x).data, [](double e) { return e == 1; }, p);
    }
  }
  EXPECT_EQ(random::bernoulli(0.5, {0}).dtype(), f32);
}

TEST_F(Distribution, Permutation) {
  for (int64_t n : Dims{0, 1, 2, 70, kMany}) {
    const Tensor x = random::permutation(n);
    Values sorted = Read(x).data;
    std::ranges::sort(sorted);
    EXPECT_EQ(x.dtype(), i64);
    EXPECT_TRUE(sorted == Iota({n}).data) << n;
  }
  std::map<Values, int> orders;
  for (int i = 0; i < 12'000; ++i) ++orders[Read(random::permutation(4, i32)).data];
  EXPECT_EQ(orders.size(), 24);
  for (const auto& [order, count] : orders) EXPECT_NEAR(count, 500, 5 * std::sqrt(500));
}

TEST_F(Distribution, Categorical) {
  const Values odds = {0.2, 0, 0.1, 0.7};
  const Tensor logits = log(from_data(odds, {4}, f32)) + 300;
  const Tensor x = random::categorical(broadcast_to(logits, {kMany, 4}));
  EXPECT_EQ(x.shape(), Shape({kMany}));
  EXPECT_EQ(x.dtype(), i64);
  for (int i = 0; i < 4; ++i) ExpectShare(Read(x).data, [&](double e) { return e == i; }, odds[i]);
}

}  // namespace
}  // namespace lull::test

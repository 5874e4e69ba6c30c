// A loop whose rows never meet runs as two, one for each half of them.
#include <cmath>
#include <functional>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

constexpr int64_t kRows = 16, kWidth = 128;

bool IsHalved(const Tensor& y) {
  return explain({y}).find("each half of its rows") != std::string::npos;
}

// With so many iterations, a state ends in each of its two buffers.
class HalvedLoops : public testing::TestWithParam<int64_t> {
 protected:
  using Cell = std::function<Tensor(const Tensor& h, const Tensor& x, const Tensor& w)>;

  // The last state, and the gradients of all the states' sum. The reference calls the cell eagerly.
  void Check(const Cell& cell, bool is_halved) const {
    const int64_t count = GetParam();
    const Tensor start = watch(Stored({kRows, kWidth}, 1)),
                 xs = watch(Stored({count, kRows, kWidth}, 2)),
                 w = watch(Stored({kWidth, kWidth}, 3) / 16);
    const auto [stacks, states] = scan(
        [&](const Tensors& items, const Tensors& now) {
          const Tensor next = cell(now[0], items[0], w);
          return LoopResult{{next}, {next}};
        },
        {xs}, {start});
    EXPECT_EQ(IsHalved(states[0]), is_halved);
    const Tensors got = gradients(sum(square(stacks[0])), {start, xs, w});

    Tensor h = start, total = zeros({});
    for (int64_t t = 0; t < count; ++t) {
      h = cell(h, xs[t], w);
      total = total + sum(square(h));
      eval({h, total});
    }
    const Tensors expected = gradients(total, {start, xs, w});
    EXPECT_TRUE(Matches(states[0], Read(h), {1e-5, 1e-4}));
    for (size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(Matches(got[i], Read(expected[i]), {1e-3, 1e-4})) << i;
  }
};

TEST_P(HalvedLoops, GiveWhatEachStepGivesAlone) {
  Check([](auto& h, auto& x, auto& w) { return tanh(linear(h, w) + x); }, true);
  const Tensor by_row = Stored({kRows, 1}), by_column = Stored({kWidth});
  Check(
      [&](auto& h, auto& x, auto& w) {
        const auto [a, b] = split<2>(matmul(h, w) * by_row + by_column, 1);
        return softmax(concat({b, a}, 1) + x);
      },
      true);
}

TEST_P(HalvedLoops, LeaveRowsThatMeet) {
  Check([](auto& h, auto& x, auto& w) { return tanh(linear(h - mean(h, 0), w) + x); }, false);
  Check([](auto& h, auto& x, auto& w) { return tanh(linear(roll(h, 1, 0), w) + x); }, false);
  Check([](auto& h, auto& x, auto& w) { return tanh(linear(flip(h, 0), w) + x); }, false);
  Check([](auto& h, auto& x, auto& w) { return tanh(matmul(linear(h, x), linear(x, w)) / 16); },
        false);
  Check([](auto& h, auto& x, auto& w) { return tanh(linear(h, w) + x[0] + x); }, false);
  const Tensor numbers = reshape(arange(kRows), {kRows, 1}).to(f32);
  Check([&](auto& h, auto& x, auto& w) { return tanh(linear(h, w) + x * numbers / 16); }, true);
}

INSTANTIATE_TEST_SUITE_P(Iterations, HalvedLoops, testing::Values(5, 6));

TEST(HalvedLoop, HasTheSameBitsOnOneThread) {
  const Tensor w = Stored({kWidth, kWidth}) / 16, start = Stored({kRows, kWidth});
  const auto run = [&](int threads) {
    const ScopedConfig scoped({.threads = threads, .memoize = false});
    const auto body = [&](const Tensor&, const Tensors& now) {
      return LoopResult{{}, {tanh(linear(now[0], w))}};
    };
    return Read(for_loop(9, body, {start}).states[0]);
  };
  EXPECT_TRUE(Identical(ToTensor(run(1)), run(2)));
}

}  // namespace
}  // namespace lull::test

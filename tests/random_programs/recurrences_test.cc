// A random recurrence as a host loop, with its derivatives. Rolling it up must change no result
// beyond rounding.
//
// LULL_TEST_PROGRAMS=N draws that many; LULL_TEST_SEED=N starts from that one.
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/random_programs/shrink.h"
#include "tests/testing/setting.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

constexpr int64_t kRows = 3, kWidth = 4;

class Recurrence {
 public:
  Recurrence(uint64_t seed, int run)
      : draws_(seed), run_(run), trips_(17 + Below(50)), odd_(Below(3) == 0 ? Below(trips_) : -1) {
    const auto data = [&](const Dims& shape) {
      return ToTensor(Sample(shape, f64, -1, 1, draws_()), f64);
    };
    leaves_ = {watch(data({kWidth, kWidth})), watch(data({kWidth, kWidth})), watch(data({kWidth})),
               watch(data({trips_, kRows, kWidth})), watch(data({kRows, kWidth}))};
    for (int t = 0; t < trips_; ++t) own_inputs_.push_back(data({kRows, kWidth}));
    states_ = {leaves_[4], data({kRows, kWidth}),
               Below(2) == 0 ? zeros({kRows, kWidth}, f64) : leaves_[4]};
  }

  Tensor Loss(const std::vector<uint64_t>& statements) {
    const Tensor loss = Iterate(statements, nullptr, 1);
    return loss + sum(states_[0]);
  }

  Tensors Results(const std::vector<uint64_t>& statements) {
    Tensors results;
    const int ending = Below(8), gap = 1 + Below(2) * Below(9);
    Tensor loss = Iterate(statements, ending == 1 ? &results : nullptr, gap);
    for (const Tensor& state : std::exchange(states_, {})) loss = loss + mean(square(state));
    if (ending == 2) eval(loss);
    if (ending == 3) return {loss};
    Tensors targets = leaves_;
    if (ending == 4) targets.push_back(middle_);
    middle_ = {};
    const GradientOptions options{.unconnected = Unconnected::zeros,
                                  .clip = ending == 5 ? 0.01 : 0};
    const Tensors slopes = gradients(loss, targets, options);
    results.insert(results.end(), slopes.begin(), slopes.end());
    if (ending == 6)
      results.push_back(gradient(sum(square(slopes[4])) + loss, leaves_[0], options));
    results.push_back(loss);
    return results;
  }

 private:
  int Below(int n) { return static_cast<int>(draws_() % n); }

  Tensor Iterate(const std::vector<uint64_t>& statements, Tensors* kept, int gap) {
    const int summary = Below(4);
    Tensor loss = sum(leaves_[4]);
    Tensors collected;
    for (int t = 0; t < trips_; ++t) {
      Tensors values = states_;
      for (const uint64_t statement : statements) values.push_back(Statement(statement, values, t));
      if (t == odd_) values.back() = -values.back();
      if (t == trips_ / 2) middle_ = values.back() + 0 * leaves_[4];
      const Tensor next = tanh(values.back() + 0.5 * states_[0] + 0.25 * leaves_[4]);
      states_ = {next, values[(values.size() + 2) / 2],
                 statements.size() % 2 == 0 ? states_[0] : states_[2]};
      if (t == trips_ / 2) loss = loss + sum(middle_);
      if (summary == 1) loss = loss + mean(square(linear(next, leaves_[1]) - leaves_[3][t]));
      if (summary == 2 && t % gap == 0) collected.push_back(states_[1]);
      if (kept != nullptr && t % gap == 0) kept->push_back(next);
    }
    return collected.empty() ? loss : loss + mean(sin(stack(collected)));
  }

  Tensor Statement(uint64_t seed, const Tensors& values, int t) const {
    std::mt19937_64 draw(seed);
    const Tensor& a = values[values.size() - 1 - draw() % 3];
    const Tensor& b = values[draw() % values.size()];
    switch (draw() % 16) {
      case 0: return tanh(linear(a, leaves_[0], leaves_[2]));
      case 1: return tanh(linear(leaves_[3][t], leaves_[1]) + matmul(a, leaves_[0]) / 2);
      case 2: return sigmoid(a) * b;
      case 3: return sin(a * (0.01 * (t + run_)) - b / 2);
      case 4: return 0.5 * (a + own_inputs_[t]);
      case 5: return 0.5 * a + 0.25 * leaves_[3][trips_ - 1 - t];
      case 6: return pad(a[{ellipsis, Slice{1, {}}}], {{0, 0}, {0, 1}}, 0.5);
      // The first run's arguments agree between iterations, and the second's do not.
      case 7: return roll(a, 1 + run_ * (t % 2), 1);
      case 8: return softmax(a) - 0.5 * b;
      case 9: return tanh(a * stop_gradient(b));
      case 10: return split(tanh(matmul(concat({a, b}), leaves_[t % 2])), 2)[1];
      case 11: return dropout(a, 0.25) / 2;
      case 12: return take(a, tensor({t % 3, 0, 1})) / 2 + b / 2;
      case 13: return where(a > 0.1234, b, a / 2);
      case 14: return cumsum(a, 1) / 4;
      default: return 0.5 * (a + cos(leaves_[2] * 2));
    }
  }

  std::mt19937_64 draws_;
  const int run_, trips_, odd_;  // One iteration may differ from the rest.
  Tensors leaves_, own_inputs_, states_;
  Tensor middle_;
};

struct Script {
  explicit Script(uint64_t number) : seed(number) {
    std::mt19937_64 draw(number);
    statements.resize(2 + draw() % 6);
    for (uint64_t& statement : statements) statement = draw();
  }

  std::vector<Array> Under(bool rolls) const {
    const ScopedConfig scoped(
        {.fuse = seed % 7 != 0, .auto_batch = rolls && seed % 5 != 0, .roll_loops = rolls});
    std::vector<Array> all;
    for (int run = 0; run < 2; ++run) {
      random::seed(seed);
      const Step step;
      const Tensors results = Recurrence(seed, run).Results(statements);
      eval(results);
      for (const Tensor& result : results) all.push_back(Read(result));
    }
    return all;
  }

  std::string Run() const {
    const std::vector<Array> expected = Under(false), got = Under(true);
    for (size_t i = 0; i < got.size(); ++i) {
      const auto verdict = Matches(ToTensor(got[i], f64), expected[i], {1e-9, 1e-7});
      if (!verdict) return Describe("in result", i, verdict.message());
    }
    return "";
  }

  bool IsRolled() const {
    const Step step;
    return explain({Recurrence(seed, 0).Loss(statements)}).find("# rolled") != std::string::npos;
  }

  uint64_t seed;
  std::vector<uint64_t> statements;
};

TEST(RandomRecurrences, RollingChangesNothing) {
  const int64_t first = Setting("LULL_TEST_SEED", 0), count = Setting("LULL_TEST_PROGRAMS", 150);
  int64_t rolled = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const Script script(seed);
    const std::string failure = script.Run();
    ASSERT_TRUE(failure.empty()) << "LULL_TEST_SEED=" << seed << " disagrees; "
                                 << Shrunk(script, failure,
                                           [](const Script& x) { return x.Run(); });
    rolled += script.IsRolled() ? 1 : 0;
  }
  EXPECT_GE(rolled, count / 3) << "too little is rolled";
}

}  // namespace
}  // namespace lull::test

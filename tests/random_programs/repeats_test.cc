// A random step repeats until lull matches it, and then changes in one thing. Matching must change
// no bit, and must store and overwrite the same values as a fresh capture does.
//
// LULL_TEST_PROGRAMS=N draws that many; LULL_TEST_SEED=N starts from that one.
#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/random_programs/shrink.h"
#include "tests/testing/setting.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

enum class Change : uint8_t {
  kNone,
  kAttribute,
  kWindow,
  kSize,
  kType,
  kAlias,
  kOrder,
  kHeld,
  kGuard,
  kThread,
  kArgument,
  kSharedBuffer,
  kBody,
  kCount
};

// What a user could see of one step.
using Observations = std::vector<Values>;

class Model {
 public:
  Observations Step(const std::vector<uint64_t>& statements, Change change, uint64_t where,
                    int number) {
    const lull::Step step;
    const int64_t side = change == Change::kSize ? 3 : 4;
    const DType dtype = change == Change::kType ? f64 : f32;
    const auto data = [&](uint64_t seed) {
      return ToTensor(Sample({side, side}, f32, -1, 1, seed), dtype);
    };
    Tensors values = {data(2 * number), data(2 * number + 1),
                      weight_.value()[{Slice{0, side}, Slice{0, side}}]};
    Tensors held;
    if (change == Change::kSharedBuffer) held.push_back(keep(weight_));
    for (const uint64_t statement : statements) {
      const Change own = statement == where ? change : Change::kNone;
      std::optional<NoGrad> guard;
      if (own == Change::kGuard) guard.emplace();
      const auto run = [&] { values.push_back(Statement(statement, values, own)); };
      own == Change::kThread ? std::thread(run).join() : run();
      if ((own == Change::kHeld) != (statement % 7 == 0)) held.push_back(values.back());
    }
    Tensor loss = sum(values[2]);
    for (const Tensor& value : std::exchange(values, {})) loss = loss + mean(value);
    (statements.empty() || statements[0] % 2 == 0) ? void(sgd_.minimize(loss)) : eval(loss);
    Observations seen(1);
    for (const Tensor& x : held) seen[0].push_back(x.is_evaluated() ? 1 : 0);
    held.insert(held.end(), {loss, weight_});
    for (const Tensor& x : held) seen.push_back(Read(x).data);
    return seen;
  }

 private:
  static Tensor Statement(uint64_t seed, const Tensors& values, Change change) {
    std::mt19937_64 draw(seed);
    Tensor a = values[draw() % values.size()];
    Tensor b = values[(draw() + (change == Change::kAlias ? 1 : 0)) % values.size()];
    if (change == Change::kOrder) std::swap(a, b);  // No node gains or loses a reference.
    const int axis = change == Change::kAttribute ? 1 : 0,
              number = change == Change::kArgument ? 2 : 1;
    switch (draw() % 9) {
      case 0: return a * b;
      case 1: return tanh(a - 0.5 * number * b);
      case 2: return matmul(a, b) / 4;
      case 3: return cumsum(a, axis) / 4 + b;
      case 4: return roll(a, number, axis) - b;
      case 5: return softmax(a, axis) * b;
      case 6: return take(a, tensor({2, number}), 0)[1] + b;
      case 7: return attention(a, b, b, {.causal = change == Change::kWindow});
      default:
        return checkpoint([=](const Tensor& x) {
                 return change == Change::kBody ? sin(x) : cos(x * number);
               })(a) *
               b;
    }
  }

  Variable weight_{ToTensor(Sample({4, 4}, f32, -1, 1, 99))};
  optim::Sgd sgd_{{weight_}, {.learning_rate = 0.1}};
};

struct Script {
  explicit Script(uint64_t seed) {
    std::mt19937_64 draw(seed);
    change = static_cast<Change>(1 + draw() % (static_cast<int>(Change::kCount) - 1));
    statements.resize(1 + draw() % 8);
    for (uint64_t& statement : statements) statement = draw();
    where = statements[draw() % statements.size()];
  }

  // The change comes once, and then for good.
  std::vector<Observations> Under(bool matches) const {
    const ScopedConfig scoped({.memoize = false, .match_repeats = matches});
    Model model;
    std::vector<Observations> all;
    all.reserve(12);
    for (int step = 0; step < 12; ++step)
      all.push_back(
          model.Step(statements, step == 5 || step > 7 ? change : Change::kNone, where, step));
    return all;
  }

  std::string Run() const {
    return Under(true) == Under(false) ? "" : Describe("after change", static_cast<int>(change));
  }

  Change change;
  uint64_t where;
  std::vector<uint64_t> statements;
};

TEST(RandomRepeats, AMatchChangesNothing) {
  const int64_t first = Setting("LULL_TEST_SEED", 0), count = Setting("LULL_TEST_PROGRAMS", 400);
  const int64_t before = stats().repeats;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const Script script(seed);
    const std::string failure = script.Run();
    ASSERT_TRUE(failure.empty()) << "LULL_TEST_SEED=" << seed << " disagrees; "
                                 << Shrunk(script, failure,
                                           [](const Script& x) { return x.Run(); });
  }
  EXPECT_GT(stats().repeats - before, 4 * count) << "too little is matched";
}

}  // namespace
}  // namespace lull::test

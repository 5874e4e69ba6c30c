// Training with changing shapes holds resident memory flat. LULL_TEST_STEPS=N runs that many steps.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <optional>
#include <random>

#include "tests/testing/setting.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

int64_t ResidentBytes() {
  int64_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGE_SIZE);
}

class Soak : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(WithAndWithoutStep, Soak, testing::Bool());

TEST_P(Soak, ResidentMemoryStaysFlat) {
  constexpr int64_t kWarmUp = 20'000;
  const int64_t steps = Setting("LULL_TEST_STEPS", 30'000);
  const Parameters parameters;
  const nn::Linear hidden(parameters / "hidden", 8, 16), output(parameters / "output", 16, 4);
  optim::Adam adam(parameters.trainable());
  Variable seen(tensor(0, i64));
  std::mt19937 draw(1);
  const int64_t plans = stats().plans_built;
  int64_t warm = 0, most = 0, rows = 0;
  for (int64_t i = 1; i <= kWarmUp + steps; ++i) {
    std::optional<Step> step;
    if (GetParam()) step.emplace();
    // Most shapes recur, and a tenth come from far more than the plan cache holds.
    const bool is_rare = draw() % 10 == 0;
    const int64_t batch = 1 + static_cast<int64_t>(draw() % (is_rare ? 60 : 8));
    const int64_t length = 1 + static_cast<int64_t>(draw() % (is_rare ? 60 : 8));
    const Tensor features = mean(relu(hidden(random::normal({batch, length, 8}))), 1);
    const Tensor loss = cross_entropy(output(features), random::integers(4, {batch}));
    adam.minimize(loss);
    seen += batch;
    rows += batch;
    if (i == kWarmUp) warm = ResidentBytes();
    if (i > kWarmUp && i % 1000 == 0) most = std::max(most, ResidentBytes());
  }
  std::cout << warm << " bytes after warm-up, and at most " << most << " in " << steps
            << " steps\n";
  EXPECT_EQ(seen.item<int64_t>(), rows);
  EXPECT_GT(stats().plans_built - plans, steps / 20);
  EXPECT_GT(warm, 0);
  EXPECT_LE(most, warm * 105 / 100);
}

}  // namespace
}  // namespace lull::test

// Random programs agree with a naive f64 evaluator under every switch.
//
// LULL_TEST_SEED=N runs only that program; LULL_TEST_PROGRAMS=N runs that many under each switch.
#include <cstdint>
#include <cstdlib>
#include <ostream>

#include "tests/random_programs/program.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

struct Variant {
  const char* name;
  Config settings;
  friend void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }
};
constexpr Variant kVariants[] = {{"Default", {}},
                                 {"OneThread", {.threads = 1}},
                                 {"TwoThreads", {.threads = 2}},
                                 {"NoFusion", {.fuse = false}},
                                 {"NoPlanCache", {.cache_plans = false}},
                                 {"NoMemo", {.memoize = false}},
                                 {"NoBatching", {.auto_batch = false}},
                                 {"NoJit", {.jit = false}},
                                 {"Eager", {.eager = true}},
                                 {"SmallPendingLimit", {.pending_limit = 5}}};

int64_t FromEnvironment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : otherwise;
}

class RandomPrograms : public testing::TestWithParam<Variant> {};
INSTANTIATE_TEST_SUITE_P(Switches, RandomPrograms, testing::ValuesIn(kVariants),
                         testing::PrintToStringParamName());

TEST_P(RandomPrograms, AgreeWithTheNaiveEvaluator) {
  ScopedConfig scoped(GetParam().settings);
  // Each switch has its own programs, which finds more than repeating them would.
  const auto own_seeds = static_cast<int64_t>(std::hash<std::string>()(GetParam().name) % 1000);
  const int64_t only = FromEnvironment("LULL_TEST_SEED", -1);
  const int64_t first = only >= 0 ? only : own_seeds * 1'000'000;
  const int64_t count = only >= 0 ? 1 : FromEnvironment("LULL_TEST_PROGRAMS", 300);
  const int64_t nodes = memory().nodes, hits = stats().plan_hits;
  Coverage coverage;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const DType dtype = seed % 5 == 4 ? f64 : f32;
    // The later runs find the plans of the first, with other data, scalars and indices.
    for (int run = 0; run < 3; ++run) {
      ASSERT_TRUE(Program(seed, 3 * seed + run + 1, dtype).Run(coverage))
          << "LULL_TEST_SEED=" << seed << ", run " << run << ", " << dtype;
    }
  }
  eval(tensor(1) + 1);  // Takes along any write that is still pending.
  EXPECT_EQ(memory().nodes, nodes);
  if (only >= 0) return;
  EXPECT_EQ(stats().plan_hits > hits, GetParam().settings.cache_plans);
  EXPECT_GT(coverage.tight, coverage.compared * 95 / 100)
      << "the bounds are too loose to find much";
}

}  // namespace
}  // namespace lull::test

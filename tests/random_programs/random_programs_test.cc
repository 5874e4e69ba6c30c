// Random programs agree with a naive f64 evaluator. One that does not is shrunk, and listed.
//
// Each program draws an instruction set, and runs in the process whose LULL_ISA that is, or in one
// that sets none. LULL_TEST_PROGRAMS=N draws that many; LULL_TEST_SEED=N starts from that one.
#include <array>
#include <cstdlib>
#include <iostream>
#include <random>
#include <string>

#include "lull/echo.h"
#include "tests/random_programs/program.h"
#include "tests/random_programs/shrink.h"
#include "tests/testing/setting.h"

namespace lull::test {
namespace {

struct Script {
  explicit Script(uint64_t seed) {
    std::mt19937_64 draw(seed);
    const auto one_in = [&](int n) { return draw() % n == 0; };
    isa = std::array{"avx512", "avx2", "baseline"}[draw() % 3];
    dtype = one_in(5) ? f64 : f32;
    settings = {.threads = static_cast<int>(draw() % 4),
                .fuse = !one_in(6),
                .cache_plans = !one_in(8),
                .memoize = !one_in(6),
                .auto_batch = !one_in(6),
                .jit = !one_in(4),
                .eager = one_in(12),
                .pending_limit = one_in(8) ? 5 : 0,
                .memo_limit = one_in(8) ? 3000 : 0,
                .roll_loops = !one_in(6),
                .match_repeats = !one_in(6)};
    // The second finds the plans of the first. The others must not be given those wrongly.
    const uint64_t sizes = draw();
    runs = {{draw(), sizes, 0}, {draw(), sizes, 0}, {draw(), sizes, 1}, {draw(), draw(), 0}};
    statements.resize(4 + draw() % 40);
    for (uint64_t& statement : statements) statement = draw();
  }

  // What went wrong, if anything.
  std::string Run(Coverage& coverage) const {
    const ScopedConfig scoped(settings);
    for (size_t i = 0; i < runs.size(); ++i) {
      const std::string failure = Program(dtype, runs[i]).Run(statements, coverage);
      if (!failure.empty())
        return Describe("in run", i, "in", dtype, "under", cling::printValue(&settings), ":",
                        failure);
    }
    return "";
  }

  std::string isa;
  DType dtype;
  Config settings;
  std::vector<Variation> runs;
  std::vector<uint64_t> statements;
};

TEST(RandomPrograms, AgreeWithTheNaiveEvaluator) {
  const char* isa = std::getenv("LULL_ISA");
  const int64_t first = Setting("LULL_TEST_SEED", 0), count = Setting("LULL_TEST_PROGRAMS", 2400);
  const int64_t nodes = memory().nodes;
  const Stats before = stats();
  Coverage coverage;
  int64_t ran = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const Script script(seed);
    if (isa != nullptr && script.isa != isa) continue;
    const std::string failure = script.Run(coverage);
    ASSERT_TRUE(failure.empty()) << "LULL_TEST_SEED=" << seed << " disagrees; "
                                 << Shrunk(script, failure, [&](const Script& shorter) {
                                      return shorter.Run(coverage);
                                    });
    ++ran;
  }
  std::cout << ran << " programs, " << coverage.compared << " elements\n";
  eval(tensor(1) + 1);  // Takes along any write that is still pending.
  EXPECT_EQ(memory().nodes, nodes);
  if (ran < 100) return;
  EXPECT_GT(stats().plan_hits, before.plan_hits + ran);
  EXPECT_GT(stats().memo_hits, before.memo_hits);
  EXPECT_GT(coverage.tight, coverage.compared * 95 / 100)
      << "the bounds are too loose to find much";
}

}  // namespace
}  // namespace lull::test

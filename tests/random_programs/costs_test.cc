// Random host loops cost no more lazily than docs/evaluation.md allows, beside the same loop run
// eagerly, at n and at 10 n iterations. One that does is shrunk, and listed.
//
// LULL_TEST_PROGRAMS=N draws that many; LULL_TEST_SEED=N starts from that one.
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "lull/lull.h"
#include "tests/costs/cost.h"
#include "tests/random_programs/host_loop.h"
#include "tests/random_programs/shrink.h"
#include "tests/testing/setting.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

struct Outcome {
  Cost cost;
  int64_t nodes;  // Alive when the loop ends.
  double result;
  std::string listing;
};

struct Script {
  explicit Script(uint64_t seed) {
    std::mt19937_64 draw(seed);
    // Only these can pass the 64 MiB that the rule allows any program.
    const bool is_large = draw() % 8 == 0;
    rows = is_large ? 16'384 : 3 + draw() % 30;
    width = is_large ? 16 : 1 + draw() % 16;
    with_step = draw() % 2 == 0;
    // History that is never released is kept eagerly too, and large loops would fill the memory.
    no_grad = draw() % 2 == 0 || (is_large && !with_step);
    reads_all = draw() % 3 == 0;
    statements.resize(1 + draw() % 6);
    for (uint64_t& statement : statements) statement = draw();
  }

  Outcome Run(int iterations, bool eager) const {
    const ScopedConfig scoped({.eager = eager});
    const NoGrad guard(no_grad);
    Outcome outcome{.nodes = -memory().nodes};
    outcome.cost = CostOf([&] {
      HostLoop loop(rows, width, eager);
      for (int i = 0; i < iterations; ++i) {
        std::optional<Step> step;
        if (with_step) step.emplace();
        outcome.listing += loop.Iterate(statements);
        if (reads_all) loop.ReadAll();
      }
      outcome.nodes += memory().nodes - std::ssize(loop.collected);
      outcome.result = loop.Finish();
    });
    return outcome;
  }

  // Which part of the rule it breaks, if any.
  std::string Check() const {
    constexpr int kFew = 12;
    const Outcome lazy[] = {Run(kFew, false), Run(10 * kFew, false)};
    const Outcome eager[] = {Run(kFew, true), Run(10 * kFew, true)};
    const auto failure = [&](const auto&... words) {
      return Describe(words..., "in", lazy[0].listing, "over", rows, "by", width,
                      with_step ? "with a Step" : "", no_grad ? "under NoGrad" : "",
                      reads_all ? "reading all" : "");
    };
    for (const int i : {0, 1}) {
      const Cost &own = lazy[i].cost, &theirs = eager[i].cost;
      if (!(std::abs(lazy[i].result - eager[i].result) < 1e-4))
        return failure("the result is", lazy[i].result, "and eagerly", eager[i].result);
      if (own.elements > 3 * theirs.elements)
        return failure(own.elements, "elements, and eagerly", theirs.elements);
      if (own.peak_bytes > 2 * theirs.peak_bytes + 64 * kMegabyte)
        return failure("a peak of", own.peak_bytes, "and eagerly", theirs.peak_bytes);
    }
    // A flush that recording starts, and the last one, each bring a few of their own.
    if (lazy[1].cost.plans > lazy[0].cost.plans + 16)
      return failure(lazy[0].cost.plans, "plans, and then", lazy[1].cost.plans);
    // What is read in each iteration leaves no trail, and the rest no more than a stretch of one.
    const bool has_trail = !reads_all || lazy[0].listing.find("Sparse") != std::string::npos ||
                           lazy[0].listing.find("Collect") != std::string::npos ||
                           lazy[0].listing.find("Summaries") != std::string::npos;
    const int64_t allowed = 3 * (eager[1].nodes - eager[0].nodes) + (has_trail ? 200'000 : 60);
    if (lazy[1].nodes - lazy[0].nodes > allowed)
      return failure(lazy[0].nodes, "nodes, and then", lazy[1].nodes);
    return "";
  }

  int64_t rows, width;
  bool with_step, no_grad, reads_all;
  std::vector<uint64_t> statements;
};

TEST(RandomLoops, CostNoMoreThanEagerEvaluation) {
  const int64_t first = Setting("LULL_TEST_SEED", 0), count = Setting("LULL_TEST_PROGRAMS", 200);
  for (int64_t seed = first; seed < first + count; ++seed) {
    const Script script(seed);
    const std::string failure = script.Check();
    EXPECT_TRUE(failure.empty()) << "LULL_TEST_SEED=" << seed << " disagrees; "
                                 << Shrunk(script, failure, std::mem_fn(&Script::Check));
  }
}

}  // namespace
}  // namespace lull::test

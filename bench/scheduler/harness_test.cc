// The benchmark's own instruments: its graphs, its checker, its byte count and its verdicts.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <string>
#include <vector>

#include "bench/scheduler/heap.h"
#include "bench/scheduler/targets.h"
#include "bench/scheduler/work.h"

namespace lull::bench {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Ge;
using testing::Le;

TEST(Dag, HasItsSizeAndOnlyForwardEdges) {
  for (const std::string_view shape : kShapes) {
    for (const int32_t tasks : {kMinTasks, 16, 1001}) {
      const Dag dag = MakeDag(shape, tasks);
      EXPECT_EQ(dag.tasks(), tasks) << shape;
      EXPECT_NEAR(ListSchedule(dag, 1), tasks, 1e-6) << shape;
      for (const auto [before, after] : dag.edges) EXPECT_LT(before, after) << shape;
    }
  }
}

TEST(Dag, EdgesAndBoundsOfSixteenTasks) {
  const auto facts = [](std::string_view shape) {
    const Dag dag = MakeDag(shape, 16);
    return std::vector<double>{static_cast<double>(dag.edges.size()), LowerBound(dag, 16),
                               LowerBound(dag, 2), ListSchedule(dag, 2)};
  };
  EXPECT_THAT(facts("chain"), ElementsAre(15, 16, 16, 16));
  EXPECT_THAT(facts("fan"), ElementsAre(28, 3, 8, 9));
  EXPECT_THAT(facts("tree"), ElementsAre(15, 5, 8, 9));
  EXPECT_THAT(facts("wavefront"), ElementsAre(24, 7, 8, 9));
}

TEST(Work, CatchesWrongRuns) {
  const Dag dag = MakeDag("fan", 4);
  Work work(dag, 0);
  const auto check = [&](const std::vector<int32_t>& order) {
    return work.Check([&] {
      for (const int32_t task : order) work.Do(task);
    });
  };
  EXPECT_EQ(check({0, 2, 1, 3}), "");
  EXPECT_EQ(check({0, 1, 3}), "task 2 ran 0 times");
  EXPECT_EQ(check({0, 1, 1, 2, 3}), "task 1 ran 2 times");
  EXPECT_EQ(check({0, 1, 3, 2}), "task 3 started before task 2 had ended");
}

TEST(Heap, CountsThePeakOfBlocksAndTasks) {
  const auto blocks = [] {
    for (const size_t bytes : {10000, 30000, 20000}) operator delete(operator new(bytes));
  };
  EXPECT_THAT(PeakBytes(blocks), AllOf(Ge(30000), Le(30032)));

  tbb::task_arena alone(1);  // So that the tasks pile up.
  const auto tasks = [&] {
    alone.execute([] {
      tbb::task_group group;
      for (int i = 0; i < 200; ++i) {
        group.run([] {});
        if (i % 100 == 99) group.wait();
      }
    });
  };
  tasks();
  EXPECT_THAT(PeakBytes(tasks), AllOf(Ge(100 * 256), Le(104 * 256)));
}

// With lull `margin` times each of its limits.
std::vector<std::string> Statuses(double margin) {
  const auto bytes = static_cast<int64_t>((64 * 1000 + 8 * 500) * margin);
  Cell empty{.tasks = 1000, .edges = 500};
  empty.runs = {{"lull", 100 * margin}, {"tbb-flow", 900}, {"taskflow", 300}, {"serial", 1}};
  Cell busy{.tasks = 1000, .edges = 500, .task_ns = 1e4, .bound_ns = 990, .ideal_ns = 990};
  busy.runs = {{.runner = "lull", .run_ns = 1100 * margin, .bytes = bytes},
               {.runner = "lull-no-costs", .run_ns = 1100 * margin, .bytes = bytes},
               {.runner = "tbb-flow", .run_ns = 1000}};
  Cell narrow{.tasks = 1000, .task_ns = 1e4, .bound_ns = 800, .ideal_ns = 1000};
  narrow.runs = {{"lull", 1000}};
  const Results results{
      {empty, busy, narrow},
      {{"chain", "lull", 1000, 0, 1}, {"chain", "lull", 1000000, 0, 3981 * margin}},
      {{"lull", 2, 0, 0.001 * margin}}};
  std::vector<std::string> statuses;
  for (const Verdict& verdict : Judge(results)) statuses.push_back(verdict.status());
  return statuses;
}

TEST(Targets, TurnAtTheirLimits) {
  EXPECT_EQ(Statuses(0.99), std::vector<std::string>(9, "met"));
  EXPECT_EQ(Statuses(1.01), std::vector<std::string>(9, "missed"));
}

}  // namespace
}  // namespace lull::bench

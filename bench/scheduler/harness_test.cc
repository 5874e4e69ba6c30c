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
  const auto run = [&](double task_ns, double ns, double ideal_efficiency = 1) {
    return benchmark::UserCounters{{"tasks", 1000},
                                   {"edges", 500},
                                   {"task_ns", task_ns},
                                   {"per_task_ns", ns},
                                   {"efficiency", 990 / ns},
                                   {"ideal_efficiency", ideal_efficiency},
                                   {"bytes", (64 * 1000 + 8 * 500) * margin}};
  };
  const auto build = [](double tasks, double ns) {
    return benchmark::UserCounters{{"tasks", tasks}, {"edges", 0}, {"per_task_ns", ns / tasks}};
  };
  const Results results = {{"run/empty/lull", run(0, 100 * margin)},
                           {"run/empty/tbb-flow", run(0, 900)},
                           {"run/empty/taskflow", run(0, 300)},
                           {"run/empty/serial", run(0, 1)},
                           {"run/busy/lull", run(1e4, 1100 * margin)},
                           {"run/busy/lull-no-costs", run(1e4, 1100 * margin)},
                           {"run/busy/tbb-flow", run(1e4, 1000)},
                           {"run/narrow/lull", run(1e4, 1250, 0.8)},
                           {"build/chain/tasks:1000/lull", build(1e3, 1)},
                           {"build/chain/tasks:1000000/lull", build(1e6, 3981 * margin)},
                           {"idle/threads:2/lull", {{"cores", 0.001 * margin}}}};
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

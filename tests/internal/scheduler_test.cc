#include <gtest/gtest.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "scheduler/task_graph.h"
#include "scheduler/threads.h"

namespace lull::scheduler {
namespace {

constexpr double kCostly = 1e6;

// A latch that gives up, so that a serial scheduler fails the test rather than hanging it.
class Latch {
 public:
  explicit Latch(int count) : missing_(count) {}

  bool ArriveAndWait() {
    std::unique_lock lock(mutex_);
    --missing_;
    arrived_.notify_all();
    return arrived_.wait_for(lock, std::chrono::seconds(20), [&] { return missing_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  int missing_;
};

TEST(TaskGraph, CostlyIndependentTasksMeetAtALatch) {
  if (Threads() < 2) GTEST_SKIP() << "needs two cores";
  // Once as roots, and once as the two sides of a diamond.
  for (const std::vector<Edge>& edges : {std::vector<Edge>{}, {{0, 1}, {0, 2}, {1, 3}, {2, 3}}}) {
    Latch latch(2);
    std::atomic<int> met = 0;
    TaskGraph(std::vector{10.0, kCostly, kCostly, 10.0}, edges).Run([&](int32_t task) {
      if ((task == 1 || task == 2) && latch.ArriveAndWait()) ++met;
    });
    EXPECT_EQ(met, 2);
  }
}

TEST(TaskGraph, SmallAndSerialGraphsRunOnTheCaller) {
  const TaskGraph small(std::vector(100, 10.0), {});
  const TaskGraph serial(std::vector(3, kCostly), std::vector<Edge>{{0, 1}, {1, 2}});
  for (const TaskGraph* graph : {&small, &serial}) {
    EXPECT_FALSE(graph->parallel());
    graph->Run([caller = std::this_thread::get_id()](int32_t) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
    });
  }
}

TEST(TaskGraph, RandomGraphsRunEachTaskOnceAfterItsPredecessors) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const int count = 2 + static_cast<int>(random() % 60);
    std::vector<int32_t> rank(count);
    std::iota(rank.begin(), rank.end(), 0);
    std::ranges::shuffle(rank, random);
    std::vector<double> costs(count);
    for (double& cost : costs) cost = round % 2 == 0 && random() % 2 == 0 ? kCostly : 10;
    std::vector<Edge> edges;
    for (int i = 0; i < count; ++i) {
      const size_t a = random() % count, b = random() % count;
      if (a < b) edges.push_back({rank[a], rank[b]});
    }
    std::vector<std::atomic<int>> runs(count);
    TaskGraph(costs, edges).Run([&](int32_t task) {
      for (const Edge& edge : edges) {
        if (edge.after == task) {
          EXPECT_EQ(runs[edge.before], 1);
        }
      }
      ++runs[task];
    });
    for (const auto& count_of_runs : runs) ASSERT_EQ(count_of_runs, 1);
  }
}

TEST(TaskGraph, AnExceptionStopsDependentsAndIsRethrown) {
  const TaskGraph graph(std::vector(3, kCostly), std::vector<Edge>{{1, 2}});
  std::atomic<bool> dependent_ran = false;
  EXPECT_THROW(graph.Run([&](int32_t task) {
    if (task == 1) throw std::domain_error("task 1");
    if (task == 2) dependent_ran = true;
  }),
               std::domain_error);
  EXPECT_FALSE(dependent_ran);
  std::atomic<int> runs = 0;
  graph.Run([&](int32_t) { ++runs; });
  EXPECT_EQ(runs, 3);
}

TEST(TaskGraph, RejectsCyclesAndUnknownTasks) {
  const std::vector costs(3, 1.0);
  EXPECT_THROW(TaskGraph(costs, std::vector<Edge>{{0, 1}, {1, 2}, {2, 1}}), std::invalid_argument);
  EXPECT_THROW(TaskGraph(costs, std::vector<Edge>{{0, 3}}), std::invalid_argument);
}

TEST(ParallelFor, VisitsEachIndexOnceAndNeverSharesALane) {
  std::vector<std::atomic<int>> visits(10007), in_lane(3);
  ParallelFor(std::ssize(visits), 3, [&](int64_t index, int lane) {
    EXPECT_EQ(++in_lane[lane], 1);
    ++visits[index];
    --in_lane[lane];
  });
  for (const auto& count : visits) ASSERT_EQ(count, 1);
}

TEST(ParallelFor, SplitsOverThreads) {
  if (Threads() < 2) GTEST_SKIP() << "needs two cores";
  Latch latch(2);
  ParallelFor(2, 2, [&](int64_t, int) { EXPECT_TRUE(latch.ArriveAndWait()); });
}

TEST(ParallelFor, FinishesInsideACancelledTaskOfTheCaller) {
  tbb::task_group group;
  std::atomic<int> visits = 0;
  group.run_and_wait([&] {
    group.cancel();
    ParallelFor(100, 2, [&](int64_t, int) { ++visits; });
    TaskGraph(std::vector(4, kCostly), {}).Run([&](int32_t) { ++visits; });
  });
  EXPECT_EQ(visits, 104);
}

}  // namespace
}  // namespace lull::scheduler

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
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

void Spin(int64_t ns) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(ns);
  while (std::chrono::steady_clock::now() < end) {
  }
}

// The number of threads that ran its tasks, each of which sleeps.
size_t ThreadsUsedBy(const TaskGraph& graph) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  graph.Run([&](int32_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    const std::lock_guard lock(mutex);
    threads.insert(std::this_thread::get_id());
  });
  return threads.size();
}

std::string Rejection(const std::function<void()>& build) {
  try {
    build();
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "no error";
}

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
    std::vector<std::thread::id> threads(graph->size());
    graph->Run([&](int32_t task) { threads[task] = std::this_thread::get_id(); });
    EXPECT_THAT(threads, testing::Each(std::this_thread::get_id()));
  }
}

TEST(TaskGraph, BranchesThatSaveLessThanTheirHandoversRunOnTheCaller) {
  const TaskGraph graph(std::vector(8, kCostly), {});
  std::vector<std::thread::id> threads(graph.size());
  graph.Run(
      [&](int32_t task) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        threads[task] = std::this_thread::get_id();
      },
      {.handover_ns = 1e12});
  EXPECT_THAT(threads, testing::Each(std::this_thread::get_id()));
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

// Each task folds its predecessors' results in plain memory, so a task that starts early, runs
// twice or misses a write changes the answer.
TEST(TaskGraph, RandomGraphsUnderRandomTimingAgreeWithASerialRun) {
  std::mt19937 random(2);
  for (int round = 0; round < 400; ++round) {
    const int count = 1 + static_cast<int>(random() % 400),
              reach = 1 + static_cast<int>(random() % 50);
    std::vector<int32_t> name(count);
    std::iota(name.begin(), name.end(), 0);
    std::ranges::shuffle(name, random);
    std::vector<Edge> edges;
    std::vector<std::vector<int32_t>> sources(count);
    for (int place = 1; place < count; ++place) {
      for (int left = static_cast<int>(random() % 4); left > 0; --left) {
        const int32_t before = name[place - 1 - random() % std::min(place, reach)];
        edges.push_back({before, name[place]});  // Some twice.
        sources[name[place]].push_back(before);
      }
    }
    std::vector<uint64_t> results(count);
    const auto compute = [&](int32_t task) {
      for (const int32_t source : sources[task])
        results[task] = results[task] * 31 + results[source];
      results[task] += task + 1;
    };
    for (const int32_t task : name) compute(task);
    const std::vector<uint64_t> expected = results;

    // The costs are unrelated to the times, which change from run to run.
    std::vector<double> costs(count);
    const double typical = std::pow(10, random() % 6);
    for (double& cost : costs) cost = random() % 8 == 0 ? kCostly : typical * (random() % 3);
    const TaskGraph graph =
        round % 5 == 0 ? TaskGraph::WithoutCosts(count, edges) : TaskGraph(costs, edges);
    for (int run = 0; run < 4; ++run) {
      std::vector<int64_t> delays(count);
      const int longest = 1 << random() % 13;
      for (int64_t& delay : delays) delay = longest < 64 ? 0 : random() % longest;
      std::ranges::fill(results, 0);
      const auto body = [&](int32_t task) {
        if (delays[task] > 0) Spin(delays[task]);
        if (delays[task] % 61 == 60) std::this_thread::yield();
        compute(task);
      };
      ASSERT_TRUE(graph.Run(body, {.may_inline = random() % 3 != 0}));
      ASSERT_EQ(results, expected) << "round " << round << ", run " << run;
    }
  }
}

TEST(TaskGraph, CostsThatAreTooLowAreCorrectedWithinTheRun) {
  if (Threads() < 2) GTEST_SKIP() << "needs two cores";
  const TaskGraph graph(std::vector(100, 0.0), {});
  EXPECT_FALSE(graph.parallel());
  EXPECT_GE(ThreadsUsedBy(graph), 2);
  EXPECT_TRUE(graph.parallel());
}

TEST(TaskGraph, TasksOfUnknownCostStartInParallelAndAreInlinedIfTheyProveEmpty) {
  if (Threads() < 2) GTEST_SKIP() << "needs two cores";
  const TaskGraph graph = TaskGraph::WithoutCosts(2, {});
  Latch latch(2);
  graph.Run([&](int32_t) { EXPECT_TRUE(latch.ArriveAndWait()); });
  // Any one run may be preempted.
  for (int run = 0; run < 1000 && graph.parallel(); ++run) graph.Run([](int32_t) {});
  EXPECT_FALSE(graph.parallel());
}

TEST(TaskGraph, CancellingStartsNoFurtherTask) {
  std::vector<Edge> ladder;  // Pairs of tasks, each of which waits for the whole pair before.
  for (int32_t task = 2; task < 100; ++task) {
    for (const int32_t side : {0, 1}) ladder.push_back({task / 2 * 2 - 2 + side, task});
  }
  for (const double cost : {1.0, 2000.0, kCostly}) {
    for (const bool may_inline : {false, true}) {
      const TaskGraph graph(std::vector(100, cost), ladder);
      std::atomic<bool> cancel = false;
      std::atomic<int> runs = 0;
      const auto body = [&](int32_t task) {
        ++runs;
        if (task == 40) cancel = true;
      };
      EXPECT_FALSE(graph.Run(body, {&cancel, may_inline}));
      EXPECT_TRUE(runs == 41 || runs == 42) << runs;
      runs = 0;
      EXPECT_FALSE(graph.Run(body, {&cancel, may_inline}));
      EXPECT_EQ(runs, 0);
      EXPECT_TRUE(graph.Run(body, {.may_inline = may_inline}));
      EXPECT_EQ(runs, 100);
    }
  }
}

TEST(TaskGraph, TasksMayRunGraphsAndLoopsAndThreadsMayShareAGraph) {
  const TaskGraph graph(std::vector(8, kCostly), std::vector<Edge>{{0, 7}});
  std::atomic<int> visits = 0;
  const auto run = [&] {
    graph.Run([&](int32_t) {
      graph.Run([&](int32_t) { ParallelFor(10, 2, [&](int64_t, int) { Spin(3000), ++visits; }); });
    });
  };
  std::thread other(run);
  run();
  other.join();
  EXPECT_EQ(visits, 2 * 8 * 8 * 10);
}

TEST(TaskGraph, AnExceptionFromANestedRunOrACheapTaskArrives) {
  for (const double cost : {1.0, 1000.0, kCostly}) {
    const TaskGraph graph(std::vector(200, cost), {});
    std::atomic<int> running = 0;
    const auto inner = [](int32_t task) {
      if (task == 150) throw std::domain_error("inner");
    };
    const auto outer = [&](int32_t task) {
      if (task == 120) graph.Run(inner);
      ++running;
      Spin(2000);
      --running;
    };
    EXPECT_THROW(graph.Run(outer), std::domain_error);
    EXPECT_EQ(running, 0);
  }
}

TEST(TaskGraph, AnEmptyGraphAndAMillionTasksInALineRun) {
  EXPECT_TRUE(TaskGraph().Run([](int32_t) { ADD_FAILURE(); }, {.may_inline = false}));
  std::vector<Edge> line;
  for (int32_t task = 1; task < 1'000'000; ++task) line.push_back({task, task - 1});
  int32_t next = 999'999;
  TaskGraph::WithoutCosts(1'000'000, line)
      .Run([&](int32_t task) { next -= task == next; }, {.may_inline = false});
  EXPECT_EQ(next, -1);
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

// No edge holds these tasks back, so only the stop itself can.
TEST(TaskGraph, AnExceptionOrACancelStopsIndependentTasks) {
  constexpr int kTasks = 5000;
  for (const double cost : {100.0, kCostly}) {
    for (const bool throws : {false, true}) {
      const TaskGraph graph(std::vector(kTasks, cost), {});
      std::atomic<bool> cancel = false;
      std::atomic<int> runs = 0;
      const auto body = [&](int32_t) {
        // Late enough for the other threads to be at work.
        if (++runs != 20) return std::this_thread::sleep_for(std::chrono::milliseconds(2));
        if (throws) throw std::domain_error("stop");
        cancel = true;
      };
      if (throws) {
        EXPECT_THROW(graph.Run(body), std::domain_error);
      } else {
        EXPECT_FALSE(graph.Run(body, {.cancel = &cancel}));
      }
      EXPECT_LT(runs, kTasks / 5);
    }
  }
}

TEST(TaskGraph, RejectsCyclesUnknownTasksAndBadCosts) {
  const auto with_edges = [](const std::vector<Edge>& edges) {
    return Rejection([&] { TaskGraph(std::vector(4, 1.0), edges); });
  };
  // Task 0 waits for the cycle and is no part of it.
  EXPECT_THAT(with_edges({{3, 1}, {1, 2}, {2, 1}, {2, 0}}),
              testing::ContainsRegex("edge (1 -> 2|2 -> 1) is part of a cycle"));
  EXPECT_THAT(with_edges({{2, 2}}), testing::HasSubstr("edge 2 -> 2 is part of a cycle"));
  EXPECT_THAT(with_edges({{0, 4}}), testing::HasSubstr("edge 0 -> 4 leaves the 4 tasks"));
  EXPECT_THAT(with_edges({{-1, 0}}), testing::HasSubstr("edge -1 -> 0"));
  for (const double cost : {-1.0, std::nan(""), std::numeric_limits<double>::infinity()}) {
    EXPECT_THAT(Rejection([&] { TaskGraph(std::vector{1.0, cost}, {}); }),
                testing::HasSubstr("task 1 has the cost"));
  }
  EXPECT_THAT(Rejection([] { TaskGraph::WithoutCosts(-2, {}); }), testing::HasSubstr("-2"));
}

TEST(ParallelFor, VisitsEachIndexOnceAndNeverSharesAWorker) {
  std::vector<std::atomic<int>> visits(10007), busy(3);
  ParallelFor(std::ssize(visits), 3, [&](int64_t index, int worker) {
    EXPECT_EQ(++busy[worker], 1);
    ++visits[index];
    --busy[worker];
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

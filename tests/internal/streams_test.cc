#include "scheduler/streams.h"

#include <bitset>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace lull::scheduler {
namespace {

TEST(Streams, EveryEdgeFollowsFromTheStreamsAndTheWaits) {
  constexpr int kTasks = 60, kStreams = 3;
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<double> costs;
    std::vector<Edge> edges;
    for (int task = 0; task < kTasks; ++task) {
      costs.push_back(static_cast<double>(1 + random() % 20));
      for (auto n = task == 0 ? 0 : random() % 4; n > 0; --n)
        edges.push_back({static_cast<int>(random() % task), task});
    }
    const std::vector<StreamTask> tasks = AssignStreams(costs, edges, kStreams, 3);
    std::vector<std::bitset<kTasks>> done_by(kTasks), done_on(kStreams);
    for (int task = 0; task < kTasks; ++task) {
      std::bitset<kTasks>& done = done_on[tasks[task].stream];
      for (const int earlier : tasks[task].waits_for) {
        EXPECT_TRUE(tasks[earlier].awaited);
        done |= done_by[earlier];
      }
      done_by[task] = done.set(task);
    }
    for (const auto [before, after] : edges) ASSERT_TRUE(done_by[after][before]) << round;
  }
}

TEST(Streams, AChainKeepsToOneAndLongBranchesSpread) {
  const std::vector<double> costs(4, 100);
  for (const StreamTask& task :
       AssignStreams(costs, std::vector<Edge>{{0, 1}, {1, 2}, {2, 3}}, 4, 3)) {
    EXPECT_EQ(task.stream, 0);
    EXPECT_FALSE(task.awaited);
  }
  const auto diamond =
      AssignStreams(costs, std::vector<Edge>{{0, 1}, {0, 2}, {1, 3}, {2, 3}}, 4, 3);
  EXPECT_NE(diamond[1].stream, diamond[2].stream);
}

}  // namespace
}  // namespace lull::scheduler

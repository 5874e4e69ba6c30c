#include <algorithm>
#include <atomic>
#include <latch>
#include <map>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Rows = std::vector<int64_t>;

// The first tensor of each batch that is left of the epoch.
std::vector<Rows> Epoch(Batches& batches) {
  std::vector<Rows> all;
  for (const Tensors& batch : batches) all.push_back(batch[0].to_vector<int64_t>());
  return all;
}

Tensors Noisy(const Rows& rows) {
  return {tensor(rows) * 1000 + random::integers(1000, {rows.size()})};
}

TEST(Batches, ACancelThatTheOtherThreadMeetsReachesTheLoop) {
  std::atomic<bool> has_asked = false;
  const auto function = [&](const Rows& rows) {
    if (rows[0] == 1 && !has_asked.exchange(true)) request_cancel();
    return Tensors{tensor(rows) + 1};
  };
  {
    Batches batches(3, function, {.batch_size = 1, .shuffle = false});
    batches.next();
    while (!has_asked) std::this_thread::yield();
  }
  EXPECT_TRUE(withdraw_cancel());
}

TEST(Batches, ACancelStopsALoopThatComputesNothing) {
  Batches batches({arange(3)}, {.batch_size = 1, .shuffle = false});
  request_cancel();
  EXPECT_THROW(batches.next(), Cancelled);
  EXPECT_EQ(batches.next()[0].item(), 0);
  EXPECT_EQ(batches.step(), 1);
}

TEST(Batches, InOrder) {
  Batches batches({arange(5)}, {.batch_size = 2, .shuffle = false});
  EXPECT_EQ(Epoch(batches), (std::vector<Rows>{{0, 1}, {2, 3}, {4}}));
  Batches whole({arange(5)}, {.batch_size = 2, .shuffle = false, .drop_last = true});
  EXPECT_EQ(Epoch(whole), (std::vector<Rows>{{0, 1}, {2, 3}}));
  EXPECT_EQ(whole.epoch(), 1);
  EXPECT_EQ(Batches({arange(3)}).size(), 1);
}

TEST(Batches, EachEpochHasEveryRowOnceInAnotherOrder) {
  Batches batches({arange(100), reshape(arange(200), {100, 2})}, {.batch_size = 7});
  std::vector<Rows> orders(2);
  for (Rows& order : orders) {
    for (const Tensors& batch : batches) {
      EXPECT_TRUE(Identical(batch[1][{Slice{}, 0}], Read(batch[0] * 2)));
      std::ranges::copy(batch[0].to_vector<int64_t>(), std::back_inserter(order));
    }
    EXPECT_TRUE(std::ranges::is_permutation(order, arange(100).to_vector<int64_t>()));
  }
  EXPECT_NE(orders[0], orders[1]);
}

TEST(Batches, EachOrderIsAsLikely) {
  Batches batches(3, [](const Rows& rows) { return Tensors{tensor(rows[0] * 3 + rows[1])}; },
                  {.ahead = 0});
  std::map<int, int> counts;
  for (int i = 0; i < 3000; ++i) ++counts[batches.next()[0].item<int>()];
  EXPECT_EQ(counts.size(), 6);
  for (const auto [order, count] : counts) EXPECT_NEAR(count, 500, 80) << order;
}

TEST(Batches, ARunResumesWithTheSameRowsAndDraws) {
  const std::vector<int64_t> generator = random::state().to_vector<int64_t>();
  for (const int stop : {0, 3, 4, 9}) {
    Batches run(10, Noisy, {.batch_size = 3, .seed = 5}),
        resumed(10, Noisy, {.batch_size = 3, .seed = 5, .ahead = 0});
    for (int i = 0; i < stop; ++i) run.next();
    resumed.next();
    resumed.restore(run.state());
    EXPECT_EQ(resumed.epoch() * 4 + resumed.index(), stop);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Epoch(resumed), Epoch(run));
  }
  EXPECT_EQ(random::state().to_vector<int64_t>(), generator);
}

TEST(Batches, ALoopThatBreaksGoesOnWhereItWas) {
  Batches batches({arange(3)}, {.batch_size = 1, .shuffle = false});
  for (const Tensors& batch : batches) {
    if (batch[0].item<int>() == 1) break;
  }
  EXPECT_EQ(Epoch(batches), std::vector<Rows>{{2}});
}

TEST(Batches, AnotherThreadWorksSoFarAheadAndNoFurther) {
  std::atomic<int> calls = 0;
  std::latch four_started(4);
  const std::thread::id caller = std::this_thread::get_id();
  const Defaults doubles(f64);
  {
    Batches batches(100,
                    [&](const Rows&) {
                      EXPECT_NE(std::this_thread::get_id(), caller);
                      if (++calls <= 4) four_started.count_down();
                      return Tensors{exp(random::normal({2}))};
                    },
                    {.batch_size = 1, .ahead = 3});
    const Tensor first = batches.next()[0];
    EXPECT_TRUE(first.is_evaluated());
    EXPECT_EQ(first.dtype(), f64);
    four_started.wait();
  }
  EXPECT_EQ(calls, 4);
}

TEST(Batches, AFailureComesAtItsBatchAndLosesNone) {
  std::atomic<bool> fails = true;
  Batches batches(4,
                  [&](const Rows& rows) {
                    if (fails && rows[0] % 2 == 1) throw std::runtime_error("unreadable");
                    return Tensors{tensor(rows)};
                  },
                  {.batch_size = 1, .shuffle = false});
  batches.next();
  EXPECT_ERROR(batches.next(), std::runtime_error, "unreadable");
  batches.skip();
  batches.next();
  EXPECT_ERROR(batches.next(), std::runtime_error, "unreadable");
  fails = false;
  EXPECT_EQ(Epoch(batches), std::vector<Rows>{{3}});
}

TEST(Batches, BadInput) {
  EXPECT_ERROR_HERE(Batches({ones({3}), ones({4, 2})}), ShapeError, "(3,)", "(4, 2)");
  EXPECT_ERROR_HERE(Batches({tensor(1)}), ShapeError, "()");
  EXPECT_ERROR_HERE(Batches(Tensors()), ValueError, "one tensor");
  EXPECT_ERROR_HERE(Batches({ones({0})}), ValueError, "at least 1");
  EXPECT_ERROR_HERE(Batches({ones({3})}, {.batch_size = 0}), ValueError, "at least 1");
  EXPECT_ERROR_HERE(Batches({ones({3})}, {.drop_last = true}), ValueError, "no batch");
  Batches batches({ones({3})});
  EXPECT_ERROR_HERE(batches.restore(Batches({ones({4})}).state()), ValueError, "rows = 4");
  EXPECT_ERROR_HERE(batches.restore(Batches({ones({3})}, {.seed = 2}).state()), ValueError, "seed");
  EXPECT_ERROR_HERE(batches.restore(ones({6})), ValueError, "state()");
}

}  // namespace
}  // namespace lull::test

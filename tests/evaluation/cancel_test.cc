// request_cancel stops a flush between kernels, and loses nothing.
#include <atomic>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Cancel, StopsOneFlushAndLeavesItsValuesPending) {
  const Tensor x = tensor({1.0, 2.0}), y = x * 2;
  request_cancel();
  EXPECT_TRUE(Is(x, {1, 2}));  // It needs no flush.
  EXPECT_ERROR_HERE(eval(y), Cancelled, "eval", "cancelled");
  EXPECT_FALSE(y.is_evaluated());
  EXPECT_FALSE(withdraw_cancel());
  EXPECT_TRUE(Is(y, {2, 4}));
}

TEST(Cancel, CanBeWithdrawn) {
  request_cancel();
  EXPECT_TRUE(withdraw_cancel());
  EXPECT_TRUE(Is(ones({2}) + 1, {2, 2}));
}

TEST(Cancel, KeepsPendingWritesAndDropsAWholeUpdate) {
  Variable counter(tensor(0.0), /*trainable=*/false);
  const Variable w(tensor({1.0, 2.0}));
  optim::Adam adam({w}, {.learning_rate = 0.5});
  counter += 1;
  const Tensor loss = sum(w);
  request_cancel();
  EXPECT_ERROR_HERE(adam.minimize(loss), Cancelled, "minimize");
  EXPECT_TRUE(Is(w, {1, 2}));
  EXPECT_EQ(counter.item(), 1);
  adam.minimize(sum(w));
  EXPECT_TRUE(Is(w, {0.5, 1.5}));  // Adam's first step is the learning rate.
}

TEST(Cancel, WaitsForAReadWhenRecordingComputes) {
  const ScopedConfig eager({.eager = true});
  request_cancel();
  const Tensor y = exp(zeros({2})) + 1;
  EXPECT_ERROR_HERE(eval(y), Cancelled, "eval");
  EXPECT_TRUE(Is(y, {2, 2}));
}

// Whenever the requests land, each step either happens whole or throws and changes nothing.
TEST(Cancel, AtAnyMomentLeavesTrainingExact) {
  const Tensor x = Stored({64, 96}), first = Stored({96, 96}, 2), second = Stored({96, 96}, 3);
  const auto train = [&](int& cancellations) {
    const Variable a(first / 10), b(second / 10);
    optim::Adam adam({a, b});
    for (int step = 0; step < 300;) {
      try {
        const Step graph;
        adam.minimize(mean(square(tanh(matmul(x, a)) - tanh(matmul(x, b)))));
        ++step;
      } catch (const Cancelled&) {
        ++cancellations;
      }
    }
    return std::pair(a, b);
  };
  int cancellations = 0;
  const auto [a, b] = train(cancellations);
  std::atomic<bool> done = false;
  request_cancel();
  std::thread interrupter([&] {
    for (int i = 0; !done; ++i) {
      std::this_thread::sleep_for(std::chrono::microseconds(100 + i % 7 * 150));
      if (i < 2000) request_cancel();
    }
  });
  const auto [a_again, b_again] = train(cancellations);
  done = true;
  interrupter.join();
  withdraw_cancel();
  EXPECT_GT(cancellations, 0);
  EXPECT_TRUE(Identical(a_again, Read(a)));
  EXPECT_TRUE(Identical(b_again, Read(b)));
}

}  // namespace
}  // namespace lull::test

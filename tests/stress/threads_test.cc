// Tensors, variables and guards under several of the user's threads.
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <cmath>
#include <functional>
#include <latch>
#include <set>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

constexpr int kThreads = 8;

// Runs body(0) to body(kThreads - 1) at once.
void Together(const std::function<void(int)>& body) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(body(i));
    });
  }
}

TEST(Threads, ReadersOfAPendingValueShareTheWork) {
  for (int round = 0; round < 20; ++round) {
    const Tensor x = ToTensor({{200, 200}, Values(40'000, 1)});
    const Tensor shared = matmul(x, x);
    std::atomic<size_t> matmuls = 0;
    Together([&](int i) {
      matmuls += MatmulsOf([&] { EXPECT_EQ(max(shared + i).item(), 200 + i); }).size();
    });
    EXPECT_EQ(matmuls, 1);
  }
}

TEST(Threads, ReadersOfAFailedValueAllGetItsError) {
  for (int round = 0; round < 20; ++round) {
    const Tensor bad = take(ones({3}), tensor(731));
    Together([&](int i) { EXPECT_ERROR((bad + i).item(), ValueError, "731"); });
  }
}

TEST(Threads, WritesAreAtomic) {
  Variable counter(tensor(0)), pair(zeros({2}));
  Together([&](int) {
    for (int i = 1; i <= 500; ++i) {
      Step step;
      counter += 1;
      pair += tensor({1.0, -1.0});
      if (i % 7 == 0) {
        EXPECT_GE(counter.item(), i);
        EXPECT_EQ(sum(pair).item(), 0);
      }
    }
  });
  EXPECT_EQ(counter.item(), 500 * kThreads);
  EXPECT_EQ(counter.version(), 500 * kThreads);
  EXPECT_TRUE(Is(pair, {500 * kThreads, -500 * kThreads}, kExact));
}

TEST(Threads, GuardsAreNotInherited) {
  Step step("of_the_main_thread");
  NoGrad no_grad;
  Defaults wide(f64);
  Together([](int) {
    const Tensor x = watch(tensor(3.0));
    EXPECT_EQ(x.dtype(), f32);
    EXPECT_EQ(gradient(x * x, x).item(), 6);
    EXPECT_FALSE(Throws([] { eye(2)[5]; }, typeid(ValueError), {"of_the_main_thread"}));
  });
}

TEST(Threads, PendingValuesOutliveTheirThread) {
  const int64_t nodes = memory().nodes;
  Tensors made(kThreads);
  Together([&](int i) {
    Step step;
    made[i] = tensor(i) * 2 + 1;
  });
  EXPECT_TRUE(Is(stack(made), {1, 3, 5, 7, 9, 11, 13, 15}));
  made.clear();
  EXPECT_EQ(memory().nodes, nodes);
}

TEST(Threads, OnePlanRunsOnSeveralThreadsWithSharedHistory) {
  const Variable w(ones({64, 64}));
  const Tensor doubled = w * 2;
  Together([&](int thread) {
    for (int i = 0; i < 50; ++i) {
      Step step;
      const int scale = 100 * thread + i;
      const Tensor dw = gradient(sum(relu(matmul(full({32, 64}, scale), doubled) + 1)), w);
      ASSERT_TRUE(Matches(dw, {{64, 64}, Values(4096, 64.0 * scale)}, kExact));
    }
  });
}

TEST(Threads, DrawsFromOneGeneratorDiffer) {
  std::vector<Values> draws(100 * size_t{kThreads});
  Together([&](int thread) {
    for (int i = 0; i < 100; ++i) draws[100 * thread + i] = Read(random::uniform({4})).data;
  });
  EXPECT_EQ(std::set<Values>(draws.begin(), draws.end()).size(), draws.size());
}

TEST(Threads, FlushRunsNoneOfTheUsersTasksWhileItWaits) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot see the order that this test's own TBB gives";
#endif
  static thread_local bool inside_a_task = false;
  const Tensor x = ToTensor({{256, 256}, Values(65'536, 1)}), shared = matmul(x, x);
  Variable total(tensor(0));
  tbb::task_arena(kThreads).execute([&] {
    tbb::parallel_for(0, 64, [&](int i) {
      EXPECT_FALSE(std::exchange(inside_a_task, true));
      Step step;
      EXPECT_EQ(max(matmul(shared, x * i) + matmul(x, x + 1)).item(), 65'536 * i + 512);
      total += i;
      inside_a_task = false;
    });
  });
  EXPECT_EQ(total.item(), 63 * 32);
}

// Updates run in place, so a reader would see a torn value if one overwrote what it holds.
TEST(Threads, TrainersAndReadersShareVariables) {
  Variable w(zeros({64, 64})), table(zeros({8, 512}), false);
  Together([&](int) {
    optim::Sgd sgd({w}, {.learning_rate = 1});
    for (int i = 0; i < 300; ++i) {
      const Step step;
      sgd.minimize(-sum(w));
      table.scatter_add(tensor({3}), ones({512}));
      const Tensor weights = w, row = table[3];
      EXPECT_TRUE((max(weights) == min(weights)) & (max(row) == min(row)));
    }
  });
  EXPECT_TRUE(all_of(w == 300 * kThreads) & all_of(table[3] == 300 * kThreads));
}

// A reader computes a pending version that it meets, and this one would succeed by itself.
TEST(Threads, AReaderCannotCommitAPartOfAnUpdateThatFails) {
  Variable good(zeros({4})), other(zeros({4}));
  Together([&](int thread) {
    optim::Sgd sgd({good, other}, {.learning_rate = 1});
    for (int i = 0; i < 1000; ++i) {
      const Step step;
      if (thread % 4 != 0) {
        ASSERT_EQ(sum(good).item(), 0);
      } else {
        EXPECT_ERROR(sgd.apply({ones({4}), take(ones({2, 4}), tensor(731))}), ValueError, "731");
      }
    }
  });
  EXPECT_TRUE(Is(good, {0, 0, 0, 0}, kExact));
}

TEST(Threads, UpdatesInOppositeOrdersDoNotDeadlock) {
  Variable a(zeros({4})), b(zeros({4}));
  Together([&](int thread) {
    optim::Sgd sgd(thread % 2 == 0 ? Variables{a, b} : Variables{b, a}, {.learning_rate = 1});
    for (int i = 0; i < 200; ++i) {
      const Step step;
      sgd.minimize(-sum(a) - 2 * sum(b));
    }
  });
  EXPECT_TRUE(all_of(a == 200 * kThreads) & all_of(b == 400 * kThreads));
}

TEST(Threads, ASnapshotIsOfOneStep) {
  const Parameters parameters;
  for (int i = 0; i < 8; ++i) parameters.get(std::to_string(i), {}, init::zeros());
  const Variables all = parameters.trainable();
  optim::Sgd sgd(all, {.learning_rate = 1});
  Together([&](int thread) {
    for (int i = 0; i < 400; ++i) {
      const Step step;
      if (thread == 0) {
        sgd.apply(Tensors(8, tensor(-1.0)));
      } else if (thread % 2 == 0) {
        const NamedTensors state = parameters.state();
        ASSERT_EQ(state.at("0").item(), state.at("7").item());
      } else {
        const NamedTensors state = training_state(parameters, sgd);
        ASSERT_EQ(state.at("parameters.0").item(), state.at("optimizer.7.step").item());
      }
    }
  });
}

// The plans and the memo are shared, and are emptied meanwhile.
TEST(Threads, InferenceOnSharedWeights) {
  const Array weights = Sample({96, 96}, f32, -1, 1), inputs = Sample({8, 96}, f32, -1, 1, 2);
  const Array expected = Map(MatMul(inputs, weights, Dot), [](double x) { return std::tanh(x); });
  const Variable w(ToTensor(weights));
  const Tensor x = ToTensor(inputs);
  Together([&](int thread) {
    const NoGrad no_grad;
    for (int i = 0; i < 100; ++i) {
      const Step step;
      const int64_t rows = 1 + (thread + i) % 8;
      Tensor y = tanh(matmul(x[Slice{0, rows}], w));
      if (i % 5 == 0) y = eval_async({y}).get()[0];
      ASSERT_TRUE(Matches(y, Take(expected, Range(0, rows), 0), {1e-5, 0}));
      if (thread == 0 && i % 20 == 0) clear_caches();
      if (thread == 1 && i % 20 == 0) {
        EXPECT_GT(memory().bytes, 0);
      }
    }
  });
}

}  // namespace
}  // namespace lull::test

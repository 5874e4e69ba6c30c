// Two GPUs in one process. On real hardware it needs two.
#include <thread>

#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

TEST(TwoGpus, EachHasItsOwnTensorsAndMemory) {
  const int64_t before = memory(Gpu(0)).bytes;
  const Tensor x = arange(4, {f32, Gpu(1)}) * 2;
  EXPECT_EQ(x.device(), Gpu(1));
  EXPECT_TRUE(Is(x, {0, 2, 4, 6}));
  EXPECT_GE(memory(Gpu(1)).bytes, 16);
  EXPECT_EQ(memory(Gpu(0)).bytes, before);
  EXPECT_ERROR_HERE(x + ones({4}, Gpu(0)), ShapeError, "cuda:0", "cuda:1");
}

TEST(TwoGpus, TheSameProgramRunsOnEachInTurn) {
  const auto run = [](Device device, uint64_t seed) {
    const Defaults on(device);
    const Tensor image = conv2d(Data({1, 4, 5, 5}, f32, seed), Data({4, 4, 2, 2}));
    return softmax(matmul(image, image));
  };
  for (int step = 0; step < 8; ++step) {
    EXPECT_TRUE(Matches(run(Gpu(step % 2), step), Read(run(Cpu(), step)), {1e-4, 1e-4}));
  }
}

TEST(TwoGpus, ACopyWaitsForItsSourceAndKeepsIt) {
  Tensors copies;
  for (int i = 0; i < 10; ++i) copies.push_back(Started((arange(3, {f32, Gpu(0)}) + i).to(Gpu(1))));
  // Runs the first GPU's later work, which reuses whatever it may.
  EXPECT_TRUE(Is(arange(3, Gpu(0)) + 100, {100, 101, 102}));
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(Is(copies[i], {i, i + 1, i + 2}));
}

TEST(TwoGpus, ACopyIsNotOvertakenByAWriteInPlace) {
  Variable v(arange(3, {f32, Gpu(0)}) + 1);
  eval(v);
  const Tensor copy = Started(stop_gradient(v).to(Gpu(1)));
  v += 10;
  EXPECT_TRUE(Is(v, {11, 12, 13}));
  EXPECT_TRUE(Is(copy, {1, 2, 3}));
}

TEST(TwoGpus, NorByAWriteInTheSameFlush) {
  Variable v(arange(3, {f32, Gpu(0)}) + 1, /*trainable=*/false);
  eval(v);
  const Tensor copy = v.value().to(Gpu(1));
  v += 10;
  Started(copy);
  EXPECT_TRUE(Is(v, {11, 12, 13}));
  EXPECT_TRUE(Is(copy, {1, 2, 3}));
}

TEST(TwoGpus, AModelThatSpansThemTrains) {
  const auto train = [](Device first, Device second) {
    const Variable a(Stored({6, 4}).to(first)), b(Stored({3, 6}, 2).to(second));
    optim::Adam adam({a, b}, {.learning_rate = 0.05, .max_norm = 1});
    for (int step = 0; step < 8; ++step) {
      const Tensor hidden = tanh(linear(Stored({2, 4}, step).to(first), a)).to(second);
      adam.minimize(cross_entropy(linear(hidden, b), tensor({step % 3, 1}, second)));
    }
    return concat({flatten(a).to(Cpu()), flatten(b).to(Cpu())});
  };
  EXPECT_TRUE(Matches(train(Gpu(0), Gpu(1)), Read(train(Cpu(), Cpu())), {1e-5, 1e-4}));
}

TEST(TwoGpus, ThreadsCopyBothWaysAtOnce) {
  const auto pass = [](int from) {
    Tensor x = zeros({4}, Gpu(from));
    for (int i = 1; i <= 50; ++i) x = Started(stop_gradient(x + 1).to(Gpu((from + i) % 2)));
    EXPECT_TRUE(Is(x, {50, 50, 50, 50}));
  };
  const std::jthread other(pass, 1);
  pass(0);
}

}  // namespace
}  // namespace lull::test

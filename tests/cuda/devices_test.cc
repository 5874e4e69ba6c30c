// One GPU beside the CPU: copies, flushes and gradients that span both, threads, and memory.
#include <thread>
#include <utility>
#include <vector>

#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

TEST(Transfers, KeepEveryTypeAndLayout) {
  for (const DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{}, {0, 3}, {1}, {5, 7}}) {
      const Array values = Sample(shape, dtype, -100, 100);
      const Tensor there = ToTensor(values, dtype, Layout::transposed).to(Gpu());
      EXPECT_EQ(there.device(), Gpu());
      EXPECT_TRUE(Matches(there, dtype, values));
      EXPECT_EQ(there.to(Cpu()).device(), Cpu());
      EXPECT_TRUE(Matches(there.to(Cpu()), dtype, values));
    }
  }
  EXPECT_TRUE(Matches(tensor({1.5, -2.5}).to({i32, Gpu()}), i32, {{2}, {1, -2}}));
}

TEST(Transfers, OfSeveralPinnedPieces) {
  const Tensor x = arange(5'000'003, i32);
  const Tensor there = x.to(Gpu());
  eval(there);
  EXPECT_TRUE(all_of(there.to(Cpu()) == x).item<bool>());
}

// The pool hands out a range again while kernels that read it have yet to run.
TEST(Transfers, DoNotOvertakeKernelsOrEachOther) {
  Tensors results;
  for (int i = 0; i < 20; ++i) {
    const Tensor x = Started(from_data(std::vector<float>(100, i), {100}, Gpu()));
    results.push_back(Started(x * 2));
  }
  for (int i = 0; i < 20; ++i) EXPECT_EQ(results[i].to_vector(), std::vector<float>(100, 2 * i));
}

TEST(Transfers, ReadBorrowedMemoryBeforeItIsGivenBack) {
  std::vector<float> host = {1, 2, 3};
  const Tensor y = Started(borrow(host, {3}, [&] { host.assign(3, -1); }).to(Gpu()) * 2);
  EXPECT_EQ(host[0], -1);
  EXPECT_TRUE(Is(y, {2, 4, 6}));
}

TEST(Transfers, ServeSpansAndPrinting) {
  const Tensor x = tensor({1.5, 2.5}, Gpu()) * 2;
  const Span<float> span = as_span(x);
  EXPECT_EQ(std::vector(span.begin(), span.end()), (std::vector<float>{3, 5}));
  EXPECT_EQ(Describe(x), Describe(x.to(Cpu())));
}

TEST(MixedFlushes, GoBackAndForthInOneFlush) {
  const auto run = [](Device other, uint64_t seed) {
    const Tensor x = Stored({4, 4}, seed);
    const Tensor a = matmul(x.to(other), (x + 1).to(other));
    const Tensor b = tanh(a.to(Cpu())) + x * x;
    return Tensors{sum(b.to(other) * a, 0), b, exp(x)};
  };
  for (int seed = 1; seed <= 4; ++seed) {
    const Tensors expected = run(Cpu(), seed), mixed = run(Gpu(), seed);
    EXPECT_EQ(StatsOf([&] { eval(mixed); }).flushes, 1);
    for (size_t i = 0; i < mixed.size(); ++i) {
      EXPECT_EQ(mixed[i].device(), i == 0 ? Gpu() : Cpu());
      EXPECT_TRUE(Matches(mixed[i], Read(expected[i]), {1e-5, 1e-5}));
    }
  }
}

TEST(MixedFlushes, GradientsComeBackToTheirTargets) {
  const Tensor x = watch(tensor({1.0, 2.0})), w = watch(tensor({3.0, 4.0}, Gpu()));
  const Tensor y = sum((pow(x.to(Gpu()), 3) * w).to(Cpu()) + x);
  const Tensors first = gradients(y, {x, w});
  EXPECT_EQ(first[0].device(), Cpu());
  EXPECT_EQ(first[1].device(), Gpu());
  EXPECT_TRUE(Is(first[0], {10, 49}));
  EXPECT_TRUE(Is(first[1], {1, 8}));
  EXPECT_TRUE(Is(gradient(sum(first[0]), w), {3, 12}));
}

TEST(MixedFlushes, OneOptimizerUpdatesBothOrNeither) {
  const auto train = [](Device other) {
    const Variable near(Stored({3, 4})), far(Stored({5, 4}, 2).to(other));
    optim::Adam adam({near, far}, {.learning_rate = 0.1, .max_norm = 0.5});
    const auto step = [&](int row, int label) {
      const Tensor hidden = take(near, tensor({row, 1})).to(other);
      const Tensor loss = cross_entropy(linear(hidden, far), tensor({label, 2}, other));
      adam.minimize(loss);
      return loss.item();
    };
    for (int i = 0; i < 4; ++i) step(0, 4);
    EXPECT_ERROR(step(0, 55), ValueError, "55");
    EXPECT_ERROR(step(66, 4), ValueError, "66");
    step(2, 0);
    return concat({near, far.to(Cpu())});
  };
  EXPECT_TRUE(Matches(train(Gpu()), Read(train(Cpu())), {1e-5, 1e-5}));
}

TEST(MixedFlushes, AFailureCrossesACopyAndSparesTheRest) {
  const Tensor x = tensor({1.0, 2.0}, Gpu());
  const Tensor bad = take(x, tensor({44}, Gpu())).to(Cpu()) + 1, good = (x * 2).to(Cpu()) + 1;
  EXPECT_ERROR(eval({bad, good}), ValueError, "44");
  EXPECT_ERROR(bad.item(), ValueError, "44");
  EXPECT_TRUE(Is(good, {3, 5}));
}

// The view is the input's own buffer, and the part that could overwrite that comes later.
TEST(MixedFlushes, AViewThatGoesAcrossKeepsItsInputIntact) {
  for (const auto& [home, away] : {std::pair(Gpu(), Cpu()), {Cpu(), Gpu()}}) {
    SCOPED_TRACE(Describe("on", home));
    Tensor x = tensor({1.0F, 2.0F, 3.0F, 4.0F}, home) * 10;
    eval(x);
    const Tensor view = transpose(reshape(x, {1, 4}));
    x = x + sum(view.to(away)).to(home);
    eval({view, x});
    EXPECT_TRUE(Is(x, {110, 120, 130, 140}));
    EXPECT_TRUE(Is(reshape(view, {4}), {10, 20, 30, 40}));
  }
}

TEST(MixedDevices, AreAnErrorAtTheCall) {
  const Tensor here = ones({2, 2}), there = ones({2, 2}, Gpu());
  EXPECT_ERROR_HERE(here + there, ShapeError, "cpu", "cuda:0");
  EXPECT_ERROR_HERE(matmul(there, here), ShapeError, "cpu", "cuda:0");
  EXPECT_ERROR_HERE(concat({here, there}), ShapeError, "cpu", "cuda:0");
  EXPECT_ERROR_HERE(take(there, tensor({0})), ShapeError, "cpu", "cuda:0");
  EXPECT_ERROR_HERE(cross_entropy(there, tensor({0, 1})), ShapeError, "cpu", "cuda:0");
  Variable v(there);
  EXPECT_ERROR_HERE(v.assign(here), ShapeError, "cpu", "cuda:0");
  EXPECT_ERROR_HERE(v += here, ShapeError, "cpu", "cuda:0");
  EXPECT_TRUE(Is(sum(v + here.to(Gpu())), 8));
}

TEST(MixedDevices, AGpuThatIsNotThere) {
  EXPECT_EQ(Gpu().why_unavailable(), "");
  EXPECT_FALSE(Gpu(99).available());
  EXPECT_ERROR_HERE(ones({2}).to(Gpu(99)), DeviceError, "cuda:99", "the driver sees");
  EXPECT_EQ(Device::best(), Gpu());
}

TEST(ParametersOnAGpu, MoveWithTheirGradientsAndRestoreFromAnywhere) {
  const Parameters parameters;
  const nn::Linear layer(parameters, 3, 2);
  const NamedTensors on_cpu = parameters.state();
  backward(sum(layer(ones({1, 3}))));
  parameters.to(Gpu());
  EXPECT_EQ(layer.weight.device(), Gpu());
  EXPECT_EQ(layer.bias.grad().device(), Gpu());
  optim::Sgd(parameters.trainable(), {.learning_rate = 1}).step();
  EXPECT_TRUE(Matches(layer.bias, Read(on_cpu.at("bias") - 1)));
  parameters.restore(on_cpu);
  EXPECT_EQ(layer.bias.device(), Gpu());
  EXPECT_TRUE(Identical(layer.bias, Read(on_cpu.at("bias"))));
}

// A new thread has no current context, and one may capture while the others launch and allocate.
TEST(Threads, ShareAGpuAPlanAndAVariable) {
  constexpr int kThreads = 4, kSteps = 25;
  const Tensor identity = eye(8, Gpu());
  Variable count(zeros({}, {i32, Gpu()}));
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int own = 1; own <= kThreads; ++own) {
      threads.emplace_back([&, own] {
        const Defaults on(Gpu());
        Variable w(zeros({own % 2 + 1, 8}));
        optim::Sgd sgd({w}, {.learning_rate = 1});
        for (int step = 1; step <= kSteps; ++step) {
          sgd.minimize(sum(take(matmul(w, identity), tensor({0}))) * -own);
          count += 1;
          if (step % 3 == 0) {
            EXPECT_EQ(max(w).item(), own * step);
          }
          if (own == 1 && step % 10 == 0) clear_caches();
        }
      });
    }
  }
  EXPECT_EQ(count.item(), kThreads * kSteps);
}

TEST(Threads, ReadAndDropWhatAnotherEnqueued) {
  Tensor x = Started(arange(100, {f32, Gpu()}) * 2);
  std::jthread([moved = std::move(x)] { EXPECT_EQ(moved.to_vector().back(), 198); }).join();
}

TEST(GpuMemory, IsCountedByDevice) {
  const Memory gpu = memory(Gpu()), cpu = memory(Cpu());
  {
    const Tensor x = arange(1000, {f32, Gpu()}) + 1;
    x.to_vector();
    EXPECT_EQ(memory(Gpu()).bytes - gpu.bytes, 4000);
    EXPECT_EQ(memory(Cpu()).bytes, cpu.bytes);
    EXPECT_EQ(memory().bytes, memory(Cpu()).bytes + memory(Gpu()).bytes);
  }
  EXPECT_EQ(memory(Gpu()).bytes, gpu.bytes);
  EXPECT_GE(memory(Gpu()).pooled_bytes, 4000);
  clear_caches();
  EXPECT_EQ(memory(Gpu()).pooled_bytes, 0);
}

TEST(GpuMemory, MoreThanAnyGpuHasIsAnError) {
  EXPECT_ERROR(eval(random::uniform({int64_t{1} << 37}, Gpu())), MemoryError, "cuda:0");
  EXPECT_TRUE(Is(ones({2}, Gpu()) + 1, {2, 2}));
}

}  // namespace
}  // namespace lull::test

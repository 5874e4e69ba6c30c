// checkpoint: a node that owns a sub-Program.
#include <cmath>
#include <cstdint>
#include <utility>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Checkpoint, HasTheValueAndDerivativesOfItsFunction) {
  int calls = 0;
  const Function cube = checkpoint([&](const Tensor& x) {
    ++calls;
    return x * x * x;
  });
  const Tensor x = watch(tensor({1.0, 2.0})), y = cube(x);
  EXPECT_TRUE(Is(y, {1, 8}));
  const Tensor first = gradient(sum(y), x);
  EXPECT_TRUE(Is(first, {3, 12}));
  EXPECT_TRUE(Is(gradient(sum(first), x), {6, 12}));
  EXPECT_EQ(calls, 1);
}

TEST(Checkpoint, NestsCapturesAndHasSeveralResults) {
  const Variable w(tensor(3.0));
  const Function inner = checkpoint([&](const Tensor& x) { return x * w + 1; });
  const MultiFunction outer = checkpoint([&](const Tensors& xs) {
    return Tensors{inner(xs[0]) * xs[1], xs[0], xs[0][1] > 0, 5 * xs[1]};
  });
  const Tensor a = watch(tensor({1.0, 2.0})), b = watch(tensor(7.0));
  const Tensors ys = outer({a, b});
  const Tensors grads = gradients(sum(ys[0]) + sum(ys[1]), {a, b, w});
  EXPECT_TRUE(Is(grads[0], {22, 22}));
  EXPECT_TRUE(Is(grads[1], 11));
  EXPECT_TRUE(Is(grads[2], 21));
  EXPECT_TRUE(Is(ys[2], true));
  EXPECT_TRUE(Is(ys[3], 35));
}

TEST(Checkpoint, DrawsTheSameDropoutMaskAgain) {
  const Tensor x = watch(ones({64}));
  const Tensor y =
      checkpoint([](const Tensor& h) { return h * random::bernoulli(0.5, {64}) * 2; })(x);
  const Array output = Read(y);
  EXPECT_TRUE(Matches(gradient(sum(y), x), output, kExact));
  EXPECT_GT(Sum(output.data), 0);
  EXPECT_LT(Sum(output.data), 128);
}

TEST(Checkpoint, ItsBodyIsPartOfThePlansKeyAndItsNumbersAreNot) {
  const Tensor x = tensor(8.0);
  const auto run = [&](Tensor (*op)(Input), double factor) {
    return checkpoint([&](const Tensor& h) { return op(h) * factor; })(x);
  };
  EXPECT_TRUE(Is(run(lull::log2, 1), 3));
  EXPECT_TRUE(Is(run(lull::log, 1), std::log(8)));
  EXPECT_EQ(StatsOf([&] { EXPECT_TRUE(Is(run(lull::log2, 2), 6)); }).plans_built, 0);
}

TEST(Checkpoint, ReportsErrorsAndKeepsWritesOfItsFunction) {
  Variable count(tensor(0), false);
  const Function pick = checkpoint([&](const Tensor& x) {
    count += 1;
    return take(x * 2, tensor({731}));
  });
  EXPECT_ERROR(eval(pick(ones({3}))), ValueError, "take", "731");
  EXPECT_TRUE(Is(count, 1));
  EXPECT_ERROR(checkpoint([](const Tensor&) { return Tensor(); })(ones({3})), ValueError,
               "undefined");
}

TEST(Checkpoint, TradesMatmulsForMemory) {
  const Variable w(Stored({64, 64}) / 4);
  const Tensor x = Stored({8192, 64});
  const Function block = [&](Tensor h) {
    for (int layer = 0; layer < 8; ++layer) h = tanh(matmul(h, w));
    return h;
  };
  struct Run {
    Array grad;
    int64_t peak;
    size_t matmuls;
  };
  const auto run = [&](const Function& f) {
    const Step step;
    Tensor h = x;
    for (int i = 0; i < 8; ++i) h = f(h);
    reset_peak_memory();
    const size_t matmuls = MatmulsOf([&] { backward(mean(h)); }).size();
    return Run{Read(w.grad()), memory().peak_bytes, matmuls};
  };
  const Run plain = run(block), thrifty = run(checkpoint(block));
  EXPECT_TRUE(Matches(ToTensor(thrifty.grad), plain.grad));
  EXPECT_EQ(thrifty.matmuls, plain.matmuls + 64);
  EXPECT_LT(thrifty.peak, plain.peak / 2);
}

struct Deep {
  Tensors grads;
  int64_t peak;
  size_t matmuls;
};

// 64 layers with dropout. Each activation is 2 MB, and all the weights are 1 MB.
Deep RunDeep(bool automatic, bool read_first) {
  Variables weights;
  for (int layer = 0; layer < 64; ++layer) weights.emplace_back(Stored({64, 64}, layer) / 4);
  const Tensor x = Stored({8192, 64});
  eval(Tensors(weights.begin(), weights.end()));
  const int64_t before = memory().bytes;
  reset_peak_memory();
  random::seed(3);
  const size_t matmuls = MatmulsOf([&] {
                           const AutoCheckpoint guard(automatic);
                           const Step step;
                           Tensor h = x;
                           for (const Variable& weight : weights)
                             h = dropout(tanh(linear(h, weight)), 0.1);
                           const Tensor loss = mean(square(std::exchange(h, {})));
                           if (read_first) eval(loss);
                           backward(loss);
                         }).size();
  Deep deep{.peak = memory().peak_bytes - before, .matmuls = matmuls};
  for (const Variable& weight : weights) deep.grads.push_back(weight.grad());
  return deep;
}

TEST(AutoCheckpoint, TakesAQuarterOfTheMemoryForLessThanOneMoreForwardPass) {
  const Deep plain = RunDeep(false, false);
  for (const bool read_first : {false, true}) {
    const Deep thrifty = RunDeep(true, read_first);
    EXPECT_LT(thrifty.peak, plain.peak / 4);
    EXPECT_LT(thrifty.matmuls, plain.matmuls + (read_first ? 128 : 64));
    for (size_t i = 0; i < plain.grads.size(); ++i)
      EXPECT_TRUE(Identical(thrifty.grads[i], Read(plain.grads[i]))) << i;
  }
}

TEST(AutoCheckpoint, LeavesResidualsChecksAndSecondDerivativesRight) {
  const Tensor table = watch(Stored({8, 4}));
  const auto derivatives = [&](bool automatic) {
    const AutoCheckpoint guard(automatic);
    random::seed(1);
    Tensor h = take(table, tensor({1, 5, 5}));
    const Tensor skip = h;
    for (int layer = 0; layer < 12; ++layer)
      h = h + dropout(softmax(matmul(h, table[Slice(0, 4)])), 0.2);
    const Tensor first = gradient(sum(h * skip), table);
    return stack({first, gradient(sum(square(first)), table)});
  };
  EXPECT_TRUE(Matches(derivatives(true), Read(derivatives(false)), {1e-4, 1e-4}));
}

TEST(Checkpoint, SavesMemoryBeforeACustomGradientToo) {
  const Variable w(Stored({32, 32}) / 4);
  const Tensor x = Stored({2048, 32});
  const auto same = custom_gradient([](const Tensors& xs) -> Custom {
    return {xs[0], [](const Tensor& dy) { return Tensors{dy}; }};
  });
  const Function block = [&](Tensor h) {
    for (int layer = 0; layer < 30; ++layer) h = tanh(matmul(h, w));
    return same({h});
  };
  const auto peak_of = [&](const Function& f) {
    const Step step;
    reset_peak_memory();
    backward(mean(f(x)));
    return memory().peak_bytes;
  };
  const int64_t plain = peak_of(block);
  const Array expected = Read(w.grad());
  EXPECT_LT(peak_of(checkpoint(block)), plain * 2 / 3);
  EXPECT_TRUE(Matches(w.grad(), expected));
}

TEST(AutoCheckpoint, SavesMemoryInASmallNetworkToo) {
  const Variable w(Stored({16, 16}) / 4);
  const Tensor x = Stored({256, 16});
  const auto peak_with = [&](bool on) {
    const Step step;
    const AutoCheckpoint guard(on);
    Tensor h = x;
    for (int layer = 0; layer < 64; ++layer) h = tanh(matmul(h, w));
    reset_peak_memory();
    backward(mean(h));
    return memory().peak_bytes;
  };
  EXPECT_LT(peak_with(true), peak_with(false) / 2);
}

}  // namespace
}  // namespace lull::test

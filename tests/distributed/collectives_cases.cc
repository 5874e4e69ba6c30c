// Collectives and their derivatives against closed forms. Every rank runs these in step.
#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace distributed;

// 1 + 2 + ... + world_size.
double Triangle() { return world_size() * (world_size() + 1) / 2.0; }

// Rank r has (r + 1) times this.
Array Base(const Dims& shape) {
  return Map(Iota(shape), [](double i) { return static_cast<int>(i) % 7; });
}
Array Times(const Array& x, double factor) {
  return Map(x, [&](double e) { return e * factor; });
}

TEST(Collectives, EveryTypeAndLayout) {
  const int64_t n = world_size();
  const Array base = Base({2 * n, 3});
  Array joined = base;
  for (int other = 1; other < n; ++other) joined = Concat(joined, Times(base, other + 1), 0);
  for (const DType dtype : {u8, i8, i32, i64, f16, bf16, f32, f64}) {
    SCOPED_TRACE(dtype);
    const Layout layout = kLayouts[(static_cast<int>(dtype) + rank()) % 4];
    const Tensor x = ToTensor(Times(base, rank() + 1), dtype, layout);
    const Array total = Times(base, Triangle());
    EXPECT_TRUE(Matches(all_reduce(x), dtype, total));
    EXPECT_TRUE(Matches(all_reduce(x, Combine::mean), Times(base, (world_size() + 1) / 2.0)));
    EXPECT_TRUE(Matches(all_reduce(x, Combine::max), dtype, Times(base, world_size())));
    EXPECT_TRUE(Matches(all_reduce(x, Combine::min), dtype, base));
    EXPECT_TRUE(Matches(all_gather(x), dtype, joined));
    EXPECT_TRUE(
        Matches(reduce_scatter(x), dtype, Take(total, Range(2L * rank(), 2L * rank() + 2), 0)));
    EXPECT_TRUE(Matches(broadcast(x, world_size() - 1), dtype, Times(base, world_size())));
    EXPECT_TRUE(Matches(barrier(x), dtype, Times(base, rank() + 1)));
  }
}

TEST(Collectives, ScalarsBooleansNansAndNothing) {
  EXPECT_TRUE(Matches(all_gather(tensor(rank())), Iota({world_size()})));
  EXPECT_TRUE(
      Is(all_reduce(tensor({rank() == world_size() - 1, false}), Combine::max), {true, false}));
  EXPECT_TRUE(Is(all_reduce(tensor({rank() == 0 ? kNan : 1.0}), Combine::max), {kNan}));
  EXPECT_EQ(all_gather(zeros({2, 0})).shape(), Shape({2 * world_size(), 0}));
  EXPECT_EQ(reduce_scatter(zeros({0, 3})).to_vector().size(), 0);
  barrier();
}

TEST(Collectives, BadArgumentsThrowAtTheCallAndHarmNothing) {
  EXPECT_ERROR_HERE(broadcast(ones({2}), world_size()), ValueError, "root");
  EXPECT_ERROR_HERE(reduce_scatter(tensor(1.0)), ShapeError, "axis 0");
  EXPECT_ERROR_HERE(all_reduce(tensor(true)), ShapeError, "booleans");
  EXPECT_ERROR_HERE(all_gather(Tensor()), ValueError, "undefined");
  EXPECT_ERROR(vmap([](const Tensor& x) { return all_reduce(x); })(ones({2})), ScopeError, "vmap");
  if (world_size() > 1) {
    EXPECT_ERROR_HERE(shard(ones({world_size() + 1})), ShapeError, "equal parts");
    EXPECT_ERROR(jacobian([](const Tensor& x) { return all_reduce(x); })(ones({2})), ScopeError,
                 "collective");
  }
  EXPECT_EQ(all_reduce(tensor(1)).item(), world_size());
}

TEST(Collectives, AreLazyAndAreNeitherMergedNorMemoized) {
  const Tensor same = Stored({256, 256});
  eval(all_reduce(same));
  Tensor pending;
  EXPECT_EQ(StatsOf([&] { pending = all_reduce(same * 2); }).kernels_run, 0);
  // For rank 0, both operands are one value, and nothing changes from step to step.
  for (int i = 1; i <= 5; ++i) {
    const Step step;
    const Tensor first = all_reduce(same), second = all_reduce(rank() == 0 ? same : same * i);
    const double factor = 1 + (world_size() - 1) * i - world_size();
    EXPECT_TRUE(Matches(second - first, Times(Read(same), factor), {1e-5, 1e-5}));
  }
}

// All have one shape, so a pair that met out of turn would give a wrong number, and no error.
TEST(Collectives, RanksReadWhatTheyLikeWhenTheyLike) {
  std::mt19937 shared(1), own(rank());
  std::vector<std::pair<Tensor, double>> held;
  for (int i = 0; i < 400; ++i) {
    std::optional<Step> step;
    if (own() % 2 == 0) step.emplace();
    const Tensor x = watch(full({4}, rank() + 1 + i));
    const double total = Triangle() + i * world_size();
    switch (shared() % 4) {
      case 0: held.emplace_back(all_reduce(x), total); break;
      case 1: held.emplace_back(broadcast(x, i % world_size()), i % world_size() + 1 + i); break;
      case 2:
        held.emplace_back(grad([](const Tensor& z) { return all_reduce(z) * z; })(x), 2 * total);
        break;
      default: {
        const Tensor a = all_reduce(x), b = all_reduce(2 * x);
        if (own() % 2 == 0) eval(own() % 2 == 0 ? a : b);
        held.emplace_back(gradient(own() % 2 == 0 ? a * x + 3 * b : 3 * b + a * x, x),
                          2 * total + 6 * world_size());
      }
    }
    while (!held.empty() && own() % 3 == 0) {
      const auto picked = held.begin() + static_cast<ptrdiff_t>(own() % held.size());
      if (own() % 2 == 0) {
        EXPECT_EQ(max(picked->first).item(), picked->second) << i;
      }
      held.erase(picked);
    }
  }
}

// Rank r's loss weighs its result by r + 1, and the gradient is that of all their losses.
TEST(Collectives, Gradients) {
  const int64_t n = world_size();
  const double weight = rank() + 1;
  for (const DType dtype : {f32, bf16}) {
    const Tensor x = watch(full({n}, weight, dtype));
    const auto slope = [&](const Tensor& y) { return gradient(y * weight, x); };
    const auto all = [&](double value) { return Array{{n}, Values(n, value)}; };
    EXPECT_TRUE(Matches(slope(all_reduce(x)), dtype, all(Triangle())));
    EXPECT_TRUE(Matches(slope(all_gather(x)), dtype, all(Triangle())));
    EXPECT_TRUE(
        Matches(slope(reduce_scatter(x)), dtype, Map(Iota({n}), [](double i) { return i + 1; })));
    EXPECT_TRUE(Matches(slope(broadcast(x)), dtype, all(rank() == 0 ? Triangle() : 0)));
    EXPECT_TRUE(
        Matches(slope(all_reduce(x, Combine::max)), dtype, all(rank() == n - 1 ? Triangle() : 0)));
    EXPECT_TRUE(Matches(slope(barrier(x)), dtype, all(weight)));
  }
}

TEST(Collectives, UnderOtherTransforms) {
  const double n = world_size(), total = Triangle();
  const Tensor x = watch(tensor(rank() + 1.0));
  const Function cube = [](const Tensor& z) { return pow(all_reduce(z), 3); };
  EXPECT_TRUE(Is(grad(grad(cube))(x), 6 * n * n * total));
  EXPECT_TRUE(Is(gradient(checkpoint(cube)(x), x), 3 * n * total * total));
  EXPECT_TRUE(
      Is(jvp([&](const Tensors& z) { return Tensors{cube(z[0])}; }, {x}, {tensor(1.0)}).second[0],
         3 * n * total * total));
  const auto twice = [](const Tensors&, const Tensors& s) { return LoopResult{{}, {s[0] * 2}}; };
  const auto times_eight = [&](const Tensor& z) { return scan(twice, {ones({3})}, {z}).states[0]; };
  const Tensor y = times_eight(all_reduce(times_eight(x)));
  EXPECT_TRUE(Is(gradient(y, x), 64 * n));
  EXPECT_TRUE(Is(y, 64 * total));
  const AutoCheckpoint thrifty;
  EXPECT_TRUE(Is(gradient(cube(x), x), 3 * n * total * total));
}

TEST(Collectives, OneThatACheckpointReturnsKeepsItsTurn) {
  const Tensor first = all_reduce(tensor(1.0));
  const Tensor second =
      checkpoint([](const Tensor& x) { return all_reduce(x); })(watch(tensor(10.0)));
  eval(rank() == 0 ? second : first);
  EXPECT_TRUE(Is(stack({first, second}), {world_size(), 10 * world_size()}));
}

TEST(Collectives, ARankWithAnEmptyBatchJoinsTheBackwardPass) {
  const Tensor w = watch(ones({2, 2}));
  const Tensor total = all_reduce(sum(matmul(ones({rank(), 2}), w), 0));
  EXPECT_TRUE(Matches(gradient(total, w), {{2, 2}, Values(4, rank() * world_size())}));
}

TEST(Collectives, PassBetweenDevicesInTurn) {
  const Tensor here = all_reduce(tensor(1));
  const Tensor on_host = all_reduce(here.to(Device::cpu()) + 1);
  const Tensor unrelated = all_reduce(tensor(5));
  EXPECT_EQ(unrelated.item(), 5 * world_size());
  EXPECT_EQ(on_host.item(), (world_size() + 1) * world_size());
}

TEST(Collectives, ShardsAndSeeds) {
  const Tensor data = arange(3 * world_size());
  EXPECT_TRUE(Is(shard(data), {3 * rank(), 3 * rank() + 1, 3 * rank() + 2}));
  random::seed(5);
  const double first = random::uniform({}).item();
  seed(5);
  const Tensor draws = all_gather(random::uniform({}));
  EXPECT_EQ(draws[0].item(), first);
  EXPECT_EQ(unique(draws).size(), world_size());
}

}  // namespace
}  // namespace lull::test

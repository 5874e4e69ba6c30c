// A long host loop runs as a scan does, and a flush that repeats is matched.
#include <regex>
#include <string>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

bool IsRolled(const Tensor& y) { return explain({y}).find("# rolled") != std::string::npos; }

Tensor Decay(Tensor y, const Tensor& rate, int trips) {
  for (int t = 0; t < trips; ++t) y = y * rate + 0.001 * t;
  return y;
}

TEST(RolledLoops, HaveTheValueAndTheSlopeOfTheSum) {
  const Tensor rate = watch(full({8}, 0.99, f64));
  const Tensor y = Decay(ones({8}, f64), rate, 500);
  double value = 1, slope = 0;
  for (int t = 0; t < 500; ++t) {
    slope = slope * 0.99 + value;
    value = value * 0.99 + 0.001 * t;
  }
  EXPECT_TRUE(IsRolled(y));
  Tensor got;
  EXPECT_LE(StatsOf([&] { got = gradient(sum(y), rate); }).kernels_run, 12);
  EXPECT_TRUE(Matches(got, {{8}, Values(8, slope)}, {0, 1e-12}));
  EXPECT_TRUE(Matches(y, {{8}, Values(8, value)}, {0, 1e-12}));
  const ScopedConfig scoped({.roll_loops = false});
  EXPECT_FALSE(IsRolled(Decay(ones({8}, f64), rate, 500)));
}

TEST(RolledLoops, PlanTheirBodiesOnceForAllTripCounts) {
  const Variable w(Stored({16, 16}) / 16), u(Stored({16, 8}) / 8);
  const Tensor inputs = Stored({400, 2, 8});
  eval({w, u});
  const auto train = [&](int trips) {
    return StatsOf([&] {
      const Step step;
      Tensor h = zeros({2, 16});
      for (int t = 0; t < trips; ++t) h = tanh(linear(inputs[t], u) + linear(h, w));
      backward(sum(h));
    });
  };
  EXPECT_EQ(train(100).plans_built, 3);  // The flush, and a body each way.
  for (const int trips : {101, 200, 400}) EXPECT_EQ(train(trips).plans_built, 1);
}

TEST(RolledLoops, SeeWhenTheIterationsStopAgreeingOnAnArgument) {
  const Tensor start = arange(7).to(f32);
  eval(start);
  const auto shifted = [&](int more) {
    Tensor y = start;
    for (int t = 0; t < 200; ++t) y = roll(y, t == 90 ? 1 + more : 1, 0) + 1;
    return y;
  };
  EXPECT_TRUE(IsRolled(shifted(0)));
  EXPECT_FALSE(IsRolled(shifted(1)));
  int64_t plans = 0;
  for (const int more : {0, 0, 0, 0, 1, 2, 0, 3}) {
    float first = 0;
    plans += StatsOf([&] { first = shifted(more).to_vector()[0]; }).plans_built;
    EXPECT_EQ(first, 200 + (7 - (200 + more) % 7) % 7) << more;
  }
  EXPECT_EQ(plans, 3);  // Rolled, with its body, and as it stands.
}

TEST(RolledLoops, LeaveLayersWithWeightsOfTheirOwn) {
  Variables layers;
  for (int i = 0; i < 200; ++i) layers.emplace_back(Stored({8, 8}));
  Tensor h = Stored({8, 8});
  for (const Variable& w : layers) h = tanh(linear(h, w));
  EXPECT_FALSE(IsRolled(h));
}

// Stacks of all the iterations would take over 100 MiB in each case.
TEST(RolledLoops, KeepNoStacksThatTheGradientDoesNotNeed) {
  constexpr int kTrips = 1000;
  const Tensor rate = watch(Stored({30'000}));
  const auto peak = [&](const std::function<Tensor()>& loss) {
    clear_caches();
    reset_peak_memory();
    const int64_t before = memory().bytes;
    gradient(loss(), rate);
    return memory().peak_bytes - before;
  };
  const auto truncated = [&] {
    Tensor y = rate;
    for (int t = 0; t < kTrips; ++t) y = tanh(stop_gradient(y) * rate);
    return sum(y);
  };
  const auto early = [&] {
    Tensor y = rate, loss;
    for (int t = 0; t < kTrips; ++t) {
      y = tanh(y * rate);
      if (t == 3) loss = sum(y);
    }
    return loss + sum(stop_gradient(y));
  };
  const auto with_equal_items = [&] {
    Tensor y = rate;
    for (int t = 0; t < kTrips; ++t) y = y * 0.5 + rate * 0.001;
    return sum(y);
  };
  EXPECT_LT(peak(truncated), 20 << 20);
  EXPECT_LT(peak(early), 20 << 20);
  EXPECT_LT(peak(with_equal_items), 40 << 20);
}

TEST(RolledLoops, LeaveValuesThatHaveNoAxisToSpare) {
  const Tensor start = ones(Shape(Dims(Shape::max_rank, 1)));
  Tensor y = start;
  Tensors all;
  for (int t = 0; t < 300; ++t) all.push_back(y = y + 1);
  eval(all);
  EXPECT_EQ(all[99].item(), 101);
}

// Pre-norm blocks with a table that all of them read, and a result that each leaves.
class Layers : public testing::Test {
 protected:
  static constexpr int kDepth = 24, kWidth = 128;

  Layers() {
    for (int i = 0; i < kDepth; ++i) weights_.push_back(Stored({kWidth, kWidth}, i + 1) / kWidth);
    eval(weights_);
  }

  Tensors Forward(const Tensor& ids, int bad_layer = -1) const {
    Tensor x = take(weights_[0], ids);
    const Tensor table = sin(x);
    Tensors results;
    for (int i = 0; i < kDepth; ++i) {
      const Tensor h = rms_norm(x, weights_[1][i] + 1);
      results.push_back(transpose(linear(rotary_embedding(h, {.offset = i % 2}), weights_[i])));
      x = x + 0.1 * i *
                  attention(h, table,
                            take(transpose(results.back()), ids * 0 + (i == bad_layer ? 999 : 0)));
    }
    results.push_back(x);
    return results;
  }

  Tensors weights_;
};

TEST_F(Layers, ThatAreEqualShareAPlan) {
  const NoGrad no_grad;
  for (const int length : {1, 7}) {
    const Tensor ids = arange(length);
    const Tensors got = Forward(ids), expected = Forward(ids);
    EXPECT_TRUE(std::regex_search(explain(got), std::regex("# layers: 2. pieces share . plans")))
        << explain(got);
    eval(got);
    const ScopedConfig scoped({.eager = true, .roll_loops = false});
    eval(expected);
    for (size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(Matches(got[i], Read(expected[i]), {1e-5, 1e-4})) << i;
  }
}

TEST_F(Layers, FailFromTheOneWithBadInputOn) {
  const Tensors results = Forward(arange(5), 17), sound = Forward(arange(5));
  EXPECT_ERROR(eval(results), ValueError, "999");
  EXPECT_TRUE(Matches(results[17], Read(sound[17]), {1e-5, 1e-4}));
  EXPECT_ERROR(eval(results[18]), ValueError, "999");
}

TEST_F(Layers, StayWholeIfTheirValuesWouldWaitForTheEnd) {
  const NoGrad no_grad;
  Tensor x = Stored({2048, kWidth});
  Tensors means;
  for (const Tensor& weight : weights_) {
    for (int i = 0; i < 8; ++i) x = tanh(x) * x + x;
    x = linear(x, weight);
    means.push_back(mean(x));
  }
  EXPECT_EQ(explain({x, stack(means)}).find("# layers"), std::string::npos);
}

TEST(RotaryEmbeddings, ShareTheirPendingTables) {
  const Tensor x = Stored({2, 3, 8});
  const auto turned = [&](int offset) { return rotary_embedding(x, {.offset = offset}); };
  Tensors all;
  const auto nodes = [&](int offset) {
    return StatsOf([&] { all.push_back(turned(offset)); }).nodes_recorded;
  };
  const int64_t first = nodes(5);
  EXPECT_LT(nodes(5), first / 2);
  EXPECT_EQ(nodes(6), first);
  eval(all);
  EXPECT_TRUE(Identical(all[1], Read(all[0])));
  EXPECT_TRUE(Identical(all[2], Read(turned(6))));
}

TEST(Batching, GoesOnBesideALoopABranchOrClipping) {
  const Tensor w = watch(Stored({16, 16})), rows = Stored({40, 1, 16});
  const auto matmuls = [&](const Function& first, double clip) {
    const Step step;
    const Tensor shift = first(w[0]);
    Tensors losses;
    for (int i = 0; i < 40; ++i) losses.push_back(sum(tanh(linear(rows[i] + shift, w))));
    return MatmulsOf([&] { gradient(sum(stack(losses)), w, {.clip = clip}); }).size();
  };
  const auto in_loop = [](const Tensor& x) {
    const auto body = [](const Tensors&, const Tensors& now) {
      return LoopResult{.states = {sin(now[0])}};
    };
    return scan(body, {zeros({3})}, {x}).states[0];
  };
  const auto in_branch = [](const Tensor& x) {
    return cond(sum(x) > 0, [&] { return Tensors{sin(x)}; }, [&] { return Tensors{-x}; })[0];
  };
  EXPECT_LE(matmuls(in_loop, 0), 3);
  EXPECT_LE(matmuls(in_branch, 0), 3);
  EXPECT_LE(matmuls([](const Tensor& x) { return x; }, 0.1), 3);
}

TEST(Repeats, AreMatchedFromAboutTheThirdTimeOn) {
  Variable w(Stored({4, 4}));
  optim::Adam adam({w});
  const auto train = [&](int steps) {
    return StatsOf([&] {
      for (int i = 0; i < steps; ++i) {
        const Step step;
        adam.minimize(cross_entropy(linear(Stored({3, 4}) * i, w), tensor({0, 1, i % 4})));
      }
    });
  };
  train(6);
  const Stats warm = train(20);
  EXPECT_EQ(warm.repeats, warm.flushes);
  EXPECT_EQ(warm.plan_hits, warm.flushes);
  std::thread([&] { EXPECT_GE(train(20).repeats, 15); }).join();
  clear_caches();
  EXPECT_EQ(train(1).repeats, 0);
  const ScopedConfig scoped({.match_repeats = false});
  EXPECT_EQ(train(20).repeats, 0);
}

TEST(Repeats, ShowInExplainAndReportTheirOwnErrors) {
  const Tensor table = Stored({5});
  const auto pick = [&](int index) { return take(table, tensor({index})); };
  for (int i = 0; i < 4; ++i) eval(pick(i));
  const Tensor bad = pick(9);
  EXPECT_NE(explain({bad}).find("# repeats an earlier flush"), std::string::npos);
  EXPECT_EQ(StatsOf([&] { EXPECT_ERROR(eval(bad), ValueError, "9"); }).repeats, 1);
  EXPECT_TRUE(Matches(pick(2), {{1}, {Read(table).data[2]}}, kExact));
}

TEST(Repeats, KeepNothingAlive) {
  const Memory before = memory();
  for (int i = 0; i < 5; ++i)
    eval(take(tanh(ToTensor(Sample({1000}, f32, -1, 1, i))), tensor({i})));
  EXPECT_EQ(memory().nodes, before.nodes);
  EXPECT_LE(memory().bytes, before.bytes + memory().memo_bytes);
}

}  // namespace
}  // namespace lull::test

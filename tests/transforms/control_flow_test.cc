// scan, while_loop and cond, against closed forms and host loops.
#include <cmath>
#include <set>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Body = std::function<LoopResult(const Tensors& items, const Tensors& states)>;
using Scan = std::function<LoopResult(const Body&, const Tensors&, const Tensors&)>;

LoopResult GraphScan(const Body& body, const Tensors& sequences, const Tensors& states) {
  return scan(body, sequences, states);
}

LoopResult HostScan(const Body& body, const Tensors& sequences, Tensors states) {
  std::vector<Tensors> rows;
  for (int64_t t = 0; t < sequences[0].shape()[0]; ++t) {
    Tensors items;
    for (const Tensor& sequence : sequences) items.push_back(sequence[t]);
    const LoopResult result = body(items, states);
    states = result.states;
    rows.resize(result.outputs.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(result.outputs[i]);
  }
  LoopResult result{{}, states};
  for (const Tensors& parts : rows) result.outputs.push_back(stack(parts));
  return result;
}

Tensor Wide(const Dims& shape, uint64_t seed = 1) { return keep(Stored(shape, seed).to(f64)); }
constexpr Tolerance kClose = {1e-9, 1e-9};

// f(scan, x), and its derivatives of each kind.
void ExpectLikeHostLoop(const std::function<Tensor(const Scan&, const Tensor&)>& model,
                        const Dims& shape) {
  const Tensor x = Wide(shape, 5), direction = Wide(shape, 6),
               many = stack({x, direction, x * direction});
  const auto moved = [&](const Function& f) -> Function {
    return [&, f](const Tensor& at) {
      return jvp([&](const Tensors& v) { return Tensors{f(v[0])}; }, {at}, {direction}).second[0];
    };
  };
  const auto squared = [](const Function& f) -> Function {
    return [f](const Tensor& at) { return square(f(at)); };
  };
  const std::vector<std::pair<std::string, std::function<Tensor(const Function&)>>> uses = {
      {"value", [&](const Function& f) { return f(x); }},
      {"grad", [&](const Function& f) { return grad(f)(x); }},
      {"grad of grad", [&](const Function& f) { return grad(squared(grad(f)))(x); }},
      {"jvp", [&](const Function& f) { return moved(f)(x); }},
      {"jvp of grad", [&](const Function& f) { return moved(grad(f))(x); }},
      {"vmap", [&](const Function& f) { return vmap(f)(many); }},
      {"vmap of grad", [&](const Function& f) { return vmap(grad(f))(many); }},
      {"grad of vmap", [&](const Function& f) { return grad(vmap(f))(many); }},
      {"jacobian", [&](const Function& f) { return jacobian(f)(x); }},
      {"checkpoint", [&](const Function& f) { return grad(checkpoint(f))(x); }},
      {"read first",
       [&](const Function& f) {
         const Tensor watched = watch(x), y = f(watched);
         eval(y);
         return gradient(y, watched);
       }},
  };
  for (const auto& [name, use] : uses) {
    SCOPED_TRACE(name);
    const Step step;
    const Array expected = Read(use([&](const Tensor& at) { return model(HostScan, at); }));
    EXPECT_TRUE(
        Matches(use([&](const Tensor& at) { return model(GraphScan, at); }), expected, kClose));
  }
}

LoopResult Count(const Tensors& s) { return {{s[0]}, {s[0] + 1, s[1] + s[0]}}; }

TEST(WhileLoop, StopsAtItsTestOrItsLimit) {
  const Tensors start = {tensor(1), tensor(0)};
  const WhileResult five = while_loop([](const Tensors& s) { return s[0] <= 5; }, Count, start, 10);
  EXPECT_TRUE(Is(stack(five.states), {6, 15}));
  EXPECT_TRUE(Is(five.outputs[0], {1, 2, 3, 4, 5, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(Is(five.iterations, 5));
  EXPECT_EQ(five.iterations.dtype(), i64);
  EXPECT_TRUE(
      Is(stack(while_loop([](const Tensors&) { return tensor(true); }, Count, start, 1000).states),
         {1001, 500500}));
  const WhileResult never =
      while_loop([](const Tensors&) { return tensor({0.0}); }, Count, start, 3);
  EXPECT_TRUE(Is(stack(never.states), {1, 0}));
  EXPECT_TRUE(Is(never.outputs[0], {0, 0, 0}));
  EXPECT_TRUE(Is(never.iterations, 0));
}

// x^(2^n), for the least n that takes it past 100.
Tensor SquareUntilLarge(const Tensor& x) {
  return while_loop([](const Tensors& s) { return s[0] < 100; },
                    [](const Tensors& s) { return LoopResult{{}, {s[0] * s[0]}}; }, {x}, INT64_MAX)
      .states[0];
}

TEST(WhileLoop, HasDerivativesWhateverItsLimit) {
  const Tensor x = tensor(2.0, f64);
  EXPECT_TRUE(Is(SquareUntilLarge(x), 256));
  EXPECT_TRUE(Is(grad(SquareUntilLarge)(x), 8 * 128));
  EXPECT_TRUE(Is(grad(grad(SquareUntilLarge))(x), 8 * 7 * 64));
  EXPECT_TRUE(Is(tangent(SquareUntilLarge(with_tangent(x, tensor(1.0)))), 8 * 128));
  EXPECT_TRUE(Is(grad(SquareUntilLarge)(tensor(200.0)), 1));
}

TEST(WhileLoop, ItsStacksGrowWithIt) {
  const Tensor rate = watch(tensor(1.01, f64));
  const auto body = [&](const Tensors& s) { return LoopResult{{}, {s[0] * rate}}; };
  const WhileResult result = while_loop([](const Tensors& s) { return max(s[0]) < 2; }, body,
                                        {ones({3}, f64)}, 1'000'000'000);
  EXPECT_TRUE(Is(gradient(result.states[0], rate), 3 * 70 * std::pow(1.01, 69)));
  EXPECT_TRUE(Is(result.iterations, 70));
}

TEST(WhileLoop, MappedElementsStopByThemselves) {
  const Tensor xs = tensor({2.0, 11.0, 200.0, 4.0}, f64);
  EXPECT_TRUE(Is(vmap(SquareUntilLarge)(xs), {256, 121, 200, 256}));
  EXPECT_TRUE(Is(vmap(grad(SquareUntilLarge))(xs), {1024, 22, 1, 256}));
  const MultiFunction up_to = [](const Tensors& limit) {
    const WhileResult result = while_loop([&](const Tensors& s) { return s[0] <= limit[0]; }, Count,
                                          {tensor(1), tensor(0)}, 3);
    return Tensors{result.outputs[0], result.states[1], result.iterations};
  };
  const Tensors results = vmap(up_to)({tensor({2, 0, 7})});
  EXPECT_TRUE(Is(results[0], {{1, 2, 0}, {0, 0, 0}, {1, 2, 3}}));
  EXPECT_TRUE(Is(results[1], {3, 0, 6}));
  EXPECT_TRUE(Is(results[2], {2, 0, 3}));
  EXPECT_TRUE(Is(grad(vmap(SquareUntilLarge))(xs), {1024, 22, 1, 256}));
}

TEST(Scan, GivesOutputsAndGradientsForRowsStatesAndCaptures) {
  const Tensor rows = watch(tensor({{0.0, 1.0}, {2.0, 3.0}, {4.0, 5.0}})),
               state = watch(tensor({0.0, 1.0}));
  const Variable f(tensor({1.0, 3.0}));
  int calls = 0;
  const auto body = [&](const Tensors& x, const Tensors& s) {
    ++calls;
    const Tensor y = 2 * x[0] + s[0] + f;
    return LoopResult{{y}, {y}};
  };
  LoopResult result;
  EXPECT_EQ(StatsOf([&] { result = scan(body, {rows}, {state}); }).flushes, 0);
  const Tensors grads = gradients(sum(result.outputs[0]), {rows, state, f});
  EXPECT_TRUE(Is(result.outputs[0], {{1, 6}, {6, 15}, {15, 28}}));
  EXPECT_TRUE(Is(result.states[0], {15, 28}));
  EXPECT_TRUE(Is(grads[0], {{6, 6}, {4, 4}, {2, 2}}));
  EXPECT_TRUE(Is(grads[1], {3, 3}));
  EXPECT_TRUE(Is(grads[2], {6, 6}));
  EXPECT_EQ(calls, 1);
}

TEST(Scan, ABodyMayReturnItsInputsOrNothing) {
  const Tensor xs = tensor({1.0, 2.0, 3.0}), c = tensor(9.0);
  const auto shuffle = [&](const Tensors& x, const Tensors& s) {
    return LoopResult{{x[0], s[0], c, s[0]}, {s[1], x[0], s[2], c}};
  };
  const LoopResult result =
      scan(shuffle, {xs}, {tensor(7.0), tensor(8.0), tensor(5.0), tensor(0.0)});
  EXPECT_TRUE(Is(stack(result.outputs), {{1, 2, 3}, {7, 8, 1}, {9, 9, 9}, {7, 8, 1}}));
  EXPECT_TRUE(Is(stack(result.states), {2, 3, 5, 9}));
  EXPECT_TRUE(
      Is(scan([](const Tensors& x, const Tensors&) { return LoopResult{{x[0] * 2}}; }, {xs}, {})
             .outputs[0],
         {2, 4, 6}));
  EXPECT_TRUE(
      scan([](const Tensors&, const Tensors&) { return LoopResult{}; }, {xs}, {}).states.empty());
}

TEST(Scan, NoRowsGiveTheStatesBack) {
  const Tensor state = watch(tensor({1.0, 2.0})), w = watch(tensor(3.0));
  const auto body = [&](const Tensors& x, const Tensors& s) {
    return LoopResult{{s[0] + x[0]}, {s[0] * w}};
  };
  const LoopResult result = scan(body, {zeros({0, 2})}, {state});
  EXPECT_EQ(Read(result.outputs[0]).shape, Dims({0, 2}));
  EXPECT_TRUE(Is(result.states[0], {1, 2}));
  const Tensors grads = gradients(result.states[0], {state, w});
  EXPECT_TRUE(Is(grads[0], {1, 1}));
  EXPECT_TRUE(Is(grads[1], 0));
  EXPECT_EQ(Read(scan(body, {zeros({3, 0})}, {zeros({0})}).outputs[0]).shape, Dims({3, 0}));
}

TEST(Scan, TakesEveryTypeAndLayout) {
  for (const DType dtype : kAllTypes) {
    for (const Layout layout : {Layout::contiguous, Layout::flipped}) {
      SCOPED_TRACE(Describe(dtype, layout));
      const Tensor xs = ToTensor(Sample({5, 19}, dtype, 0, 3), dtype, layout);
      const Body elementwise = [](const Tensors& x, const Tensors& s) {
        return LoopResult{{s[0]}, {s[0] + x[0]}};
      };
      const Body rolling = [](const Tensors& x, const Tensors& s) {
        return LoopResult{{s[0]}, {roll(s[0], 1, 0) + x[0]}};
      };
      for (const Body& body : {elementwise, rolling}) {
        EXPECT_TRUE(Identical(scan(body, {xs}, {xs[0]}).outputs[0],
                              Read(HostScan(body, {xs}, {xs[0]}).outputs[0])));
      }
    }
  }
}

TEST(Scan, AnElementwiseBodyUnderEveryTransform) {
  ExpectLikeHostLoop(
      [](const Scan& scan, const Tensor& x) {
        const Tensor w = x[0];
        const auto body = [&](const Tensors& item, const Tensors& s) {
          return LoopResult{{s[1] * item[0]}, {tanh(s[1] * w + item[0]), s[0] * 0.5}};
        };
        const LoopResult result = scan(body, {x}, {x[1], ones({3}, f64)});
        return sum(result.outputs[0], 0) + result.states[0];
      },
      {4, 3});
}

TEST(Scan, ARecurrentLayerUnderEveryTransform) {
  ExpectLikeHostLoop(
      [](const Scan& scan, const Tensor& w) {
        const auto body = [&](const Tensors& item, const Tensors& s) {
          const Tensor h = tanh(linear(s[0], w) + take(w, item[0]));
          return LoopResult{{logsumexp(h) * s[1]}, {h, s[1] + 1}};
        };
        return scan(body, {tensor({2, 0, 2})}, {Wide({2, 3}), tensor(1)}).outputs[0];
      },
      {3, 3});
}

TEST(Scan, NestedLoopsUnderEveryTransform) {
  ExpectLikeHostLoop(
      [](const Scan& scan, const Tensor& x) {
        const auto outer = [&](const Tensors& row, const Tensors& s) {
          const auto inner = [&](const Tensors& item, const Tensors& t) {
            return LoopResult{{t[0] * s[0]}, {sin(t[0] + item[0]) * x[{0, 0}]}};
          };
          const LoopResult result = scan(inner, {row[0]}, {tensor(0.3, f64)});
          return LoopResult{{result.outputs[0]}, {result.states[0] + s[0]}};
        };
        return scan(outer, {x}, {x[{1, 1}]}).outputs[0];
      },
      {2, 3});
}

TEST(Scan, TransformsAndRulesInABody) {
  const auto cubed = custom_gradient([](const Tensors& x) -> Custom {
    return {x[0] * x[0] * x[0], [x](const Tensor& dy) { return Tensors{3 * dy * x[0] * x[0]}; }};
  });
  ExpectLikeHostLoop(
      [&](const Scan& scan, const Tensor& x) {
        const Function energy = [&](const Tensor& v) { return cos(v * x[0]); };
        const auto body = [&](const Tensors& item, const Tensors& s) {
          const Tensor force =
              grad(energy)(s[0]) + vmap([&](const Tensor& e) { return e * sum(s[0]); })(item[0]);
          return LoopResult{
              {}, {checkpoint([](const Tensor& v) { return tanh(v); })(force) + cubed({s[0]}) / 4}};
        };
        return scan(body, {x}, {x[1]}).states[0];
      },
      {3, 2});
}

TEST(Scan, EachIterationDrawsItsOwnNumbersAndTheGradientSeesThem) {
  const Tensor w = watch(ones({16}));
  const auto inner = [&](const Tensors&, const Tensors&) {
    return LoopResult{{random::uniform({16}) * w}};
  };
  const auto outer = [&](const Tensors&, const Tensors&) { return scan(inner, {zeros({3})}, {}); };
  const auto draw = [&](uint64_t seed) {
    random::seed(seed);
    return scan(outer, {zeros({3})}, {}).outputs[0];
  };
  const Tensor draws = draw(1);
  EXPECT_TRUE(Matches(gradient(draws, w), Read(sum(draws, {0, 1}))));
  EXPECT_TRUE(Identical(draw(1), Read(draws)));
  const std::vector<float> all = concat({draws, draw(2)}).to_vector<float>();
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
}

TEST(Scan, TrainsVariablesInPlace) {
  const auto train = [](const Scan& scan) {
    const Variable w(Wide({4, 4}));
    optim::Sgd sgd({w}, {.learning_rate = 0.1, .momentum = 0.5});
    for (int i = 0; i < 3; ++i) {
      const Step step;
      const Tensor flat = reshape(w, {16});
      const auto body = [&](const Tensors& x, const Tensors& s) {
        return LoopResult{{}, {tanh(matmul(s[0], w) + x[0]) + sum(flat)}};
      };
      sgd.minimize(sum(scan(body, {Wide({5, 4}, i)}, {zeros({4}, f64)}).states[0]) *
                   sum(square(flat)));
    }
    return w.value();
  };
  EXPECT_TRUE(Matches(train(GraphScan), Read(train(HostScan)), kClose));
}

TEST(Cond, RunsOnlyTheBranchThatIsTaken) {
  const Tensor x = watch(tensor({1.0, 4.0})), y = watch(tensor({-1.0, 3.0}));
  const auto choose = [&](const Tensor& test) {
    return cond(
        test, [&] { return Tensors{x * x}; },
        [&] { return Tensors{sqrt(y) * take(x, tensor(731))}; })[0];
  };
  const Tensor taken = choose(sum(x) > 0);
  const Tensors grads = gradients(taken, {x, y});
  EXPECT_TRUE(Is(taken, {1, 16}));
  EXPECT_TRUE(Is(grads[0], {2, 8}));
  EXPECT_TRUE(Is(grads[1], {0, 0}));
  EXPECT_ERROR(eval(choose(tensor(0))), ValueError, "take", "731");

  const Tensor w = Stored({8, 8});
  const auto matmuls = [&](bool test) {
    return MatmulsOf([&] {
             eval(cond(
                 tensor(test), [&] { return Tensors{matmul(w, w)}; }, [&] { return Tensors{w}; }));
           })
        .size();
  };
  EXPECT_EQ(matmuls(true), 1);
  EXPECT_EQ(matmuls(false), 0);
}

TEST(Cond, ABranchThatIsNotTakenCopiesNothing) {
  const Tensor x = Stored({1 << 20});
  const int64_t before = memory().bytes;
  reset_peak_memory();
  eval(cond(tensor(true), [&] { return Tensors{x * 2}; }, [&] { return Tensors{-x}; }));
  EXPECT_LT(memory().peak_bytes - before, (8 << 20) + 4096);
}

TEST(Scan, NoRowsKeepAStateThatIsThenUpdatedInPlace) {
  Variable w(Stored({100}));
  const std::vector<double> first = w.value().to_vector<double>();
  const auto negate = [](const Tensor&, const Tensors& s) { return LoopResult{{}, {-s[0]}}; };
  const NoGrad no_grad;
  const Tensor kept = for_loop(0, negate, {w.value()}).states[0];
  for (int i = 0; i < 2; ++i) {
    w += 1;
    eval({kept, w.value()});
    EXPECT_EQ(kept.to_vector<double>(), first);
  }
}

TEST(Cond, InALoopUnderEveryTransform) {
  ExpectLikeHostLoop(
      [](const Scan& scan, const Tensor& x) {
        const bool in_graph = scan.target_type() == typeid(&GraphScan);
        const auto body = [&](const Tensors& item, const Tensors& s) {
          const auto then = [&] { return Tensors{sin(matmul(x, s[0]))}; };
          const auto otherwise = [&] { return Tensors{s[0] * item[0]}; };
          const Tensor test = item[0][0] > 0;
          return LoopResult{
              {},
              {in_graph ? cond(test, then, otherwise)[0] : where(test, then()[0], otherwise()[0])}};
        };
        return scan(body, {x}, {x[0]}).states[0];
      },
      {3, 3});
}

TEST(Cond, AMappedElementMeetsNoErrorOfTheOtherBranch) {
  const Tensor table = tensor({10.0, 20.0});
  const MultiFunction f = [&](const Tensors& x) {
    const auto slope = [&](const Tensor& v) {
      return cond(
          x[0] < 2, [&] { return Tensors{take(table, x[0]) * log(v)}; },
          [&] { return Tensors{-v}; })[0];
    };
    return Tensors{slope(x[1]), grad(slope)(x[1])};
  };
  const Tensors results = vmap(f)({tensor({731, 1, 5, 0}), tensor({-1.0, 1.0, 0.0, 1.0})});
  EXPECT_TRUE(Is(results[0], {1, 0, 0, 0}));
  EXPECT_TRUE(Is(results[1], {-1, 20, -1, 10}));
}

TEST(Cond, AGradientInsideReachesWhatItCaptures) {
  const Variable w(tensor(3.0));
  const Tensor outside = w * w;
  const auto slope = [&] { return Tensors{gradient(outside * w, w)}; };
  const Tensor result = cond(tensor(true), slope, [] { return Tensors{tensor(0.0)}; })[0];
  EXPECT_TRUE(Is(gradient(result, w), 18));
  EXPECT_TRUE(Is(result, 27));
}

Tensor Chain(const Tensor& w, int64_t length) {
  return scan([&](const Tensors&,
                  const Tensors& s) { return LoopResult{{}, {tanh(s[0] * w) * 0.9}}; },
              {zeros({length})}, {w})
      .states[0];
}

TEST(Loops, AnElementwiseBodyIsOneKernel) {
  const Tensor w = watch(Stored({16}));
  const Tensor y = Chain(w, 500);
  EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 1);
  const Tensor again = Chain(w, 500);
  EXPECT_LE(StatsOf([&] { gradient(again, w); }).kernels_run, 6);
}

TEST(Loops, ANewTripCountBuildsNoNewBodyPlan) {
  const Tensor w = watch(Stored({4, 4}));
  const auto plans_for = [&](int64_t length) {
    const Tensor xs = Stored({length, 4});
    const auto body = [&](const Tensors& x, const Tensors& s) {
      return LoopResult{{s[0]}, {tanh(matmul(s[0], w)) + x[0]}};
    };
    return StatsOf([&] { gradient(mean(scan(body, {xs}, {zeros({4})}).outputs[0]), w); })
        .plans_built;
  };
  EXPECT_EQ(plans_for(5), 3);  // Around the loops, forward and backward.
  EXPECT_EQ(plans_for(9), 1);
  EXPECT_EQ(plans_for(5), 0);
}

TEST(Loops, WhatDoesNotChangeRunsOnce) {
  const Tensor w = Stored({8, 8});
  const auto body = [&](const Tensors&, const Tensors& s) {
    return LoopResult{{}, {s[0] * 0.5 + matmul(w, w)}};
  };
  const Tensor y = scan(body, {zeros({50})}, {w}).states[0];
  EXPECT_TRUE(explain({y}).starts_with("matmul (8, 8)\nloop of 50 iterations, as one kernel\n") ||
              y.device() != Device::cpu())
      << explain({y});
  EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 2);
}

int64_t PeakOf(const std::function<void()>& body) {
  const int64_t before = memory().bytes;
  reset_peak_memory();
  body();
  return memory().peak_bytes - before;
}

TEST(Loops, AMillionIterationsRunInConstantMemory) {
  const Tensor w = watch(Stored({16}));
  EXPECT_LT(PeakOf([&] { eval(Chain(w, 1'000'000)); }), 4096);
  const auto body = [](const Tensors& s) { return LoopResult{{}, {s[0] + 1, roll(s[1], 1, 0)}}; };
  WhileResult result;
  EXPECT_LT(PeakOf([&] {
              result = while_loop([](const Tensors& s) { return s[0] < 1'000'001; }, body,
                                  {tensor(0), w}, INT64_MAX);
              eval(result.states);
            }),
            4096);
  EXPECT_TRUE(Identical(result.states[1], Read(roll(w, 1, 0))));
}

TEST(Loops, KeepOnlyWhatTheGradientNeeds) {
  constexpr int64_t kLength = 100, kRowBytes = 4 * 64;
  const Tensor w = watch(Stored({64, 64})), x = watch(Stored({64}));
  const auto peak_for = [&](const Function& next, const Tensor& target) {
    const auto body = [&](const Tensors&, const Tensors& s) {
      return LoopResult{{}, {next(s[0])}};
    };
    return PeakOf([&] { gradient(scan(body, {zeros({kLength})}, {x}).states[0], target); });
  };
  EXPECT_LT(peak_for([](const Tensor& s) { return s * 0.5 + 1; }, x), kLength * kRowBytes / 4);
  EXPECT_LT(peak_for([](const Tensor& s) { return sin(exp(tanh(s))); }, x),
            kLength * kRowBytes * 5 / 4);
  // A state and a product for each iteration, and a few of the weight's size.
  EXPECT_LT(peak_for([&](const Tensor& s) { return tanh(matmul(s, w)); }, w),
            (2 * kLength + 5 * 64) * kRowBytes);
}

TEST(Loops, ACapturedGradientIsAddedInPlace) {
  const Tensor table = watch(Stored({50, 4}));
  const auto loss = [&](const Tensor& t) {
    return scan([&](const Tensors& id,
                    const Tensors& s) { return LoopResult{{}, {s[0] + sum(take(t, id[0]))}}; },
                {tensor({3, 7, 3})}, {tensor(0.0)})
        .states[0];
  };
  const Tensor slope = grad(loss)(table);
  EXPECT_NE(explain({slope}).find("scatter_add (50, 4), in place"), std::string::npos)
      << explain({slope});
  EXPECT_TRUE(Is(slope[{tensor({3, 7, 8}), 0}], {2, 1, 0}));
}

TEST(Loops, AFailureStopsTheLoopAndHarmsNothingElse) {
  Variable w(tensor({1.0, 2.0}));
  const auto body = [&](const Tensors& s) {
    return LoopResult{{}, {s[0] + 1, s[1] + take(w, s[0])}};
  };
  const std::string line = Line(-2);
  const Tensor total = while_loop([](const Tensors&) { return tensor(true); }, body,
                                  {tensor(0), tensor(0.0)}, INT64_MAX)
                           .states[1];
  const Tensor fine = Chain(w, 1);
  EXPECT_ERROR(eval({total, fine}), ValueError, "index 2", line);
  EXPECT_TRUE(Is(fine, {0.9 * std::tanh(1), 0.9 * std::tanh(4)}));
}

TEST(Loops, DebugModeNamesTheOpInTheBody) {
  const DebugMode debug_mode;
  const auto body = [](const Tensors&, const Tensors& s) {
    return LoopResult{{}, {log(s[0]) * 1}};
  };
  EXPECT_TRUE(Is(
      grad([&](const Tensor& x) { return scan(body, {zeros({1})}, {x}).states[0]; })(tensor(2.0)),
      0.5));
  EXPECT_ERROR(eval(scan(body, {zeros({5})}, {tensor(2.0)}).states), ValueError,
               "log: its result has a NaN");
}

TEST(Loops, CanBeCancelled) {
  const auto stop = custom_op({.run = [](const KernelInputs&, const KernelResult& y) {
    y.as<float>()[0] = 1;
    request_cancel();
  }});
  const auto body = [&](const Tensors& s) { return LoopResult{{}, {stop({s[0]})}}; };
  EXPECT_THROW(
      eval(while_loop([](const Tensors&) { return tensor(true); }, body, {tensor(0.0)}, INT64_MAX)
               .states),
      Cancelled);
}

TEST(Loops, BadInput) {
  const Tensor xs = ones({3, 2}), s = ones({2});
  const auto giving = [](const Tensors& states) -> Body {
    return [states](const Tensors&, const Tensors&) { return LoopResult{{}, states}; };
  };
  const Body same = giving({s});
  EXPECT_ERROR_HERE(scan(giving({ones({3})}), {xs}, {s}), ShapeError, "scan", "state 0", "(2,)",
                    "(3,)");
  EXPECT_ERROR_HERE(scan(giving({s.to(f64)}), {xs}, {s}), ShapeError, "f32", "f64");
  EXPECT_ERROR_HERE(scan(giving({}), {xs}, {s}), ValueError, "1 states", "0");
  EXPECT_ERROR_HERE(scan(giving({Tensor()}), {xs}, {s}), ValueError, "undefined");
  EXPECT_ERROR_HERE(scan(same, {xs, s}, {s}), ShapeError, "(3, 2)", "(2,)");
  EXPECT_ERROR_HERE(scan(same, {tensor(1)}, {s}), ShapeError, "axis");
  EXPECT_ERROR_HERE(scan(same, {}, {s}), ValueError, "sequence");
  EXPECT_ERROR_HERE(scan({}, {xs}, {s}), ValueError, "empty");
  const auto first = [](const Tensors& x) { return x[0]; };
  EXPECT_ERROR_HERE(while_loop(first, Count, {s, s}, 3), ShapeError, "test", "(2,)");
  EXPECT_ERROR_HERE(while_loop(first, Count, {s[0], s[0]}, -1), ValueError, "-1");
  const auto branch = [](const Tensors& results) { return [results] { return results; }; };
  EXPECT_ERROR_HERE(cond(s, branch({s}), branch({s})), ShapeError, "cond", "(2,)");
  EXPECT_ERROR_HERE(cond(s[0], branch({s}), branch({xs})), ShapeError, "(2,)", "(3, 2)");
  EXPECT_ERROR_HERE(cond(s[0], branch({s}), branch({s, s})), ValueError, "1 and 2");
}

TEST(Loops, APlaceholderCannotBeReadOrEscape) {
  Variable v(tensor(0.0), false);
  Tensor escaped;
  const auto run = [](const std::function<void(const Tensor&)>& use) {
    return scan([&](const Tensors& x, const Tensors&) { return use(x[0]), LoopResult{x}; },
                {ones({3})}, {})
        .outputs[0];
  };
  EXPECT_ERROR(run([](const Tensor& x) { x.item(); }), ScopeError, "scan");
  EXPECT_ERROR(run([&](const Tensor& x) { v += x; }), ScopeError, "loop");
  EXPECT_TRUE(Is(run([&](const Tensor& x) { escaped = x * 2; }), {1, 1, 1}));
  EXPECT_ERROR(eval(escaped), ScopeError, "scan");
  EXPECT_ERROR(
      eval(scan([&](const Tensors& x, const Tensors&) { return LoopResult{{x[0] + escaped}}; },
                {ones({2})}, {})
               .outputs),
      ScopeError, "scan");
  cond(tensor(true), [&] { return Tensors{escaped = v + 1}; }, [&] { return Tensors{v}; });
  EXPECT_ERROR(eval(escaped), ScopeError, "cond");
  EXPECT_TRUE(Is(v, 0));
}

TEST(Loops, OneRunGivesAllTheResultsThatAreHeld) {
  const WhileResult result =
      while_loop([](const Tensors& s) { return s[0] <= 5; }, Count, {tensor(1), tensor(0)}, 10);
  eval(result.states[0]);
  EXPECT_EQ(
      StatsOf([&] { eval({result.states[1], result.outputs[0], result.iterations}); }).flushes, 0);
}

TEST(Loops, ASixteenBitCaptureAddsUpItsGradientInF32) {
  for (const DType dtype : {f16, bf16}) {
    const Tensor w = watch(ones({2}, dtype));
    const auto body = [&](const Tensors& x, const Tensors&) { return LoopResult{{x[0] * w}}; };
    EXPECT_TRUE(Is(gradient(scan(body, {ones({4096, 2}, dtype)}, {}).outputs[0], w), {4096, 4096}));
  }
}

TEST(Loops, NothingInABodyFailsWithoutAnIteration) {
  const Tensor table = tensor({1.0, 2.0}), index = tensor(731), w = tensor(-1.0);
  const auto body = [&](const Tensors& s) {
    return LoopResult{{}, {s[0] + take(table, index) * log(w)}};
  };
  const auto test = [&](const Tensors&) { return index < 2; };
  EXPECT_TRUE(Is(while_loop(test, body, {w}, 4).states[0], -1));
  EXPECT_TRUE(Is(
      scan([&](const Tensors&, const Tensors& s) { return body(s); }, {zeros({0})}, {w}).states[0],
      -1));
  const DebugMode debug_mode;
  EXPECT_TRUE(Is(while_loop(test, body, {w}, 4).states[0], -1));
}

TEST(WhileLoop, AThirdDerivativeTakesNoRowsThatWereNotReached) {
  EXPECT_TRUE(Is(grad(grad(grad(SquareUntilLarge)))(tensor(2.0, f64)), 8 * 7 * 6 * 32));
}

TEST(Cond, ARuleInTheOtherBranchRaisesNoError) {
  const Tensor table = tensor({10.0, 20.0});
  const auto scaled = custom_gradient([&](const Tensors& x) -> Custom {
    return {x[0] * take(table, x[1]),
            [=](const Tensor& dy) { return Tensors{dy * take(table, x[1]), {}}; }};
  });
  const auto slope_at = [&](int index) {
    const Tensor i = tensor(index);
    return grad([&](const Tensor& x) {
      return cond(
          i < 2, [&] { return Tensors{scaled({x, i})}; }, [&] { return Tensors{x * 2}; })[0];
    })(tensor(1.0));
  };
  EXPECT_TRUE(Is(slope_at(731), 2));
  EXPECT_TRUE(Is(slope_at(1), 20));
}

TEST(Cond, EqualBranchesShareAPlanAndKeepTheirLines) {
  const Tensor table = Stored({3});
  const auto pick = [&](const Tensor& x, int index, Location location = Location::current()) {
    return cond(
        x < 100, [&] { return Tensors{x + take(Input(table, location), tensor(index))}; },
        [&] { return Tensors{x}; })[0];
  };
  Tensor x = tensor(0.0);
  for (int i = 0; i < 20; ++i) x = pick(x, 1);
  EXPECT_LE(StatsOf([&] { eval(x); }).plans_built, 4);
  x = pick(pick(x, 0), 2);
  EXPECT_ERROR_HERE(eval(pick(x, 731)), ValueError, "731");
}

TEST(Loops, ACacheFromOutsideABodyIsRefused) {
  KeyValueCache cache;
  const auto appending = [&](bool copy) {
    return scan(
               [&](const Tensors& x, const Tensors&) {
                 KeyValueCache own = cache;
                 return LoopResult{{(copy ? own : cache).append(x[0], x[0]).keys}};
               },
               {ones({3, 1, 1})}, {})
        .outputs[0];
  };
  EXPECT_ERROR(appending(false), ScopeError, "state");
  EXPECT_EQ(appending(true).shape(), Shape({3, 1, 1}));
}

// Deep branches are planned as a sequence.
Tensor Nested(const Tensor& x, int depth) {
  if (depth == 0) return x;
  return cond(
      x > depth, [&] { return Tensors{x * x * depth}; },
      [&] { return Tensors{2 * Nested(x + 0.5, depth - 1)}; })[0];
}

TEST(Branches, NestedDeeplyKeepTheirValuesAndDerivatives) {
  constexpr int kDepth = 8;
  const std::vector points = {9.0, 7.25, 3.25, -1.25, -20.0};
  std::vector<double> values, slopes;
  for (double x : points) {
    double factor = 1;
    int depth = kDepth;
    while (depth > 0 && x <= depth) {
      --depth;
      x += 0.5;
      factor *= 2;
    }
    values.push_back(factor * (depth == 0 ? x : x * x * depth));
    slopes.push_back(factor * (depth == 0 ? 1 : 2 * x * depth));
  }
  const Function f = [](const Tensor& x) { return Nested(x, kDepth); };
  const Tensor xs = from_data(points, {points.size()});
  EXPECT_EQ(vmap(f)(xs).to_vector<double>(), values);
  EXPECT_EQ(vmap(grad(f))(xs).to_vector<double>(), slopes);
  const auto body = [&](const Tensors& x, const Tensors&) {
    return LoopResult{.outputs = {f(x[0])}};
  };
  EXPECT_EQ(grad([&](const Tensor& all) { return scan(body, {all}, {}).outputs[0]; })(xs)
                .to_vector<double>(),
            slopes);
}

}  // namespace
}  // namespace lull::test

// grad and its kin, forward mode, and the options of a gradient. Each op's own rules are in
// derivatives_test.cc.
#include <cmath>
#include <stdexcept>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor Cube(const Tensor& x) { return x * x * x; }
Tensors Doubled(const Tensors& xs) { return {2 * xs[0]}; }

// The derivative of an elementwise function, by forward mode.
Function Forward(const Function& f) {
  return [f](const Tensor& x) {
    return jvp([&](const Tensors& xs) { return Tensors{f(xs[0])}; }, {x}, {ones_like(x)}).second[0];
  };
}

TEST(Transforms, NestInAnyOrder) {
  using Transform = Function (*)(const Function&);
  const struct {
    const char* name;
    Transform apply;
    int order;
  } transforms[] = {{"grad", [](const Function& f) { return grad(f); }, 1},
                    {"jvp", Forward, 1},
                    {"jacobian",
                     [](const Function& f) -> Function {
                       return [f](const Tensor& x) {
                         return reshape(sum(reshape(jacobian(f)(x), {x.size(), -1}), 0), x.shape());
                       };
                     },
                     1},
                    {"vmap", [](const Function& f) { return vmap(f); }, 0},
                    {"checkpoint", [](const Function& f) { return checkpoint(f); }, 0}};
  const Array at = Sample({2, 1, 2}, f32, -1, 1);
  const Function wave = [](const Tensor& x) { return sin(2 * x); };
  for (const auto& outer : transforms) {
    for (const auto& middle : transforms) {
      for (const auto& inner : transforms) {
        const int order = outer.order + middle.order + inner.order;
        Array expected = at;
        for (double& x : expected.data)
          x = std::ldexp(std::sin(2 * x + order * std::acos(0)), order);
        EXPECT_TRUE(Matches(outer.apply(middle.apply(inner.apply(wave)))(ToTensor(at)), expected,
                            {1e-5, 1e-4}))
            << Describe(outer.name, middle.name, inner.name);
      }
    }
  }
}

TEST(Transforms, AnInnerDerivativeHoldsAnOuterArgumentStill) {
  // d/dx [x * d/dy (x + y)] is 1, and 2 if the two are confused.
  for (const auto& derivative : {+[](const Function& f) { return grad(f); }, Forward}) {
    const Function outer = [&](const Tensor& x) {
      return x * derivative([&](const Tensor& y) { return x + y; })(x);
    };
    EXPECT_TRUE(Is(derivative(outer)(tensor(1.0)), 1));
  }
}

TEST(Transforms, RecordWithoutComputingAndCallTheFunctionOnce) {
  const Tensor x = Stored({4, 3});
  int calls = 0;
  Tensor curvatures;
  const Stats recorded = StatsOf([&] {
    curvatures = vmap(hessian([&](const Tensor& row) {
      ++calls;
      return sum(Cube(row));
    }))(x);
  });
  EXPECT_EQ(recorded.kernels_run, 0);
  EXPECT_EQ(StatsOf([&] { eval(curvatures); }).flushes, 1);
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(Matches(curvatures, Read(6 * expand_dims(x, 1) * eye(3))));
}

TEST(Transforms, ALoopOfThemBuildsNoNewPlanAndKeepsNoHistory) {
  Tensor x = tensor({1.0, -2.0});
  const auto descend = [&] {
    const auto [value, slope] = value_and_grad([](const Tensor& v) { return sum(square(v)); })(x);
    x = x - 0.25 * slope;
    eval({x, value});
  };
  for (int i = 0; i < 3; ++i) descend();
  const int64_t nodes = memory().nodes;
  EXPECT_EQ(StatsOf([&] {
              for (int i = 0; i < 5; ++i) descend();
            }).plans_built,
            0);
  EXPECT_EQ(memory().nodes, nodes);
  EXPECT_TRUE(Is(x, {1.0 / 256, -2.0 / 256}));
  EXPECT_ERROR(gradient(x, x), GradientError, "not tracked");
}

TEST(Transforms, ALongChainOfThemIsOneFlush) {
  Tensor x = tensor(1.0, f64);
  for (int i = 0; i < 3000; ++i) x = x - 1e-4 * grad([](const Tensor& v) { return v * v; })(x);
  EXPECT_EQ(StatsOf([&] { EXPECT_TRUE(Is(x, std::pow(1 - 2e-4, 3000))); }).flushes, 1);
}

TEST(Transforms, GradientsFlowOnToWhatTheFunctionCaptures) {
  const Variable w(tensor(3.0));
  const Function f = [&](const Tensor& x) { return w * w * Cube(x); };
  EXPECT_TRUE(Is(gradient(grad(f)(tensor(2.0)), w), 72));
  EXPECT_TRUE(Is(gradient(Forward(f)(tensor(2.0)), w), 72));
  const NoGrad no_grad;
  const Tensor slope = grad(f)(tensor(2.0));
  EXPECT_TRUE(Is(slope, 108));
  EXPECT_ERROR(gradient(slope, w), GradientError, "does not depend");
}

TEST(Transforms, ACapturedTensorMayComeFromAClosedStep) {
  const Variable w(tensor(3.0));
  Tensor old;
  {
    const Step step;
    old = w * w;
  }
  EXPECT_TRUE(Is(grad([&](const Tensor& x) { return old * x; })(tensor(1.0)), 9));
}

TEST(Transforms, APendingResultOutlivesItsStep) {
  const Variable w(tensor({{2.0}}));
  for (const bool reads_inside : {false, true}) {
    Tensor slope;
    {
      const Step step;
      const auto [value, inner] = value_and_grad([&](const Tensor& x) {
        const Tensor h = matmul(x, w);
        if (reads_inside) eval(h);
        return matmul(h, h);
      })(tensor({{3.0}}));
      slope = inner + 1;
      EXPECT_TRUE(Is(value, {{36}}));
    }
    EXPECT_TRUE(Is(slope, {{25}})) << reads_inside;
  }
}

TEST(Transforms, OneThatHasLostItsHistoryFailsRatherThanComeOutPartial) {
  Tensor escaped, value;
  {
    const Step step;
    const Tensor x = watch(tensor(3.0));
    grad([&](const Tensor& unused) {
      value = x * x;
      escaped = gradient(value * x, x);
      return unused;
    })(tensor(0.0));
    eval(value);
  }
  EXPECT_ERROR(escaped.item(), GradientError, "released");
  EXPECT_TRUE(Is(value, 9));
}

TEST(Jacobian, HasTheResultsAxesAndThenTheInputs) {
  const Tensor a = Stored({5, 2});
  EXPECT_TRUE(Matches(jacobian([&](const Tensor& x) { return matmul(a, x); })(ones({2})), Read(a)));
  EXPECT_TRUE(Matches(jacobian([&](const Tensor& x) { return matmul(x, a); })(ones({5})),
                      Read(transpose(a))));
  EXPECT_EQ(jacobian(Cube)(ones({2, 3})).shape(), Shape({2, 3, 2, 3}));
  EXPECT_EQ(Read(jacobian(Cube)(ones({0, 3}))).shape, Dims({0, 3, 0, 3}));
  const Function f = [](const Tensor& x) { return x[0] * x[0] * x[1]; };
  EXPECT_TRUE(Is(hessian(f)(tensor({3.0, 5.0})), {{10, 6}, {6, 0}}));
  EXPECT_TRUE(Is(hessian([](const Tensor& x) { return sum(x); })(ones({2})), {{0, 0}, {0, 0}}));
}

TEST(Jacobian, ThroughDropoutUsesOneMask) {
  const Tensor q = Stored({1, 3, 2});
  const Function f = [&](const Tensor& v) {
    random::seed(4);
    return attention(q, q, v, {.dropout = 0.5});
  };
  // It is linear in v.
  const Tensor v = Stored({1, 3, 2}, 2);
  EXPECT_TRUE(Matches(sum(jacobian(f)(v) * v, {3, 4, 5}), Read(f(v))));
}

TEST(Products, TakeSeveralInputsAndResults) {
  const MultiFunction f = [](const Tensors& x) {
    return Tensors{x[0] * x[1], x[0], x[0] > 0, ones({2})};
  };
  const Tensors at = {tensor({2.0, 3.0}), tensor(5.0)};
  const auto [values, moved] = jvp(f, at, {tensor({1.0, 0.0}), tensor(10.0)});
  EXPECT_TRUE(Is(values[0], {10, 15}));
  EXPECT_TRUE(Is(moved[0], {25, 30}));
  EXPECT_TRUE(Is(moved[1], {1, 0}));
  EXPECT_TRUE(Is(moved[3], {0, 0}));
  EXPECT_TRUE(Is(jvp(f, {at[0], tensor(5)}, {tensor(1.0), {}}).second[0], {5, 5}));
  const Tensors pulled = vjp(f, at, {tensor(1.0), tensor({7.0, 0.0}), {}, ones({2})}).second;
  EXPECT_TRUE(Is(pulled[0], {12, 5}));
  EXPECT_TRUE(Is(pulled[1], 5));
}

TEST(ExtraAxes, CarryManyDerivativesThroughOnePass) {
  const Tensor x = watch(tensor({1.0, 2.0, 3.0})), y = 2 * x;
  const Array twice = Read(2 * eye(3));
  EXPECT_TRUE(Matches(gradient(y, x, {.seed = eye(3), .extra_axes = 1}), twice));
  EXPECT_TRUE(Matches(vjp(Doubled, {x}, {eye(3)}, 1).second[0], twice));
  EXPECT_TRUE(Matches(jvp(Doubled, {x}, {eye(3)}, 1).second[0], twice));
  EXPECT_TRUE(Matches(tangent(2 * with_tangent(x, eye(3), 1)), twice));

  const Variable w(Stored({3, 4})), unused(ones({2}));
  const Tensor seeds = Stored({5, 6, 1});
  Tensors grads;
  const auto matmuls = MatmulsOf([&] {
    grads = gradients(matmul(x, w), {x, unused},
                      {.seed = seeds, .extra_axes = 2, .unconnected = Unconnected::zeros});
  });
  EXPECT_EQ(matmuls.size(), 2);
  EXPECT_TRUE(Matches(grads[0], Read(seeds * sum(w, 1))));
  EXPECT_TRUE(Matches(grads[1], Read(zeros({5, 6, 2}))));
}

TEST(Clip, ClampsTheGradientOfEachResultOnTheWay) {
  const Tensor x = watch(tensor({1.0, -1.0}));
  // 1, then 100 clamped to 2, and then times 3.
  EXPECT_TRUE(Is(gradient(sum(3 * x * tensor({100.0, -100.0})), x, {.clip = 2}), {6, -6}));
  EXPECT_TRUE(Is(gradient(3 * x, x, {.seed = tensor(5.0), .clip = 2}), {6, 6}));
  const Variable w(tensor(1.0));
  Tensor h = w;
  for (int i = 0; i < 200; ++i) h = (h - 1) * 10 + 1;
  backward(h, {.clip = 5});
  EXPECT_TRUE(Is(w.grad(), 5));
}

TEST(Clip, LeavesTheInsideOfAnOpAlone) {
  // The norm's own steps have gradients far above the bound.
  const Tensor x = watch(tensor({1e-3, 2e-3, 4e-3}));
  const Tensor y = sum(layer_norm(x, ones({3}), zeros({3}), 0) * tensor({1.0, 0.0, 0.0}));
  EXPECT_TRUE(Matches(gradient(y, x, {.clip = 1}), Read(gradient(y, x))));
}

TEST(Tangent, FollowsEachDirectionThatWasAttached) {
  const Tensor a = with_tangent(tensor({1.0, 2.0}), tensor(1.0)),
               b = with_tangent(tensor(3.0), tensor(10.0));
  const Tensor square = a * a, product = square * b;
  EXPECT_TRUE(Is(product, {3, 12}));
  EXPECT_TRUE(Is(tangent(product), {16, 52}));
  EXPECT_TRUE(Is(tangent(square), {2, 4}));
  EXPECT_TRUE(Is(tangent(a), {1, 1}));
  EXPECT_TRUE(Is(tangent(gradient(sum(product), a)), {26, 46}));
}

TEST(Tangent, OfVariables) {
  const Variable w(tensor({2.0, 3.0})), b(tensor(1.0));
  const Tensor y = sum(w * w) * b;
  EXPECT_TRUE(Is(tangent(y, {w, b}, {tensor({1.0, 0.0}), tensor(2.0)}), 30));
  EXPECT_TRUE(Is(tangent(y, {w, b}, {eye(2), {}}, 1), {4, 6}));
}

TEST(Tangent, ThatIsZeroStaysZeroAndRunsNoBackwardPass) {
  EXPECT_TRUE(Is(tangent(sqrt(with_tangent(tensor({0.0, 4.0}), tensor({0.0, 1.0})))), {0, 0.25}));
  const Tensor w = Stored({8, 8}), x = with_tangent(Stored({4, 8}), ones({4, 8}));
  EXPECT_EQ(MatmulsOf([&] { eval(tangent(tanh(matmul(tanh(matmul(x, w)), w)))); }).size(), 4);
}

TEST(CheckGradients, PassesRightOnesAndFindsWrongOnes) {
  const MultiFunction right = [](const Tensors& x) {
    return Tensors{dropout(tanh(take(x[0], x[1])) * x[2], 0.3), argmax(x[2])};
  };
  for (const DType dtype : {f32, f64}) {
    check_gradients(
        right, {Stored({40}).to(dtype), tensor({3, 3, 7}), tensor({0.5, -2.0, 0.0}, dtype)}, 2);
    const auto with_rule = [&](const Function& slope) -> MultiFunction {
      return [slope](const Tensors& xs) {
        return Tensors{custom_gradient([&](const Tensors& x) -> Custom {
          return {Cube(x[0]), [slope, x](const Tensor& dy) { return Tensors{dy * slope(x[0])}; }};
        })(xs)};
      };
    };
    const Tensors at = {tensor({0.0, 1.5}, dtype)};
    EXPECT_ERROR_HERE(check_gradients(with_rule([](const Tensor& x) { return 2.9 * x * x; }), at),
                      GradientError, "order 1", "element 1");
    const MultiFunction half_right =
        with_rule([](const Tensor& x) { return 3 * x * stop_gradient(x); });
    check_gradients(half_right, at);
    EXPECT_ERROR(check_gradients(half_right, at, 2), GradientError, "order 2");
  }
}

TEST(BadTransforms, NameTheRuleAndTheValues) {
  const Tensor x = watch(ones({3}));
  EXPECT_ERROR_HERE(gradient(x * 2, x, {.seed = ones({2})}), ShapeError, "seed", "(2,)", "(3,)");
  EXPECT_ERROR_HERE(gradient(x * 2, x, {.seed = ones({3}), .extra_axes = 2}), ShapeError,
                    "2 extra axes");
  EXPECT_ERROR_HERE(gradient(x * 2, x, {.extra_axes = 1}), ValueError, "no seed");
  EXPECT_ERROR_HERE(gradient(x * 2, x, {.clip = -1}), ValueError, "clip", "-1");
  EXPECT_ERROR_HERE(gradient(x * 2, arange(3)), GradientError, "i64", "not a float");
  EXPECT_ERROR_HERE(grad(Cube)(arange(3)), ShapeError, "grad", "i64");
  EXPECT_ERROR_HERE(grad([](const Tensor& v) { return v > 0; })(x), ShapeError, "bool");
  EXPECT_ERROR_HERE(grad([](const Tensor&) { return Tensor(); })(x), ValueError, "undefined");
  EXPECT_ERROR_HERE(hessian(Function()), ValueError, "empty");
  EXPECT_ERROR_HERE(jvp(Doubled, {x}, {}), ValueError, "1 primals", "0 tangents");
  EXPECT_ERROR_HERE(jvp(Doubled, {x}, {ones({2, 3})}), ShapeError, "tangent", "(2, 3)");
  EXPECT_ERROR_HERE(vjp(Doubled, {x}, {x, x}), ValueError, "1 results", "2 cotangents");
  EXPECT_ERROR_HERE(tangent(x * 2), GradientError, "with_tangent");
  EXPECT_ERROR_HERE(with_tangent(x, ones({4})), ShapeError, "(4,)");
}

TEST(BadTransforms, AFunctionThatThrowsLeavesAllAsItWas) {
  Variable w(tensor(2.0));
  const Function fails = [&](const Tensor& x) -> Tensor {
    const Tensor unused = random::normal({2}) * x * w;
    throw std::logic_error("mine");
  };
  const int64_t nodes = memory().nodes;
  for (const Function& f :
       {grad(fails), vmap(fails), checkpoint(fails), vmap(hessian(fails)), Forward(fails)}) {
    const NoGrad no_grad;
    EXPECT_THROW(f(ones({2})), std::logic_error);
  }
  EXPECT_EQ(memory().nodes, nodes);
  w += 1;
  EXPECT_EQ(StatsOf([&] { gradient(w * w, w); }).flushes, 1);
  EXPECT_TRUE(Is(gradient(w * w, w), 6));
  EXPECT_ERROR_HERE(grad([](const Tensor& x) { return matmul(x, ones({5})); })(ones({2})),
                    ShapeError, "matmul");
}

TEST(CheckGradients, FindsAnInfiniteSlopeAndASmallErrorInManyElements) {
  const auto identity_with = [](double slope) -> MultiFunction {
    return [slope](const Tensors& xs) {
      return Tensors{custom_gradient([&](const Tensors& x) -> Custom {
        return {x[0], [slope](const Tensor& dy) { return Tensors{dy * slope}; }};
      })(xs)};
    };
  };
  EXPECT_ERROR(check_gradients(identity_with(kInf), {tensor(1.0)}), GradientError, "inf");
  check_gradients(identity_with(1), {Stored({10000})});
  EXPECT_ERROR(check_gradients(identity_with(1.03), {Stored({10000})}), GradientError, "order 1");
}

TEST(ForwardMode, ALongChainOfDirectionsIsFreedWithoutRecursion) {
  const Tensor x = Stored({1});
  const int64_t before = memory().nodes;
  Tensor direction = x;
  for (int i = 0; i < 300'000; ++i) direction = with_tangent(x, direction);
  direction = {};
  EXPECT_EQ(memory().nodes, before);
}

}  // namespace
}  // namespace lull::test

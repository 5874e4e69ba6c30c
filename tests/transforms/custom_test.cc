// custom_gradient, custom_op and debug.
#include <atomic>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Rule = std::function<Tensors(const Tensor& x, const Tensor& dy)>;

Function SquareWith(const Rule& rule) {
  const auto op = custom_gradient([rule](const Tensors& xs) -> Custom {
    return {xs[0] * xs[0], [rule, x = xs[0]](const Tensor& dy) { return rule(x, dy); }};
  });
  return [op](const Tensor& x) { return op({x}); };
}

Tensor Moved(const Function& f, const Tensor& x) {
  return tangent(f(with_tangent(x, ones_like(x))));
}

TEST(CustomGradient, ReplacesTheDerivativeInEveryTransform) {
  const Tensor x = watch(tensor(3.0));
  const Tensor y = SquareWith([](const Tensor&, const Tensor& dy) { return Tensors{0.1 * dy}; })(x);
  EXPECT_TRUE(Is(y, 9));
  EXPECT_TRUE(Is(gradient(y, x, {.seed = tensor(4.0)}), 0.4));

  const Function f =
      SquareWith([](const Tensor& at, const Tensor& dy) { return Tensors{dy * at}; });
  EXPECT_TRUE(Is(grad(grad(f))(x), 1));
  EXPECT_TRUE(Is(Moved(f, x), 3));
  EXPECT_TRUE(Is(Moved(grad(f), x), 1));
  const Tensor xs = tensor({{1.0, 2.0}, {3.0, 4.0}});
  for (const Function& slope :
       {vmap(grad(f)), grad(vmap(f)), grad(vmap(vmap(f))), vmap(grad(vmap(f))), grad(checkpoint(f)),
        grad(vmap(checkpoint(f)))}) {
    EXPECT_TRUE(Matches(slope(xs), Read(xs)));
    EXPECT_TRUE(Is(grad(slope)(xs), {{1, 1}, {1, 1}}));
  }
  EXPECT_TRUE(Matches(Moved(vmap(f), xs), Read(xs)));
  EXPECT_TRUE(Is(jacobian(f)(xs[0]), {{1, 0}, {0, 2}}));
}

TEST(CustomGradient, ARuleMayUseTheValueOtherTransformsAndItself) {
  std::function<Tensor(const Tensors&)> grow;
  grow = custom_gradient([&](const Tensors& x) -> Custom {
    return {exp(2 * x[0]), [&grow, x](const Tensor& dy) { return Tensors{3 * dy * grow(x)}; }};
  });
  const Function f = [&](const Tensor& x) { return grow({x}); };
  EXPECT_TRUE(Is(grad(grad(grad(f)))(tensor(0.0)), 27));

  const auto scaled = custom_gradient([](const Tensors& x) -> Custom {
    const Tensor y = x[0] * x[1];
    return {y, [=](const Tensor& dy) { return Tensors{2 * gradient(y, x[0], {.seed = dy}), {}}; }};
  });
  const Variable w(tensor({1.0, 2.0})), other(tensor(5.0));
  backward(sum(vmap([&](const Tensor& factor) { return scaled({w, factor * other}); })(
      tensor({1.0, 10.0}))));
  EXPECT_TRUE(Is(w.grad(), {110, 110}));
  EXPECT_TRUE(Is(other.grad(), 0));
}

TEST(CustomGradient, IsTracedAtEachRequestAndOnlyIfItIsOnTheWay) {
  double factor = 1;
  int calls = 0;
  const Function f = SquareWith([&](const Tensor&, const Tensor& dy) {
    ++calls;
    return Tensors{dy * factor};
  });
  const Tensor x = watch(Stored({})), z = watch(tensor(1.0)), y = f(x) + z;
  EXPECT_TRUE(Is(gradient(y, z), 1));
  EXPECT_EQ(calls, 0);
  EXPECT_TRUE(Is(gradient(y, x), 1));
  factor = 7;
  EXPECT_TRUE(Is(gradient(y, x), 7));
  factor = 8;
  EXPECT_EQ(StatsOf([&] { EXPECT_TRUE(Is(gradient(y, x), 8)); }).plans_built, 0);
  EXPECT_EQ(calls, 3);
}

TEST(CustomGradient, LetsGoOfItsRuleWithItsHistory) {
  const Variable w(tensor(3.0));
  const auto token = std::make_shared<int>();
  Tensor loss;
  {
    const Step step;
    loss = SquareWith([token](const Tensor&, const Tensor& dy) { return Tensors{dy}; })(w);
    backward(loss);
  }
  memory();
  EXPECT_EQ(token.use_count(), 1);
  Tensor chain = w;
  for (int i = 0; i < 100'000; ++i)
    chain = SquareWith([](const Tensor&, const Tensor& dy) { return Tensors{dy}; })(chain);
}

TEST(BadCustomGradient, ChangesNothing) {
  Variable w(tensor({1.0, 2.0}));
  optim::Sgd sgd({w}, {.learning_rate = 0.25});
  const auto train = [&](const Rule& rule) { sgd.minimize(sum(SquareWith(rule)(w))); };
  EXPECT_ERROR(train([](const auto&, const auto& dy) { return Tensors{dy, dy}; }), GradientError,
               "custom_gradient", "1 arguments", "returned 2");
  EXPECT_ERROR(train([](const auto&, const auto& dy) { return Tensors{sum(dy)}; }), ShapeError,
               "argument 0", "()", "(2,)");
  EXPECT_ERROR(train([](const auto&, const auto& dy) { return Tensors{dy * sum(dy).item()}; }),
               ScopeError, "cotangent");
  EXPECT_ERROR(train([&](const auto&, const auto& dy) { return Tensors{w += dy}; }), ScopeError,
               "variable");
  EXPECT_ERROR(train([](const auto&, const auto& dy) { return Tensors{matmul(dy, ones({3}))}; }),
               ShapeError, "matmul");
  EXPECT_THROW(train([](const auto&, const auto&) -> Tensors { throw std::logic_error("mine"); }),
               std::logic_error);
  EXPECT_EQ(w.version(), 0);
  train([](const auto& x, const auto& dy) { return Tensors{2 * x * dy}; });
  EXPECT_TRUE(Is(w, {0.5, 1}));

  const auto capturing = custom_gradient([&](const Tensors& x) { return Custom{x[0] * w}; });
  EXPECT_ERROR(capturing({ones({2})}), GradientError, "not one of its arguments", Line(-1));
  EXPECT_ERROR(capturing({watch(ones({2}))}), GradientError, "not one of its arguments");
  const NoGrad no_grad;
  EXPECT_TRUE(Is(capturing({ones({2})}), {0.5, 1}));
}

// exp(x), which counts its runs and refuses a negative number.
Kernel Exponential(std::atomic<int>& runs) {
  return {.name = "my_exp",
          .run =
              [&runs](const KernelInputs& inputs, const KernelResult& result) {
                ++runs;
                const auto x = inputs[0].as<float>();
                for (size_t i = 0; i < x.size(); ++i) {
                  if (x[i] < 0) throw std::domain_error("too low");
                  result.as<float>()[i] = std::exp(x[i]);
                }
              },
          .gradient = [](const Tensors&, const Tensor& y,
                         const Tensor& dy) { return Tensors{dy * y}; }};
}

TEST(CustomOp, IsLazyAndCachedLikeAnyOp) {
  std::atomic<int> runs = 0;
  const auto op = custom_op(Exponential(runs));
  const Tensor x = watch(abs(Stored({2, 3})));
  op({x});
  const Tensor y = op({transpose(x)});
  EXPECT_EQ(runs, 0);
  EXPECT_EQ(y.device(), x.device());
  EXPECT_TRUE(Matches(y, Read(transpose(exp(x)))));
  EXPECT_TRUE(Matches(gradient(y, x), Read(exp(x))));
  EXPECT_EQ(runs, 1);
  const auto step = [&] { return sum(op({x * 2}) + 1).item(); };
  step();
  EXPECT_EQ(StatsOf(step).plans_built, 0);
}

TEST(CustomOp, HasDerivativesOfAnyOrderAndMaps) {
  std::atomic<int> runs = 0;
  const Function f = [op = custom_op(Exponential(runs))](const Tensor& x) { return op({x}); };
  const Tensor x = abs(Stored({3, 2}));
  const Array expected = Read(exp(x));
  EXPECT_TRUE(Matches(grad(grad(grad(f)))(x), expected));
  EXPECT_TRUE(Matches(Moved(f, x), expected));
  EXPECT_TRUE(Matches(grad(checkpoint(vmap(f)))(x), expected));
  runs = 0;
  EXPECT_TRUE(Matches(vmap(vmap(grad(f)))(x), expected));
  EXPECT_EQ(runs, 6);
}

TEST(CustomOp, TakesItsTypeFromItsRule) {
  const auto count_above =
      custom_op({.name = "count_above",
                 .infer =
                     [](const std::vector<TensorType>& inputs) {
                       return TensorType{inputs.at(1).shape, i64};
                     },
                 .run =
                     [](const KernelInputs& inputs, const KernelResult& result) {
                       for (size_t i = 0; const float limit : inputs[1].as<float>()) {
                         result.as<int64_t>()[i++] = std::ranges::count_if(
                             inputs[0].as<float>(), [&](float x) { return x > limit; });
                       }
                     }});
  EXPECT_TRUE(
      Matches(count_above({watch(arange(5, f32)), tensor({0.5, 3.5})}), i64, {{2}, {4, 1}}));
  EXPECT_TRUE(Is(count_above({zeros({0}), ones({2})}), {0, 0}));
  EXPECT_THROW(count_above({ones({2})}), std::out_of_range);
  EXPECT_ERROR(eval(count_above({arange(5), ones({2})})), ValueError, "count_above", "i64",
               "32-bit floats");
}

TEST(CustomOp, WithNoDerivativeIsAnErrorOnlyOnTheWay) {
  std::atomic<int> runs = 0;
  Kernel kernel = Exponential(runs);
  kernel.gradient = nullptr;
  const auto op = custom_op(kernel);
  const Tensor x = watch(tensor(0.0)), z = watch(tensor(2.0)), y = op({x}) * z;
  EXPECT_TRUE(Is(gradient(y, z), 1));
  EXPECT_ERROR(gradient(y, x), GradientError, "my_exp", "no derivative", Line(-3));
  EXPECT_TRUE(Is(gradient(op({stop_gradient(x)}) * x, x), 1));
}

TEST(CustomOp, ThatThrowsFailsOnlyWhatDependsOnIt) {
  std::atomic<int> runs = 0;
  const auto op = custom_op(Exponential(runs));
  Variable w(tensor({1.0, -1.0}));
  const Tensor bad = op({w}) + 1, good = op({abs(w)});
  EXPECT_ERROR(eval({bad, good}), ValueError, "my_exp", "too low", Line(-3));
  EXPECT_TRUE(Is(good, {std::exp(1), std::exp(1)}));
  optim::Sgd sgd({w});
  const Tensor loss = sum(op({w}));
  EXPECT_ERROR((sgd.minimize(loss), loss.item()), ValueError, "too low");
  EXPECT_TRUE(Is(w, {1, -1}));
  EXPECT_ERROR_HERE(custom_op({}), ValueError, "run");
}

TEST(CustomOp, CannotWaitForItsOwnFlush) {
  Tensor result;
  result = custom_op({.run = [&](const KernelInputs&, const KernelResult&) { eval(result); }})(
      {ones({2})});
  EXPECT_ERROR(eval(result), ValueError, "cannot wait");
}

std::string Logged(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

TEST(Debug, LogsTheValueAndTheGradientWhenEachIsComputed) {
  const Tensor x = watch(tensor({1.0, 2.0}));
  Tensor y;
  EXPECT_EQ(Logged([&] { y = sum(square(debug(x * 2, "h"))); }), "");
  EXPECT_EQ(Logged([&] { EXPECT_TRUE(Is(y, 20)); }), "h: f32 (2,) [2. 4.]\n");
  EXPECT_EQ(Logged([&] { EXPECT_TRUE(Is(gradient(y, x), {8, 16})); }),
            "h, gradient: f32 (2,) [4. 8.]\n");
  const Function logged = [](const Tensor& v) { return debug(v, "v"); };
  EXPECT_EQ(Logged([&] { eval(vmap(logged)(arange(2))); }), "v: i64 () 0\nv: i64 () 1\n");
  Logged([&] {
    EXPECT_TRUE(Is(Moved([&](const Tensor& v) { return square(logged(v)); }, x), {2, 4}));
  });
}

TEST(CustomGradient, ForwardModeRefusesARuleThatItCannotTranspose) {
  const Rule hidden = [](const Tensor& x, const Tensor& dy) {
    const NoGrad no_grad;
    return Tensors{2 * x * dy};
  };
  const Rule rounding = [](const Tensor& x, const Tensor& dy) {
    return Tensors{2 * x * round(dy)};
  };
  for (const Rule& rule : {hidden, rounding}) {
    EXPECT_TRUE(Is(grad(SquareWith(rule))(tensor(3.0)), 6));
    EXPECT_ERROR(Moved(SquareWith(rule), tensor(3.0)), GradientError, "linear");
  }
}

TEST(CustomGradient, AVmapInARuleMayReturnTheCotangent) {
  const auto total = custom_gradient([](const Tensors& x) -> Custom {
    return {sum(x[0], 0), [x](const Tensor& dy) {
              return Tensors{vmap([&](const Tensor&) { return dy; })(x[0])};
            }};
  });
  const Function f = [&](const Tensor& x) { return total({x}) * tensor({2.0, 3.0}); };
  EXPECT_TRUE(Is(grad(f)(ones({3, 2})), {{2, 3}, {2, 3}, {2, 3}}));
}

TEST(CustomOp, ABackwardKernelNeedsNoDerivativeOffThePath) {
  const auto doubled = custom_op({.run = [](const KernelInputs& x, const KernelResult& y) {
    y.as<float>()[0] = 2 * x[0].as<float>()[0];
  }});
  const Function f =
      SquareWith([&](const Tensor& x, const Tensor& dy) { return Tensors{doubled({x * dy})}; });
  const Tensor x = watch(tensor(3.0)), rate = watch(tensor(0.25));
  const Tensor slope = gradient(f(x), x);
  EXPECT_TRUE(Is(gradient(square(x - rate * slope), rate), -18));
  EXPECT_ERROR(gradient(slope, x), GradientError, "no derivative");
}

TEST(CustomOp, MappedElementsShareWhatTheyCapture) {
  const auto sum_at = custom_op({.infer = [](const auto&) { return TensorType{{}, f32}; },
                                 .run =
                                     [](const KernelInputs& x, const KernelResult& y) {
                                       y.as<float>()[0] = x[0].as<float>()[x[1].as<int64_t>()[0]] +
                                                          x[2].as<float>()[0];
                                     }});
  const Tensor table = arange(1 << 18).to(f32);
  eval(table);
  const int64_t before = memory().bytes;
  reset_peak_memory();
  const Function for_offset = [&](const Tensor& offset) {
    return vmap([&](const Tensor& id) { return sum_at({table, id, offset}); })(arange(100) * 3);
  };
  const Tensor sums = vmap(for_offset)(tensor({0.5, 1000.0}));
  EXPECT_TRUE(Is(sums[{Slice{}, Slice{98, 100}}], {{294.5, 297.5}, {1294, 1297}}, kExact));
  EXPECT_LT(memory().peak_bytes - before, 3 << 20);
}

}  // namespace
}  // namespace lull::test

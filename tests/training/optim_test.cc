// The optimizers against PyTorch's update rules, written out in f64.
#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

struct Moments {
  double first = 0, second = 0;
  int steps = 0;
};
// The new weight, from the old one, its clipped gradient and the learning rate.
using Rule = std::function<double(double, double, double, Moments&)>;

Rule RuleOf(const optim::SgdOptions& o) {
  return [o](double weight, double slope, double rate, Moments& m) {
    m.first = o.momentum * m.first + slope + o.weight_decay * weight;
    return weight - rate * m.first;
  };
}

Rule RuleOf(const optim::AdamOptions& o) {
  return [o](double weight, double slope, double rate, Moments& m) {
    slope += o.weight_decay * weight;
    ++m.steps;
    m.first = o.beta1 * m.first + (1 - o.beta1) * slope;
    m.second = o.beta2 * m.second + (1 - o.beta2) * slope * slope;
    const double spread = std::sqrt(m.second / (1 - std::pow(o.beta2, m.steps)));
    return weight - rate * m.first / (1 - std::pow(o.beta1, m.steps)) / (spread + o.epsilon);
  };
}

Rule RuleOf(const optim::AdamWOptions& o) {
  const Rule adam = RuleOf(optim::AdamOptions{o.learning_rate, o.beta1, o.beta2, o.epsilon});
  return [o, adam](double weight, double slope, double rate, Moments& m) {
    return adam(weight, slope, rate, m) - rate * o.weight_decay * weight;
  };
}

// Minimizes sum(c * w^2) / 2 with a new c and rate at each step, by each of the three ways in turn.
// Every fourth step does not reach the second variable.
template <class Optimizer, class Settings>
void ExpectFollowsItsRule(const Settings& settings) {
  for (DType dtype : {f32, f64}) {
    std::vector<Array> weights = {Sample({3, 37}, f32, 1, 2, 1), Sample({5}, f32, -2, -1, 2)};
    std::vector<std::vector<Moments>> moments = {std::vector<Moments>(111),
                                                 std::vector<Moments>(5)};
    Variables variables;
    for (const Array& w : weights) variables.emplace_back(ToTensor(w, dtype));
    Optimizer optimizer(variables, settings);
    const Rule rule = RuleOf(settings);
    for (int i = 0; i < 12; ++i) {
      Step step;
      const double rate = settings.learning_rate / (1 + i);
      if (i > 0) optimizer.set_learning_rate(rate);
      EXPECT_EQ(optimizer.learning_rate(), rate);
      Tensor loss = zeros({}, dtype);
      std::vector<Array> slopes;
      double squares = 0;
      for (int v = 0; v < (i % 4 == 1 ? 1 : 2); ++v) {
        const Array c = Sample(weights[v].shape, f32, 0.1, i % 2 == 0 ? 2 : 0.2, i);
        loss += sum(ToTensor(c, dtype) * square(variables[v])) / 2;
        slopes.push_back(Zip(c, weights[v], std::multiplies<>()));
        squares += Dot(slopes[v].data, slopes[v].data);
      }
      if (i % 3 == 0) {
        optimizer.minimize(loss);
      } else if (i % 3 == 1) {
        optimizer.apply(gradients(loss, variables, {.unconnected = Unconnected::undefined}));
      } else {
        for (Variable& variable : variables) variable.clear_grad();
        backward(loss);
        optimizer.step();
      }
      const double limit = settings.max_norm > 0 ? settings.max_norm : kInf;
      const double clip = std::min(1.0, limit / (std::sqrt(squares) + 1e-6));
      for (size_t v = 0; v < slopes.size(); ++v) {
        for (size_t j = 0; j < slopes[v].data.size(); ++j) {
          double& weight = weights[v].data[j];
          weight = rule(weight, clip * slopes[v].data[j], rate, moments[v][j]);
        }
      }
      for (int v = 0; v < 2; ++v) {
        ASSERT_TRUE(Matches(variables[v], dtype, weights[v], {dtype == f32 ? 5e-6 : 1e-12, 0}))
            << Describe(dtype, "step", i, "variable", v);
      }
    }
  }
}

TEST(Sgd, Plain) { ExpectFollowsItsRule<optim::Sgd>(optim::SgdOptions{}); }
TEST(Sgd, Momentum) { ExpectFollowsItsRule<optim::Sgd>(optim::SgdOptions{0.1, 0.9}); }
TEST(Sgd, EveryOption) { ExpectFollowsItsRule<optim::Sgd>(optim::SgdOptions{0.1, 0.5, 0.2, 5}); }
TEST(Adam, Plain) { ExpectFollowsItsRule<optim::Adam>(optim::AdamOptions{}); }
TEST(Adam, EveryOption) {
  ExpectFollowsItsRule<optim::Adam>(optim::AdamOptions{0.1, 0.8, 0.9, 1e-2, 0.2, 5});
}

TEST(AdamW, Plain) { ExpectFollowsItsRule<optim::AdamW>(optim::AdamWOptions{}); }
TEST(AdamW, EveryOption) {
  ExpectFollowsItsRule<optim::AdamW>(optim::AdamWOptions{0.1, 0.8, 0.9, 1e-2, 0.2, 5});
}

TEST(Minimize, ComputesTheLossFromBeforeTheUpdateInOneFlush) {
  const Variable x(tensor(4.0)), b(tensor(1.0)), unrelated(tensor(7.0));
  optim::Sgd sgd({x, b, unrelated}, {.learning_rate = 0.1});
  const Tensor loss = x * x + b;
  EXPECT_EQ(StatsOf([&] { sgd.minimize(loss); }).flushes, 1);
  EXPECT_TRUE(loss.is_evaluated());
  EXPECT_TRUE(Is(loss, 17));
  EXPECT_TRUE(Is(x, 3.2));
  EXPECT_TRUE(Is(b, 0.9));
  EXPECT_TRUE(Is(unrelated, 7));
  EXPECT_EQ(unrelated.version(), 0);
}

TEST(Minimize, GradientsAllSeeTheOldWeights) {
  const Variable a(full({300, 300}, 1)), b(full({300, 300}, 2));
  optim::Sgd sgd({a, b}, {.learning_rate = 1.0 / 1200});
  double p = 1, q = 2;
  for (int i = 0; i < 4; ++i) {
    Step step;
    sgd.minimize(sum(matmul(a, b)));
    std::tie(p, q) = std::pair(p - q / 4, q - p / 4);
  }
  EXPECT_TRUE(Matches(a, {{300, 300}, Values(90'000, p)}));
  EXPECT_TRUE(Matches(b, {{300, 300}, Values(90'000, q)}));
}

TEST(Minimize, LeavesEarlierReadsAndOuterHistoryIntact) {
  const Variable w(tensor({3.0}) * 1);
  optim::Sgd sgd({w}, {.learning_rate = 1});
  const Tensor outer = w * w, snapshot = stop_gradient(w);
  eval({outer, snapshot});
  for (int i = 0; i < 2; ++i) {
    Step step;
    sgd.minimize(sum(w));
  }
  EXPECT_TRUE(Is(w, {1}));
  EXPECT_TRUE(Is(snapshot, {3}));
  EXPECT_TRUE(Is(gradient(outer, w), {6}));
}

TEST(Minimize, ReleasesHistoryUnlessAskedNotTo) {
  const Variable a(tensor(2.0)), b(tensor(3.0));
  optim::Sgd for_a({a}, {.learning_rate = 1}), for_b({b}, {.learning_rate = 1});
  const Tensor loss = a * b;
  for_a.minimize(loss, {.keep_history = true});
  for_b.minimize(loss);
  EXPECT_TRUE(Is(stack({a, b}), {-1, 1}));
  EXPECT_ERROR(gradient(loss, a), GradientError, "stop_gradient");
}

TEST(Minimize, RefusesALossThatIsStaleOrUnconnected) {
  Parameters parameters;
  Variable w = parameters.get("stale_weight", {}, init::ones());
  const Variable other(tensor(1.0));
  optim::Sgd sgd({w}, {.learning_rate = 1});
  const Tensor loss = w * w;
  w += 1;
  EXPECT_ERROR_HERE(sgd.minimize(loss), GradientError, "minimize", "stale_weight");
  EXPECT_ERROR_HERE(sgd.minimize(other * 2), GradientError, "minimize");
  EXPECT_TRUE(Is(w, 2));
}

TEST(Optimizer, CopiesShareTheirState) {
  const Variable w(tensor(0.0));
  optim::Sgd sgd({w}, {.learning_rate = 1, .momentum = 0.5}), copy = sgd;
  sgd.apply({tensor(4.0)});
  copy.set_learning_rate(2);
  copy.apply({tensor(0.0)});
  EXPECT_EQ(sgd.learning_rate(), 2);
  EXPECT_TRUE(Is(w, -8));
}

TEST(Optimizer, SkipsAFrozenVariable) {
  Variable a(tensor(1.0)), b(tensor(1.0));
  optim::Sgd sgd({a, b}, {.learning_rate = 1, .weight_decay = 1});
  backward(a + b);
  b.set_trainable(false);
  sgd.step();
  sgd.minimize(a + b);
  EXPECT_TRUE(Is(stack({a, b}), {-1, 1}));
}

TEST(Optimizer, BadArgumentsChangeNothing) {
  const Variable a(ones({2})), b(ones({2}));
  EXPECT_ERROR_HERE(optim::Sgd({a}, {.learning_rate = -0.5}), ValueError, "-0.5");
  EXPECT_ERROR_HERE(optim::Adam({a}, {.beta1 = 1.5}), ValueError, "beta1", "1.5");
  optim::Adam adam({a, b});
  EXPECT_ERROR_HERE(adam.set_learning_rate(kNan), ValueError, "nan|NaN");
  EXPECT_ERROR_HERE(adam.apply({ones({2})}), ValueError, "apply");
  EXPECT_ERROR_HERE(adam.apply({ones({2}), ones({731})}), ShapeError, "apply", "731");
  EXPECT_ERROR(adam.apply({ones({2}), take(ones({2}), tensor({0, 731}))}), ValueError, "731");
  EXPECT_TRUE(Is(stack({a, b}), {{1, 1}, {1, 1}}, kExact));
}

TEST(Training, LearnsXor) {
  random::seed(1);
  Parameters parameters;
  const nn::Linear hidden(parameters / "hidden", 2, 32), output(parameters / "output", 32, 2);
  optim::Adam adam(parameters.trainable(), {.learning_rate = 0.02});
  const Tensor x = tensor({{0, 0}, {0, 1}, {1, 0}, {1, 1}}, f32), labels = tensor({0, 1, 1, 0});
  Tensor loss;
  for (int i = 0; i < 300; ++i) {
    Step step;
    loss = cross_entropy(output(relu(hidden(x))), labels);
    adam.minimize(loss);
  }
  EXPECT_LT(loss.item(), 0.01);
  EXPECT_TRUE(Is(argmax(output(relu(hidden(x)))), {0, 1, 1, 0}));
}

TEST(Optimizer, ZeroGradKeepsAnOldGradientFromBeingAppliedAgain) {
  const Variable a(ones({1})), b(ones({1}));
  optim::Sgd sgd({a, b}, {.learning_rate = 0.125});
  for (int i = 0; i < 3; ++i) {
    backward(i == 0 ? a + b : a * 1);
    sgd.step();
    sgd.zero_grad();
  }
  EXPECT_EQ(a.to_vector(), std::vector{0.625F});
  EXPECT_EQ(b.to(f64).item(), 0.875);
}

}  // namespace
}  // namespace lull::test

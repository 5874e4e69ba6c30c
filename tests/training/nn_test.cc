// Parameters, initializers and layers.
#include <algorithm>
#include <cmath>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Names = std::vector<std::string>;

Names NamesOf(const Variables& variables) {
  Names names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

TEST(ParametersTest, NamespacesShareOneStore) {
  Parameters root;
  const Variable z = (root / "fc" / 1).get("z", {2}, init::ones());
  (root / "fc").get("frozen", {}, init::zeros(), false);
  (root / "fc2").get("weight", {}, init::zeros());
  (root / "fc").get("a", {}, init::zeros());
  EXPECT_EQ(NamesOf(root.trainable()), Names({"fc.1.z", "fc2.weight", "fc.a"}));
  EXPECT_EQ(NamesOf((root / "fc").trainable()), Names({"fc.1.z", "fc.a"}));
  EXPECT_TRUE(root.at("fc.1.z").is(z));
  EXPECT_TRUE((root / "fc" / "1").get("z", {2}, init::zeros()).is(z));
  EXPECT_TRUE(Is(z, {1, 1}));
  EXPECT_TRUE(Parameters().trainable().empty());
}

TEST(ParametersTest, BadNamesAndShapes) {
  Parameters root;
  root.get("weight", {2, 3}, init::ones());
  const Initializer wrong = [](const Shape&) { return ones({731}); };
  EXPECT_ERROR_HERE(root.get("weight", {3, 2}, init::ones()), ShapeError, "weight", "(2, 3)",
                    "(3, 2)");
  EXPECT_ERROR_HERE(root.get("other", {2}, wrong), ShapeError, "other", "731");
  EXPECT_ERROR_HERE(root.at("other"), ValueError, "other");
  EXPECT_EQ(root.at("weight").shape(), Shape({2, 3}));
}

TEST(ParametersTest, StateIsASnapshotWithRelativeNamesAndNoHistory) {
  Parameters root;
  Variable w = (root / "layer").get("w", {}, init::ones());
  (root / "layer").get("count", {}, init::zeros(), false);
  const NamedTensors state = (root / "layer").state();
  w += 2;
  ASSERT_EQ(state.size(), 2);
  EXPECT_EQ(gradient(state.at("w") * w, w).item(), 1);
  (root / "layer").restore(state);
  EXPECT_TRUE(Is(w, 1));
}

TEST(ParametersTest, RestoreIsAllOrNothing) {
  Parameters root;
  const Variable a = root.get("alpha", {}, init::ones()), b = root.get("beta", {}, init::ones());
  const NamedTensors other = {{"alpha", tensor(5.0, f64)}, {"gamma", tensor(6.0)}};
  const NamedTensors misshapen = {{"alpha", tensor(5.0)}, {"beta", ones({731})}};
  EXPECT_ERROR_HERE(root.restore(other), ValueError, "beta", "gamma");
  EXPECT_ERROR_HERE(root.restore(misshapen), ShapeError, "beta", "731");
  EXPECT_TRUE(Is(stack({a, b}), {1, 1}));
  const RestoreReport report = root.restore(other, false);
  EXPECT_EQ(report.missing, Names({"beta"}));
  EXPECT_EQ(report.unexpected, Names({"gamma"}));
  EXPECT_TRUE(Matches(a, f32, {{}, {5}}));
  EXPECT_TRUE(Is(b, 1));
}

// A uniform draw ends at sqrt(3) deviations, and this many normal ones pass 3.
void ExpectDrawn(const Tensor& x, double variance, bool uniform) {
  const Values values = Read(x).data;
  const auto count = static_cast<double>(values.size());
  const double reach = std::max(std::ranges::max(values), -std::ranges::min(values));
  EXPECT_NEAR(Sum(values) / count, 0, 5 * std::sqrt(variance / count));
  EXPECT_NEAR(Dot(values, values) / count / variance, 1, 5 * std::sqrt(2 / count));
  EXPECT_EQ(reach <= std::sqrt(3 * variance) * (1 + 1e-6), uniform);
}

TEST(Initializers, HaveTheirDistributions) {
  random::seed(1);
  ExpectDrawn(init::normal(0.5)({100, 300}), 0.25, false);
  ExpectDrawn(init::glorot()({100, 300}), 2.0 / 400, true);
  ExpectDrawn(init::glorot()({100, 30, 3, 3}), 2.0 / (130 * 9), true);
  ExpectDrawn(init::kaiming()({100, 300}), 2.0 / 300, false);
  ExpectDrawn(init::kaiming()({100, 30, 3, 3}), 2.0 / 270, false);
}

TEST(LinearLayer, IsInitializedAsInPyTorch) {
  random::seed(1);
  Parameters root;
  const nn::Linear layer(root / "fc", 25, 4000);
  EXPECT_EQ(NamesOf(root.trainable()), Names({"fc.weight", "fc.bias"}));
  EXPECT_EQ(layer.weight.shape(), Shape({4000, 25}));
  ExpectDrawn(layer.weight, 1.0 / (3 * 25), true);
  ExpectDrawn(layer.bias, 1.0 / (3 * 25), true);
}

TEST(LinearLayer, AppliesItsVariables) {
  Parameters root;
  nn::Linear layer(root / "a", 3, 2), bare(root / "b", 3, 2, {.bias = false});
  EXPECT_FALSE(bare.bias.defined());
  EXPECT_TRUE(nn::Linear(layer).weight.is(layer.weight));
  layer.weight.assign(ToTensor(Iota({2, 3})));
  layer.bias.assign(tensor({10.0, 20.0}));
  bare.weight.assign(layer.weight);
  const Tensor x = tensor({{1.0, 2.0, 3.0}});
  EXPECT_TRUE(Is(layer(x), {{18, 46}}));
  EXPECT_TRUE(Is(bare(x), {{8, 26}}));
  backward(sum(layer(x)));
  EXPECT_TRUE(Is(layer.weight.grad(), {{1, 2, 3}, {1, 2, 3}}));
  EXPECT_TRUE(Is(layer.bias.grad(), {1, 1}));
  Defaults wide(f64);
  EXPECT_EQ(nn::Linear(root / "c", 3, 2).bias.dtype(), f64);
}

}  // namespace
}  // namespace lull::test

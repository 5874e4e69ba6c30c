// Training a part of a model, or its parts differently.
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

class TwoParts : public testing::Test {
 protected:
  Tensor Loss() const { return sum(3 * base_ + 4 * head_); }

  Parameters parameters_;
  Variable base_ = (parameters_ / "base").get("weight", {1}, init::ones());
  Variable head_ = (parameters_ / "head").get("weight", {1}, init::ones());
};

TEST_F(TwoParts, GroupsHaveTheirOwnRateAndDecayAndAreClippedTogether) {
  optim::Sgd sgd({base_}, {.learning_rate = 0.1, .weight_decay = 1, .max_norm = 1});
  sgd.add_group({head_}, {.rate_scale = 5, .weight_decay = 0});
  sgd.minimize(Loss());
  EXPECT_TRUE(Is(base_, {1 - 0.1 * (0.6 + 1)}));
  EXPECT_TRUE(Is(head_, {1 - 0.5 * 0.8}));
  EXPECT_ERROR_HERE(sgd.add_group({head_}), ValueError, "head.weight");
  EXPECT_ERROR_HERE(sgd.add_group({}, {.rate_scale = -1}), ValueError, "rate_scale");
}

TEST_F(TwoParts, AFrozenNamespaceStaysAsItIs) {
  EXPECT_EQ((parameters_ / "base").freeze().size(), 1);
  optim::Sgd(parameters_.trainable(), {.learning_rate = 1}).minimize(Loss());
  EXPECT_TRUE(Is(base_, {1}));
  const NamedTensors trained = parameters_.trainable_state();
  ASSERT_EQ(trained.size(), 1);
  EXPECT_TRUE(Is(trained.at("head.weight"), {-3}));
}

TEST_F(TwoParts, RestoreMayAllowExtraNamesButNotMissingOnes) {
  NamedTensors state = {{"head.weight", tensor({7.0})}, {"extra", ones({2})}};
  EXPECT_ERROR(parameters_.restore(state, {.allow_unexpected = true}), ValueError, "base.weight");
  EXPECT_ERROR(parameters_.restore(state, {}), ValueError, "base.weight");
  EXPECT_ERROR(parameters_.restore(state, {.allow_missing = true}), ValueError, "extra");
  EXPECT_TRUE(Is(head_, {1}));
  state["base.weight"] = tensor({8.0});
  EXPECT_EQ(parameters_.restore(state, {.allow_unexpected = true}).unexpected,
            std::vector<std::string>{"extra"});
  EXPECT_TRUE(Is(head_, {7}));
}

TEST_F(TwoParts, ACheckpointMayHoldTheTrainedVariablesAlone) {
  const optim::SgdOptions options{.learning_rate = 1, .momentum = 0.5};
  optim::Sgd first({head_}, options), second({head_}, options);
  first.minimize(Loss());
  const NamedTensors state = training_state(first);
  for (const auto& [name, value] : state) EXPECT_EQ(name.find("base"), name.npos);
  first.minimize(Loss());
  restore_training_state(state, second);
  second.minimize(Loss());
  EXPECT_TRUE(Is(head_, {1 - 4 - 6}));
}

}  // namespace
}  // namespace lull::test

// No gradient, variable or option is lost, applied twice or shared by accident.

#include <cmath>
#include <functional>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

class Checkpoint : public FileTest {
 protected:
  NamedTensors ThroughAFile(const NamedTensors& state) const {
    save(PathOf("run.safetensors"), state);
    return load(PathOf("run.safetensors"));
  }
};

struct Training {
  Tensor Loss(int batch) const {
    nn::LstmState state;
    for (int time = 0; time < 8; ++time) state = cell(words(tensor({(batch + time) % 3})), state);
    return sum(square(state.hidden * free - 0.5));
  }
  // Two batches make a step.
  void Train(int first, int end) {
    for (int batch = first; batch < end; ++batch) {
      const Step step;
      backward(Loss(batch), {.accumulate = true});
      if (batch % 2 == 1) adam.step();
    }
  }
  Variables All() const {
    Variables all = parameters.trainable();
    all.push_back(free);
    return all;
  }

  Parameters parameters;
  nn::LstmCell cell{parameters / "cell", 4, 4};
  nn::Embedding words{parameters / "words", 5, 4, Storage::row_sparse};
  Variable free{random::normal({4})};
  optim::Adam adam{All(), {.learning_rate = 0.1}};
};

TEST_F(Checkpoint, ResumesFreeVariablesAndHalfAStepBitForBit) {
  for (const int stop : {4, 5}) {
    Training whole;
    whole.Train(0, stop);
    const NamedTensors saved = ThroughAFile(training_state(whole.parameters, whole.adam));
    whole.Train(stop, 12);
    Training resumed;
    restore_training_state(saved, resumed.parameters, resumed.adam);
    resumed.Train(stop, 12);
    for (size_t i = 0; i < whole.All().size(); ++i)
      EXPECT_TRUE(Identical(resumed.All()[i], Read(whole.All()[i]))) << stop << " " << i;
  }
}

TEST_F(Checkpoint, ARestoreLeavesNoWritePending) {
  Training first, second;
  restore_training_state(ThroughAFile(training_state(first.parameters, first.adam)),
                         second.parameters, second.adam);
  for (const Variable& variable : second.All()) EXPECT_TRUE(variable.value().is_evaluated());
}

TEST_F(Checkpoint, OfAnotherOptimizerNamesWhatDiffers) {
  const Variable w(ones({2}));
  optim::AdamW other({w}, {.beta1 = 0.5, .weight_decay = 0.3});
  other.minimize(sum(w));
  const NamedTensors saved = ThroughAFile(other.state());
  optim::Adam adam({w});
  EXPECT_ERROR_HERE(adam.restore(saved), ValueError, "AdamW", "beta1", "0.5", "weight_decay", "0.3",
                    "allow_other_options");
  EXPECT_TRUE(Is(adam.state().at("0.step"), 0));
  adam.restore(saved, {.allow_other_options = true});
  EXPECT_TRUE(Is(adam.state().at("0.exp_avg"), {0.5, 0.5}));
  EXPECT_TRUE(Is(adam.state().at("beta1"), 0.9));
}

TEST(AStep, RefusesAGradientForAnOldValue) {
  const Parameters parameters;
  const Tensor w = parameters.get("w", {}, init::zeros());
  optim::Sgd sgd(parameters.trainable(), {.learning_rate = 0.1});
  backward(square(w - 3));
  sgd.step();
  backward(square(w - 3));
  EXPECT_ERROR_HERE(sgd.step(), GradientError, "w", "written after");
  EXPECT_ERROR_HERE(sgd.apply({gradient(square(w - 3), parameters.at("w"))}), GradientError,
                    "written after");
  EXPECT_TRUE(Is(parameters.at("w"), 0.6));
}

TEST(AStep, AppliesEachGradientOnce) {
  for (const bool accumulate : {false, true}) {
    const Variable a(ones({})), b(ones({}));
    optim::Sgd sgd({a, b}, {.learning_rate = 0.1});
    for (int i = 0; i < 11; ++i) {
      backward(i == 0 ? a + b : a * 1, {.accumulate = accumulate});
      sgd.step();
    }
    EXPECT_TRUE(Is(stack({a, b}), {-0.1, 0.9}));
    EXPECT_TRUE(Is(b.grad(), 1));
  }
}

TEST(AStep, OfEachOptimizerSeesASharedGradient) {
  const Variable w(ones({}));
  optim::Sgd first({w}, {.learning_rate = 0.1}), second({w}, {.learning_rate = 0.2});
  backward(w * 1);
  first.step();
  second.step();
  EXPECT_TRUE(Is(w, 0.7));
}

TEST(Minimize, DoesNotIgnoreAnAccumulatedGradient) {
  const Variable w(ones({}));
  optim::Sgd sgd({w}, {.learning_rate = 0.1});
  backward(w * 2, {.accumulate = true});
  EXPECT_ERROR_HERE(sgd.minimize(w * 1), GradientError, "step()", "zero_grad()");
  sgd.step();
  sgd.minimize(w * 1);
  EXPECT_TRUE(Is(w, 0.7));
}

TEST(Layers, ShareWeightsOnlyByACopy) {
  const Parameters parameters;
  const nn::Linear first(parameters, 4, 4);
  EXPECT_ERROR_HERE(nn::Linear(parameters, 4, 4), ValueError, "weight", "copy the layer");
  const nn::LayerNorm norm(parameters / "norm", 4);
  EXPECT_ERROR_HERE(nn::BatchNorm(parameters / "norm", 4), ValueError, "norm.weight");
  EXPECT_EQ(parameters.state().size(), 4);
  EXPECT_TRUE(parameters.get("weight", {4, 4}, nullptr).is(first.weight));

  const Variable given = (parameters / "tied").get("weight", {4, 4}, init::ones());
  EXPECT_TRUE(nn::Linear(parameters / "tied", 4, 4).weight.is(given));
}

TEST(RowSparse, TrainsAlikeHoweverTheLookupRuns) {
  using Way = std::function<Tensor(const Function&, const Tensor&)>;
  const std::vector<Way> ways = {
      [](const Function& f, const Tensor& rows) { return f(rows); },
      [](const Function& f, const Tensor& rows) { return checkpoint(f)(rows); },
      [](const Function& f, const Tensor& rows) { return vmap(f)(rows); },
      [](const Function& f, const Tensor& rows) {
        const auto body = [&](const Tensors& row, const Tensors&) {
          return LoopResult{.outputs = {f(row[0])}};
        };
        return scan(body, {rows}, {}).outputs[0];
      },
      [](const Function& f, const Tensor& rows) {
        return cond(
            rows[0] >= 0, [&] { return Tensors{f(rows)}; },
            [&] { return Tensors{f(rows * 0)}; })[0];
      },
      [](const Function& f, const Tensor& rows) {
        return Subgraph([&](const Tensors& x) { return Tensors{f(x[0])}; }, {Spec{}})({rows})[0];
      },
  };
  for (size_t way = 0; way < ways.size(); ++way) {
    const Parameters parameters;
    parameters.get("weight", {4, 1}, init::ones());
    const nn::Embedding words(parameters, 4, 1, Storage::row_sparse);
    optim::Adam adam(parameters.trainable(), {.learning_rate = 0.1});
    const Function look_up = [&](const Tensor& rows) { return words(rows) * 1; };
    for (const int row : {0, 1, 1, 1}) {
      const Step step;
      const Tensor found = ways[way](look_up, tensor({row, row == 0 ? 2 : 1}));
      adam.minimize(sum(found));
    }
    // Row 2 is looked up but not selected, and so moves on by its momentum.
    adam.minimize(sum(ways[way](look_up, tensor({1, 2}))[0]));
    const double coasted =
        0.1 * 0.09 / (1 - std::pow(0.9, 5)) / std::sqrt(0.000999 / (1 - std::pow(0.999, 5)));
    EXPECT_TRUE(Is(take(flatten(words.weight), tensor({0, 2, 3})), {0.9, 0.9 - coasted, 1.0}))
        << way;
  }
}

TEST(Clipping, ABadBatchDoesNotSpoilLaterSums) {
  const Variable w(zeros({}));
  optim::Sgd sgd({w}, {.learning_rate = 1, .max_norm = 1});
  backward(w * kInf, {.accumulate = true});
  EXPECT_THROW(sgd.step(), ValueError);
  backward(w * 0.5, {.accumulate = true});
  sgd.step();
  EXPECT_TRUE(Is(w, -0.5));
}

TEST(NarrowState, NeitherStallsNorOverflowsSilently) {
  const Variable narrow(ones({}, bf16));
  for (int i = 0; i < 300; ++i) backward(narrow * 1, {.accumulate = true});
  EXPECT_TRUE(Matches(narrow.grad(), bf16, Read(tensor(300))));

  const Variable w(ones({}));
  optim::Adam({w}).apply({tensor(1e21)});
  EXPECT_TRUE(Is(w, kNan));

  const Parameters parameters;
  const nn::BatchNorm norm(parameters, 1);
  parameters.to(f16);
  const Tensor x = tensor({{-1000}, {1000}}, f16);
  norm(x, /*training=*/true);
  EXPECT_TRUE(Is(norm(x, /*training=*/false), {{kNan}, {kNan}}));

  (parameters / "own").get("count", {}, [](const Shape&) { return tensor(0); });
  EXPECT_ERROR((parameters / "own").restore({{"count", tensor(5'000'000'000, i64)}}), ValueError,
               "5000000000", "own.count");
}

TEST(Clipping, TakesAnyFiniteGradientAndRefusesOthers) {
  for (const DType dtype : {f32, f64}) {
    const double huge = dtype == f32 ? 1e20 : 1e200;
    const Variable w(zeros({2}, dtype));
    optim::Adam adam({w}, {.max_norm = 1});
    optim::Sgd sgd({w}, {.learning_rate = 1, .max_norm = 1});
    sgd.apply({tensor({3 * huge, 4 * huge}, dtype)});
    EXPECT_TRUE(Is(w, {-0.6, -0.8}));
    for (const double bad : {kInf, kNan})
      EXPECT_ERROR_HERE(adam.apply({tensor({bad, 1.0}, dtype)}), ValueError, "max_norm");
    EXPECT_TRUE(Is(w, {-0.6, -0.8}));
    EXPECT_TRUE(Is(adam.state().at("0.step"), 0));
    EXPECT_TRUE(Is(adam.state().at("0.exp_avg"), {0, 0}));
  }
}

}  // namespace
}  // namespace lull::test

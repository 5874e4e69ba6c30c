// Saving and restoring a run, and converting its parameters.
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Resume = FileTest;
using Names = std::vector<std::string>;

Names KeysOf(const NamedTensors& state) {
  Names keys;
  for (const auto& [key, value] : state) keys.push_back(key);
  return keys;
}

std::map<std::string, std::string> BitsOf(const NamedTensors& state) {
  std::map<std::string, std::string> bits;
  for (const auto& [key, value] : state) {
    const Span<std::byte> bytes = as_span<std::byte>(value);
    bits[key].assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return bits;
}

// It draws data and dropout, keeps running statistics, and reaches one layer only at times.
struct Training {
  Training(bool use_adam, DType type) : dtype(type) {
    parameters.to(dtype);
    if (use_adam) {
      optimizer = std::make_unique<optim::AdamW>(parameters.trainable());
    } else {
      optimizer =
          std::make_unique<optim::Sgd>(parameters.trainable(), optim::SgdOptions{.momentum = 0.9});
    }
  }
  void Train(int first, int last) {
    for (int i = first; i < last; ++i) {
      const Step step;
      Tensor y = dropout(relu(norm(hidden(random::normal({16, 5}, dtype)), true)), 0.3);
      if (i % 3 == 0) y = rare(y);
      optimizer->minimize(cross_entropy(y, random::integers(8, {16})));
      optimizer->set_learning_rate(optimizer->learning_rate() * 1.3);
    }
  }
  NamedTensors State() const { return training_state(parameters, *optimizer); }

  DType dtype;
  Parameters parameters;
  nn::Linear hidden{parameters / "hidden", 5, 8}, rare{parameters / "rare", 8, 8};
  nn::BatchNorm norm{parameters / "norm", 8};
  std::unique_ptr<optim::Optimizer> optimizer;
};

TEST_F(Resume, BitForBit) {
  for (const bool use_adam : {true, false}) {
    for (const DType dtype : {f32, bf16, f64}) {
      SCOPED_TRACE(Describe(use_adam, dtype));
      const std::string path = PathOf(use_adam ? "run.safetensors" : "run.npz");
      random::seed(0xfedcba9876543210);
      Training whole(use_adam, dtype);
      whole.Train(0, 10);
      const auto expected = BitsOf(whole.State());

      random::seed(0xfedcba9876543210);
      Training stopped(use_adam, dtype);
      stopped.Train(0, 5);
      save(path, stopped.State());
      EXPECT_NE(BitsOf(stopped.State()), expected);

      random::seed(1);
      clear_caches();
      Training resumed(use_adam, dtype);
      restore_training_state(load(path), resumed.parameters, *resumed.optimizer);
      resumed.Train(5, 10);
      EXPECT_EQ(BitsOf(resumed.State()), expected);
    }
  }
}

TEST_F(Resume, TakesNoMoreMemoryThanTheState) {
  const auto train = [&](bool resume) {
    const Parameters parameters;
    const Variable w = parameters.get("w", {1 << 20}, init::normal(1));
    optim::Adam adam({w});
    if (resume) restore_training_state(load(PathOf("run.npz")), parameters, adam);
    save(PathOf("run.npz"), training_state(parameters, adam));
  };
  train(false);
  const int64_t before = memory().bytes;
  reset_peak_memory();
  train(true);
  EXPECT_LT(memory().peak_bytes - before, 3 * (4 << 20) + 4096);
}

// These bytes must open for ever.
std::string Version1() {
  return Safetensors(
      R"({"optimizer.fc.w.step":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
      R"("optimizer.learning_rate":{"dtype":"F64","shape":[],"data_offsets":[8,16]},)"
      R"("optimizer.version":{"dtype":"I64","shape":[],"data_offsets":[16,24]},)"
      R"("random":{"dtype":"I64","shape":[2],"data_offsets":[24,40]},)"
      R"("version":{"dtype":"I64","shape":[],"data_offsets":[40,48]},)"
      R"("optimizer.fc.w.exp_avg":{"dtype":"F32","shape":[2],"data_offsets":[48,56]},)"
      R"("optimizer.fc.w.exp_avg_sq":{"dtype":"F32","shape":[2],"data_offsets":[56,64]},)"
      R"("parameters.fc.w":{"dtype":"F32","shape":[2],"data_offsets":[64,72]}})",
      Bytes<int64_t>({4}) + Bytes({0.25}) + Bytes<int64_t>({1, 77, 2, 1}) +
          Bytes<float>({0.5, -1, 0.125, 2, 3, -4}));
}

class Stored1 : public FileTest {
 protected:
  const Parameters parameters;
  const Variable w = (parameters / "fc").get("w", {2}, init::ones());
  optim::Adam adam{parameters.trainable()};
  NamedTensors state = load(Put("run.safetensors", Version1()));
};

TEST_F(Stored1, OpensAndCarriesOn) {
  random::seed(77);
  const Tensors draws = {random::normal({4}), random::normal({4}), random::normal({4})};
  random::seed(0);
  state["epoch"] = tensor(3);
  restore_training_state(state, parameters, adam);
  state.erase("epoch");
  NamedTensors again = training_state(parameters, adam);
  for (const char* added : {"kind", "beta1", "beta2", "epsilon", "weight_decay", "max_norm"})
    EXPECT_EQ(again.erase(std::string("optimizer.") + added), 1);
  for (const char* key : {"version", "optimizer.version"})
    EXPECT_TRUE(Is(std::exchange(again[key], state.at(key)), 2));
  EXPECT_EQ(BitsOf(again), BitsOf(state));
  EXPECT_EQ(random::normal({4}).to_vector(), draws[2].to_vector());

  adam.apply({tensor({2.0, 2.0})});
  // The fifth step of Kingma and Ba's algorithm.
  const auto next = [](double weight, double mean, double variance) {
    return weight -
           0.25 * ((0.9 * mean + 0.1 * 2) / (1 - std::pow(0.9, 5))) /
               (std::sqrt((0.999 * variance + 0.001 * 4) / (1 - std::pow(0.999, 5))) + 1e-8);
  };
  EXPECT_TRUE(Is(w, {next(3, 0.5, 0.125), next(-4, -1, 2)}, {0, 1e-6}));
  EXPECT_TRUE(Is(state.at("optimizer.fc.w.exp_avg"), {0.5, -1}));
}

TEST_F(Stored1, OneBadEntryChangesNothing) {
  const auto before = BitsOf(training_state(parameters, adam));
  const auto restore_with = [&](const std::string& key, const Tensor& value) {
    NamedTensors changed = state;
    changed[key] = value;
    if (!value.defined()) changed.erase(key);
    restore_training_state(changed, parameters, adam);
  };
  const Tensor failing = take(ones({2}), tensor({0, 9}), 0);
  for (const auto& [key, value] : state) {
    const std::string last = key.substr(key.rfind('.') + 1);
    EXPECT_ERROR(restore_with(key, {}), ValueError, "restore_training_state", last);
    EXPECT_ERROR(restore_with(key, ones({3})), ShapeError, last, "(3,)");
  }
  EXPECT_ERROR(restore_with("version", tensor(3)), ValueError, "version 3", "version 2");
  EXPECT_ERROR(restore_with("optimizer.version", tensor(3)), ValueError, "version 3");
  EXPECT_ERROR(restore_with("optimizer.other.step", tensor(2)), ValueError, "other.step");
  EXPECT_ERROR(restore_with("optimizer.fc.w.step", tensor(-1)), ValueError, "fc.w.step", "-1");
  EXPECT_ERROR(restore_with("optimizer.learning_rate", tensor(kNan)), ValueError, "learning_rate");
  EXPECT_ERROR(restore_with("optimizer.fc.w.exp_avg_sq", failing), ValueError, "take", "9");
  EXPECT_ERROR(restore_with("parameters.fc.w", failing), ValueError, "take", "9");
  EXPECT_EQ(BitsOf(training_state(parameters, adam)), before);
}

TEST(OptimizerState, UsesPositionsUnlessTheNamesAreDistinct) {
  const Variable a = Parameters().get("w", {1}, init::ones());
  const Variable b = Parameters().get("w", {1}, init::ones()), unnamed(ones({1}));
  EXPECT_EQ(KeysOf(optim::Sgd({a}, {.momentum = 0.5}).state()),
            Names({"kind", "learning_rate", "max_norm", "momentum", "version", "w.momentum_buffer",
                   "w.step", "weight_decay"}));
  const Names by_position = {"0.step",   "1.step",   "kind",    "learning_rate",
                             "max_norm", "momentum", "version", "weight_decay"};
  EXPECT_EQ(KeysOf(optim::Sgd({a, b}).state()), by_position);
  EXPECT_EQ(KeysOf(optim::Sgd({a, unnamed}).state()), by_position);
  EXPECT_ERROR_HERE(optim::Adam({a}).restore(optim::Sgd({a}).state()), ValueError, "w.exp_avg");
}

TEST(OptimizerState, IsASnapshot) {
  const Variable w(tensor({1.0}));
  optim::Sgd sgd({w}, {.learning_rate = 1, .momentum = 0.5});
  sgd.apply({tensor({2.0})});
  const NamedTensors state = sgd.state();
  for (int i = 0; i < 2; ++i) {
    sgd.apply({tensor({2.0})});
    EXPECT_TRUE(Is(sgd.state().at("0.momentum_buffer"), {3}));
    sgd.restore(state);
  }
  EXPECT_TRUE(Is(w, {1 - 2 - 3 - 3}));
}

TEST(ParametersTo, ConvertsTheFloatsOfItsNamespaceInPlace) {
  const Parameters root, inner = root / "inner";
  const Variable outside = root.get("w", {}, init::ones());
  const Variable count = inner.get("count", {}, [](auto&) { return tensor(257); });
  const Variable frozen = inner.get("frozen", {}, init::ones(), /*trainable=*/false);
  Variable w = inner.get("w", {}, [](auto&) { return tensor(257.0); });
  backward(w * 3);
  const Tensor earlier = w + 1;
  inner.to(Device::cpu());
  EXPECT_EQ(w.dtype(), f32);
  inner.to(bf16);
  EXPECT_TRUE(Matches(w, bf16, {{}, {256}}));
  EXPECT_TRUE(Matches(w.grad(), bf16, {{}, {3}}));
  EXPECT_TRUE(Matches(earlier, f32, {{}, {258}}));
  EXPECT_TRUE(Matches(count, i32, {{}, {257}}));
  EXPECT_TRUE(Matches(frozen, bf16, {{}, {1}}));
  EXPECT_EQ(outside.dtype(), f32);
  EXPECT_TRUE(w.trainable() && !frozen.trainable());
  w.assign(tensor(2.0, bf16));
  EXPECT_TRUE(Matches(gradient(w * w, w), bf16, {{}, {4}}));
  EXPECT_ERROR_HERE(root.to(i32), ShapeError, "Parameters::to", "i32");
  EXPECT_ERROR_HERE(root.to({f64, Device::cuda(99)}), DeviceError, "cuda");
  EXPECT_EQ(outside.dtype(), f32);
}

TEST(ParametersTo, AnOptimizerFollows) {
  const Parameters parameters;
  const Variable w = parameters.get("w", {}, init::ones());
  optim::Sgd sgd({w}, {.learning_rate = 1, .momentum = 0.5});
  sgd.minimize(w * 2);
  const Tensor stale = w * 2;
  parameters.to(f64);
  EXPECT_ERROR_HERE(sgd.minimize(stale), GradientError, "written");
  sgd.minimize(w * 0.1);
  EXPECT_TRUE(Matches(w, f64, {{}, {-1 - 1.1}}));
  EXPECT_TRUE(Matches(sgd.state().at("w.momentum_buffer"), f64, {{}, {1.1}}));
}

TEST(Restoring, RefusesValuesThatHaveLostTheirMeaning) {
  const Parameters parameters;
  const Variable weight = parameters.get("weight", {2}, init::zeros());
  const Variable count = parameters.get("count", {}, [](const Shape&) { return tensor(7, u8); });
  optim::Adam adam({weight});
  for (const auto& [key, dtype] : {std::pair("weight.exp_avg_sq", f16), {"weight.step", f32}}) {
    NamedTensors state = adam.state();
    state[key] = state.at(key).to(dtype);
    EXPECT_ERROR_HERE(adam.restore(state), ShapeError, key);
  }
  EXPECT_ERROR_HERE(parameters.restore({{"count", tensor(300.7)}}, false), ShapeError, "u8");
  EXPECT_EQ(count.item(), 7);
}

}  // namespace
}  // namespace lull::test

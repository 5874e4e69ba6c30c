#include "tests/cuda/models.h"

#include <random>
#include <vector>

namespace lull::test {
namespace {

constexpr int kClasses = 8, kTime = 16, kWidth = 32, kHeads = 2;

// Noise, with every kClasses-th element raised, from the one that the label names.
Batch Patterns(const Shape& shape, int64_t features, uint64_t seed) {
  std::mt19937 random(seed);
  std::vector<int> labels(shape[0]);
  std::vector<float> inputs;
  for (int& label : labels) {
    label = static_cast<int>(random() % kClasses);
    for (int i = 0; i < features; ++i) {
      inputs.push_back(static_cast<float>(random() % 1024) / 1024 +
                       (i % kClasses == label ? 1 : 0));
    }
  }
  return {from_data(inputs, shape), from_data(labels, {shape[0]})};
}

// Each token is followed by the next one up.
Batch Tokens(int64_t size, uint64_t seed) {
  std::mt19937 random(seed);
  std::vector<int> tokens(size * kTime), next(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    tokens[i] = static_cast<int>(random() % kClasses);
    next[i] = (tokens[i] + 1) % kClasses;
  }
  return {from_data(tokens, {size, kTime}), from_data(next, {size, kTime})};
}

Function Mlp(const Parameters& p) {
  const nn::Linear first(p / "first", 24, kWidth), second(p / "second", kWidth, kClasses);
  return [=](const Tensor& x) { return second(dropout(relu(first(x)), 0.1)); };
}

Function Cnn(const Parameters& p) {
  const nn::Conv2d first(p / "first", 1, 8, 3, {.padding = 1});
  const nn::Conv2d second(p / "second", 8, 8, 3, {.padding = 1}, {.bias = false});
  const nn::BatchNorm norm(p / "norm", 8);
  const nn::Linear head(p / "head", 8 * 2 * 2, kClasses);
  return [=](const Tensor& x) {
    const Tensor features = relu(norm(second(max_pool2d(relu(first(x)), 2)), /*training=*/true));
    return head(flatten(avg_pool2d(features, 2), 1));
  };
}

Function Gpt(const Parameters& p) {
  const Variable words = p.get("words", {kClasses, kWidth}, init::normal(0.1));
  const Variable places = p.get("places", {kTime, kWidth}, init::normal(0.1));
  const nn::LayerNorm before(p / "before", kWidth), between(p / "between", kWidth);
  // A key's bias has a gradient of pure rounding error, which Adam would magnify.
  const nn::Linear qkv(p / "qkv", kWidth, 3 * kWidth, {.bias = false}),
      out(p / "out", kWidth, kWidth);
  const nn::Linear up(p / "up", kWidth, 4 * kWidth), down(p / "down", 4 * kWidth, kWidth);
  return [=](const Tensor& tokens) {
    Tensor x = take(words, tokens) + places;
    const auto heads = [](const Tensor& part) {
      return swapaxes(reshape(part, {-1, kTime, kHeads, kWidth / kHeads}), 1, 2);
    };
    const auto [q, k, v] = split<3>(qkv(before(x)), -1);
    const Tensor mixed = attention(heads(q), heads(k), heads(v), {.causal = true});
    x = x + out(reshape(swapaxes(mixed, 1, 2), x.shape()));
    x = x + down(gelu(up(between(x))));
    return linear(x, words);
  };
}

constexpr Model kModels[] = {
    {"Mlp", Mlp, [](int64_t size, uint64_t seed) { return Patterns({size, 24}, 24, seed); }},
    {"Cnn", Cnn, [](int64_t size, uint64_t seed) { return Patterns({size, 1, 8, 8}, 64, seed); }},
    {"Gpt", Gpt, Tokens}};

Function Build(const Model& model, const Parameters& parameters) {
  random::seed(3);
  return model.build(parameters);
}

}  // namespace

std::span<const Model> Models() { return kModels; }

Trainer::Trainer(const Model& model, bool autocast)
    : autocast(autocast),
      logits(Build(model, parameters)),
      optimizer(parameters.trainable(), {.learning_rate = 0.01, .epsilon = 1e-4, .max_norm = 1}) {}

Tensor Trainer::Train(const Batch& batch) {
  const Step step;
  const Autocast mixed(bf16, autocast);
  Tensor loss = cross_entropy(logits(batch.inputs), batch.labels);
  optimizer.minimize(loss);
  return loss;
}

}  // namespace lull::test

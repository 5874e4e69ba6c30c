// Language models on a GPU, beside the CPU.
#include <optional>

#include "lull/models.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

constexpr const char* kLlama = R"({"model_type": "llama", "vocab_size": 97, "hidden_size": 32,
  "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
  "num_key_value_heads": 2, "max_position_embeddings": 128})";

// A prompt with padding, and then three tokens from its cache.
Tensors LogitsOf(const models::LoadOptions& options) {
  random::seed(1);
  const auto model = models::LanguageModel::from_config(kLlama, options);
  const NoGrad no_grad;
  models::Cache cache;
  Tensors logits;
  for (const int64_t count : {12, 1, 1, 1}) {
    const Tensor tokens = reshape(arange(2 * count) * 7 % 97, {2, count});
    eval(logits.emplace_back(model(tokens, {.cache = &cache, .starts = tensor({0, 5})})));
  }
  return logits;
}

TEST(LanguageModels, DecodeInEachStorage) {
  EXPECT_TRUE(AgreesWithCpu([] { return LogitsOf({}); }, {1e-5, 1e-4}));
  EXPECT_TRUE(AgreesWithCpu([] { return LogitsOf({.dtype = bf16}); }, {1e-2, 0}));
  for (const int bits : {8, 4}) {
    const QuantizeOptions exact{.bits = bits, .activations = false};
    EXPECT_TRUE(AgreesWithCpu([&] { return LogitsOf({.quantize = exact}); }, {2e-3, 0})) << bits;
  }
}

}  // namespace
}  // namespace lull::test

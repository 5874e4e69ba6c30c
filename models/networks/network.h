// The networks, and what they share. Each function that makes one refuses a setting that it lacks.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "lull/models.h"
#include "models/files/json.h"
#include "models/networks/weights.h"

namespace lull::models::detail {

// One call of a language model.
struct Pass {
  bool training;
  Cache* cache;
  int64_t past;  // The positions in the cache.
  // With padding on the left: its length in each row, and each token's position.
  Tensor starts, positions;
};

struct LanguageNetwork {
  // From [batch, time] to [batch, time, width], and from that to logits.
  std::function<Tensor(const Tensor& tokens, const Pass&)> states;
  std::function<Tensor(const Tensor& states)> logits;
  int64_t layers, context, vocabulary;
};
LanguageNetwork MakeGpt2(const Json& config, Weights& weights);
LanguageNetwork MakeLlama(const Json& config, Weights& weights);

struct EncoderNetwork {
  std::function<Tensor(const Tensor& tokens, const EncodeOptions&)> states;
  int64_t context, width, padding;
};
EncoderNetwork MakeBert(const Json& config, Weights& weights);

// From the names and layouts of transformers' files to those of the networks.
NamedTensors Gpt2Weights(const NamedTensors& stored);
NamedTensors LlamaWeights(NamedTensors stored);
NamedTensors BertWeights(const NamedTensors& stored, const std::string& type);
// And back.
NamedTensors Gpt2FileWeights(const NamedTensors& own);

// A GGUF file's settings as a config.json, and its tensors by the networks' names.
Json ConfigOfGguf(const Json& keys, const NamedTensors& stored);
NamedTensors GgufWeights(const NamedTensors& stored, const Json& config);

// For a reshape. While a model is exported, it is unknown, and so inferred.
inline int64_t BatchFor(const Tensor& x) { return (*spec_of(x).shape)[0]; }
// Between [batch, time, heads * width] and [batch, heads, time, width].
inline Tensor SplitHeads(const Tensor& x, int64_t heads) {
  return swapaxes(reshape(x, {BatchFor(x), x.size(1), heads, x.size(2) / heads}), 1, 2);
}
inline Tensor JoinHeads(const Tensor& x) {
  return reshape(swapaxes(x, 1, 2), {BatchFor(x), x.size(2), x.size(1) * x.size(3)});
}

// Causal attention over the cache of that layer too. A quantized model keeps that in f16.
Tensor AttendCausally(const Tensor& q, KeysAndValues own, const Pass& pass, size_t layer,
                      const Variable& matrix, AttentionOptions options);

// Throws ShapeError unless they are [batch, time], and ValueError if they end past the context.
void CheckTokens(const Tensor& tokens, int64_t past, int64_t context);

using Activation = Tensor (*)(Input);
Activation ActivationOf(const Json& config, std::string_view key, const char* otherwise);
// From 0 to 1.
double GetShare(const Json& config, std::string_view key, double otherwise);
// Refuses heads that do not divide the width.
int64_t GetHeads(const Json& config, std::string_view key, int64_t width,
                 std::string_view width_key);

}  // namespace lull::models::detail

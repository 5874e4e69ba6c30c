// Llama and its family. Qwen 2 adds biases to q, k and v, Qwen 3 a norm for each head of q and k,
// and Mistral a sliding window.
#include <cmath>
#include <optional>
#include <vector>

#include "models/networks/network.h"
#include "models/networks/rotary.h"

namespace lull::models::detail {
namespace {

struct LlamaBlock {
  nn::RmsNorm input_norm, middle_norm;
  Dense q, k, v, o, gate, up, down;
  std::optional<nn::RmsNorm> q_norm, k_norm;
  int64_t window;
};

// 0 for none.
int64_t WindowOf(const Json& config, const std::string& type, int64_t layer) {
  if (type == "llama" || (config.contains("sliding_window") && config["sliding_window"].is_null()))
    return 0;
  if (type == "mistral") return GetSize(config, "sliding_window", 4096);
  if (!Get(config, "use_sliding_window", false)) return 0;
  bool slides = layer >= Get<int64_t>(config, "max_window_layers", 28);
  if (const Json& types = Field(config, "layer_types"); !types.is_null()) {
    slides = types.at(layer) == "sliding_attention";
    if (!slides && types[layer] != "full_attention")
      Refuse("layer_types has ", Shown(types[layer]), ", which is not supported");
  }
  return slides ? GetSize(config, "sliding_window", 4096) : 0;
}

}  // namespace

LanguageNetwork MakeLlama(const Json& config, Weights& weights) {
  const auto type = Get<std::string>(config, "model_type");
  const int64_t width = GetSize(config, "hidden_size"),
                inner = GetSize(config, "intermediate_size");
  const int64_t heads = GetSize(config, "num_attention_heads"),
                key_heads = GetSize(config, "num_key_value_heads", heads);
  if (heads % key_heads != 0) Refuse("num_key_value_heads does not divide num_attention_heads");
  const int64_t head_width = GetSize(config, "head_dim", type == "qwen3" ? 128 : width / heads);
  const int64_t layers = GetSize(config, "num_hidden_layers"),
                vocabulary = GetSize(config, "vocab_size");
  const int64_t context = GetSize(config, "max_position_embeddings");
  const Activation activate = ActivationOf(config, "hidden_act", "silu");
  const double epsilon = GetShare(config, "rms_norm_eps", 1e-6),
               dropout = GetShare(config, "attention_dropout", 0);
  const bool has_biases = Get(config, "attention_bias", false),
             has_mlp_biases = Get(config, "mlp_bias", false);
  const bool is_qwen2 = type == "qwen2";
  // GGUF keeps a Llama's rotary pairs side by side.
  const bool is_interleaved = weights.is_gguf() && type == "llama";
  const int64_t interleaved_width = is_interleaved ? head_width : 0;

  const nn::Embedding embed = weights.Embedding("model.embed_tokens", vocabulary, width);
  const Dense head = weights.Head(embed, Get(config, "tie_word_embeddings", false));
  std::vector<LlamaBlock> blocks;
  while (std::ssize(blocks) < layers) {
    const std::string name = absl::StrCat("model.layers.", blocks.size(), "."),
                      attention = name + "self_attn.";
    const auto head_norm = [&](const char* own) {
      return type == "qwen3" ? std::optional(weights.RmsNorm(attention + own, head_width, epsilon))
                             : std::nullopt;
    };
    blocks.push_back(
        {weights.RmsNorm(name + "input_layernorm", width, epsilon),
         weights.RmsNorm(name + "post_attention_layernorm", width, epsilon),
         weights.Linear(attention + "q_proj", width, heads * head_width, has_biases || is_qwen2,
                        interleaved_width),
         weights.Linear(attention + "k_proj", width, key_heads * head_width, has_biases || is_qwen2,
                        interleaved_width),
         weights.Linear(attention + "v_proj", width, key_heads * head_width,
                        has_biases || is_qwen2),
         weights.Linear(attention + "o_proj", heads * head_width, width, has_biases && !is_qwen2),
         weights.Linear(name + "mlp.gate_proj", width, inner, has_mlp_biases),
         weights.Linear(name + "mlp.up_proj", width, inner, has_mlp_biases),
         weights.Linear(name + "mlp.down_proj", inner, width, has_mlp_biases), head_norm("q_norm"),
         head_norm("k_norm"), WindowOf(config, type, std::ssize(blocks))});
  }
  const nn::RmsNorm norm = weights.RmsNorm("model.norm", width, epsilon);

  const Rotation rotation = RotationOf(config, head_width);
  Tensor frequencies = from_data(rotation.frequencies, {head_width / 2}, f64);
  // GGUF keeps the scaling as divisors.
  if (const Tensor divisors = weights.Extra("rope_freqs.weight"); divisors.defined()) {
    if (divisors.shape() != frequencies.shape()) Refuse("rope_freqs.weight does not fit its heads");
    eval(frequencies /= divisors);
  }
  frequencies = keep(frequencies);
  const double scale = rotation.gain * rotation.gain / std::sqrt(head_width);

  const auto states = [=](const Tensor& tokens, const Pass& pass) {
    const DType wide = WideTypeOf(head.weight), narrow = NarrowTypeOf(head.weight);
    const bool is_padded = pass.positions.defined();
    const RotaryOptions turn{.offset = is_padded ? 0 : pass.past,
                             .interleaved = is_interleaved,
                             .positions = is_padded ? expand_dims(pass.positions, 1) : Tensor(),
                             .frequencies = frequencies.to(tokens.device())};
    const auto turned = [&](const Tensor& x, int64_t count,
                            const std::optional<nn::RmsNorm>& head_norm) {
      const Tensor by_head = SplitHeads(x, count);
      return rotary_embedding(head_norm ? (*head_norm)(by_head) : by_head, turn).to(x.dtype());
    };
    Tensor x = embed(tokens).to(wide);
    for (size_t i = 0; const LlamaBlock& block : blocks) {
      Tensor h = block.input_norm(x).to(narrow);
      const Tensor q = block.q(h), k = block.k(h), v = block.v(h);
      h = AttendCausally(turned(q, heads, block.q_norm),
                         {turned(k, key_heads, block.k_norm), SplitHeads(v, key_heads)}, pass, i++,
                         head.weight, {.scale = scale, .dropout = dropout, .window = block.window});
      x += block.o(h, wide);
      h = block.middle_norm(x).to(narrow);
      x += block.down(activate(block.gate(h)) * block.up(h), wide);
    }
    return x;
  };
  const auto logits = [=](const Tensor& x) {
    return head(norm(x).to(NarrowTypeOf(head.weight)), x.dtype());
  };
  return {states, logits, layers, context, vocabulary};
}

// Older files hold the frequencies.
NamedTensors LlamaWeights(NamedTensors stored) {
  std::erase_if(stored,
                [](const auto& entry) { return entry.first.ends_with("rotary_emb.inv_freq"); });
  return stored;
}

}  // namespace lull::models::detail

#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "models/networks/network.h"

namespace lull::models::detail {
namespace {

// What GPT2LMHeadModel puts before each name. OpenAI's own files lack it.
constexpr std::string_view kGpt2Prefix = "transformer.";

struct Gpt2Block {
  nn::LayerNorm ln_1, ln_2;
  Dense qkv, mixed, up, down;
};

// Its files have the layers' weights as [in, out].
Tensor TurnedIfLayer(std::string_view name, const Tensor& x) {
  const bool is_layer = absl::StrContains(name, ".c_") && x.shape().rank() == 2;
  return is_layer && !quantization_of(x) ? transpose(x) : x;
}

}  // namespace

LanguageNetwork MakeGpt2(const Json& config, Weights& weights) {
  RequireIfPresent(config, "scale_attn_weights", true);
  RequireIfPresent(config, "scale_attn_by_inverse_layer_idx", false);
  RequireIfPresent(config, "add_cross_attention", false);
  const int64_t width = GetSize(config, "n_embd"),
                heads = GetHeads(config, "n_head", width, "n_embd");
  const int64_t inner = GetSize(config, "n_inner", 4 * width), layers = GetSize(config, "n_layer");
  const int64_t context = GetSize(config, "n_positions"),
                vocabulary = GetSize(config, "vocab_size");
  const Activation activate = ActivationOf(config, "activation_function", "gelu_new");
  const double epsilon = GetShare(config, "layer_norm_epsilon", 1e-5);
  const double input_dropout = GetShare(config, "embd_pdrop", 0.1),
               attention_dropout = GetShare(config, "attn_pdrop", 0.1),
               residual_dropout = GetShare(config, "resid_pdrop", 0.1);

  const nn::Embedding wte = weights.Embedding("wte", vocabulary, width),
                      wpe = weights.Embedding("wpe", context, width, true);
  const Dense head = weights.Head(wte, Get(config, "tie_word_embeddings", true));
  std::vector<Gpt2Block> blocks;
  while (std::ssize(blocks) < layers) {
    const std::string name = absl::StrCat("h.", blocks.size(), ".");
    blocks.push_back({weights.LayerNorm(name + "ln_1", width, epsilon),
                      weights.LayerNorm(name + "ln_2", width, epsilon),
                      weights.Linear(name + "attn.c_attn", width, 3 * width, true),
                      weights.Linear(name + "attn.c_proj", width, width, true),
                      weights.Linear(name + "mlp.c_fc", width, inner, true),
                      weights.Linear(name + "mlp.c_proj", inner, width, true)});
  }
  const nn::LayerNorm ln_f = weights.LayerNorm("ln_f", width, epsilon);

  const auto states = [=](const Tensor& tokens, const Pass& pass) {
    const DType wide = WideTypeOf(head.weight), narrow = NarrowTypeOf(head.weight);
    const double drop = pass.training ? residual_dropout : 0;
    const Tensor positions =
        pass.positions.defined() ? pass.positions : arange(tokens.size(1)) + pass.past;
    Tensor x = dropout(wte(tokens).to(wide) + wpe(positions), pass.training ? input_dropout : 0);
    for (size_t i = 0; const Gpt2Block& block : blocks) {
      const auto [q, k, v] = split<3>(block.qkv(block.ln_1(x).to(narrow)), -1);
      const Tensor seen =
          AttendCausally(SplitHeads(q, heads), {SplitHeads(k, heads), SplitHeads(v, heads)}, pass,
                         i++, head.weight, {.dropout = attention_dropout});
      x += dropout(block.mixed(seen, wide), drop);
      x += dropout(block.down(activate(block.up(block.ln_2(x).to(narrow))), wide), drop);
    }
    return x;
  };
  const auto logits = [=](const Tensor& x) {
    return head(ln_f(x).to(NarrowTypeOf(head.weight)), x.dtype());
  };
  return {states, logits, layers, context, vocabulary};
}

NamedTensors Gpt2Weights(const NamedTensors& stored) {
  NamedTensors own;
  for (const auto& [name, x] : stored) {
    // Older files hold the causal masks.
    if (!name.ends_with(".attn.bias") && !name.ends_with(".attn.masked_bias"))
      own[std::string(absl::StripPrefix(name, kGpt2Prefix))] = TurnedIfLayer(name, x);
  }
  return own;
}

NamedTensors Gpt2FileWeights(const NamedTensors& own) {
  NamedTensors stored;
  for (const auto& [name, x] : own)
    stored[absl::StrCat(name == "lm_head.weight" ? "" : kGpt2Prefix, name)] =
        TurnedIfLayer(name, x);
  return stored;
}

}  // namespace lull::models::detail

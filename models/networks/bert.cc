// BERT and its family. RoBERTa counts positions from after its padding token, and DistilBERT has
// other names and no segments.
#include <array>
#include <optional>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "models/networks/network.h"

namespace lull::models::detail {
namespace {

struct BertBlock {
  Dense q, k, v, o, up, down;
  nn::LayerNorm middle_norm, output_norm;
};

struct BertNames {
  const char *width, *inner, *heads, *layers, *activation, *dropout,
      *attention_dropout;  // Settings.
  const char *block, *q, *k, *v, *o, *up, *down, *middle_norm, *output_norm;
};
constexpr BertNames kBertNames = {"hidden_size",
                                  "intermediate_size",
                                  "num_attention_heads",
                                  "num_hidden_layers",
                                  "hidden_act",
                                  "hidden_dropout_prob",
                                  "attention_probs_dropout_prob",
                                  "encoder.layer.",
                                  "attention.self.query",
                                  "attention.self.key",
                                  "attention.self.value",
                                  "attention.output.dense",
                                  "intermediate.dense",
                                  "output.dense",
                                  "attention.output.LayerNorm",
                                  "output.LayerNorm"};
constexpr BertNames kDistilBertNames = {"dim",
                                        "hidden_dim",
                                        "n_heads",
                                        "n_layers",
                                        "activation",
                                        "dropout",
                                        "attention_dropout",
                                        "transformer.layer.",
                                        "attention.q_lin",
                                        "attention.k_lin",
                                        "attention.v_lin",
                                        "attention.out_lin",
                                        "ffn.lin1",
                                        "ffn.lin2",
                                        "sa_layer_norm",
                                        "output_layer_norm"};

}  // namespace

EncoderNetwork MakeBert(const Json& config, Weights& weights) {
  RequireIfPresent(config, "position_embedding_type", "absolute");
  RequireIfPresent(config, "is_decoder", false);
  const auto type = Get<std::string>(config, "model_type");
  const bool is_distilled = type == "distilbert", is_roberta = type.ends_with("roberta");
  const BertNames& names = is_distilled ? kDistilBertNames : kBertNames;
  const int64_t width = GetSize(config, names.width), inner = GetSize(config, names.inner);
  const int64_t heads = GetHeads(config, names.heads, width, names.width),
                layers = GetSize(config, names.layers);
  const int64_t places = GetSize(config, "max_position_embeddings"),
                vocabulary = GetSize(config, "vocab_size");
  const auto padding = Get<int64_t>(config, "pad_token_id", is_roberta ? 1 : 0);
  if (padding < 0 || padding >= vocabulary)
    Refuse("pad_token_id is ", padding, ", which is no token");
  const int64_t context = places - (is_roberta ? padding + 1 : 0);
  if (context < 2) Refuse("max_position_embeddings leaves no room for a text");
  const Activation activate = ActivationOf(config, names.activation, "gelu");
  const double epsilon = GetShare(config, "layer_norm_eps", 1e-12);
  const double residual_dropout = GetShare(config, names.dropout, 0.1),
               attention_dropout = GetShare(config, names.attention_dropout, 0.1);

  const nn::Embedding words = weights.Embedding("embeddings.word_embeddings", vocabulary, width);
  const nn::Embedding positions =
      weights.Embedding("embeddings.position_embeddings", places, width, true);
  std::optional<nn::Embedding> segments;
  if (!is_distilled)
    segments = weights.Embedding("embeddings.token_type_embeddings",
                                 GetSize(config, "type_vocab_size", 2), width, true);
  const nn::LayerNorm input_norm = weights.LayerNorm("embeddings.LayerNorm", width, epsilon);
  std::vector<BertBlock> blocks;
  while (std::ssize(blocks) < layers) {
    const std::string name = absl::StrCat(names.block, blocks.size(), ".");
    const auto square = [&](const char* own) {
      return weights.Linear(name + own, width, width, true);
    };
    blocks.push_back({square(names.q), square(names.k), square(names.v), square(names.o),
                      weights.Linear(name + names.up, width, inner, true),
                      weights.Linear(name + names.down, inner, width, true),
                      weights.LayerNorm(name + names.middle_norm, width, epsilon),
                      weights.LayerNorm(name + names.output_norm, width, epsilon)});
  }

  const auto states = [=](const Tensor& tokens, const EncodeOptions& options) {
    const DType wide = WideTypeOf(words.weight), narrow = NarrowTypeOf(words.weight);
    const double drop = options.training ? residual_dropout : 0;
    const Tensor place = is_roberta
                             ? where(tokens != padding, cumsum(tokens != padding, 1), 0) + padding
                             : arange(tokens.size(1));
    Tensor x = words(tokens).to(wide) + positions(place);
    if (options.types.defined() && !segments)
      Fail<ValueError>("DistilBERT has no segments, and so takes no types");
    if (segments) x += options.types.defined() ? (*segments)(options.types) : segments->weight[0];
    x = dropout(input_norm(x), drop);
    for (const BertBlock& block : blocks) {
      Tensor h = x.to(narrow);
      h = attention(
          SplitHeads(block.q(h), heads), SplitHeads(block.k(h), heads),
          SplitHeads(block.v(h), heads),
          {.dropout = options.training ? attention_dropout : 0, .lengths = options.lengths});
      x = block.middle_norm(x + dropout(block.o(JoinHeads(h), wide), is_distilled ? 0 : drop));
      x = block.output_norm(x + dropout(block.down(activate(block.up(x.to(narrow))), wide), drop));
    }
    return x;
  };
  return {states, context, width, padding};
}

// What lies outside the embeddings and the blocks is a head.
NamedTensors BertWeights(const NamedTensors& stored, const std::string& type) {
  const std::string prefix = type.ends_with("roberta") ? "roberta." : type + ".";
  NamedTensors own;
  for (const auto& [whole, x] : stored) {
    const std::string_view name = absl::StripPrefix(whole, prefix);
    const bool is_in_body = name.starts_with("embeddings.") || name.starts_with("encoder.") ||
                            name.starts_with("transformer.");
    if (is_in_body && !name.ends_with("_ids"))
      own[absl::StrReplaceAll(name, {{"LayerNorm.gamma", "LayerNorm.weight"},
                                     {"LayerNorm.beta", "LayerNorm.bias"}})] = x;
  }
  return own;
}

}  // namespace lull::models::detail

// llama.cpp's names for settings and tensors, in transformers' terms.
#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "models/networks/network.h"

namespace lull::models::detail {
namespace {

// With no name, the setting changes nothing or is checked apart.
struct GgufSetting {
  std::string_view key;
  const char *llama, *gpt2;
};
constexpr auto kGgufSettings = std::to_array<GgufSetting>({
    {"context_length", "/max_position_embeddings", "/n_positions"},
    {"embedding_length", "/hidden_size", "/n_embd"},
    {"feed_forward_length", "/intermediate_size", "/n_inner"},
    {"block_count", "/num_hidden_layers", "/n_layer"},
    {"attention.head_count", "/num_attention_heads", "/n_head"},
    {"attention.head_count_kv", "/num_key_value_heads"},
    {"attention.key_length", "/head_dim"},
    {"attention.layer_norm_rms_epsilon", "/rms_norm_eps"},
    {"attention.layer_norm_epsilon", nullptr, "/layer_norm_epsilon"},
    {"rope.freq_base", "/rope_theta"},
    {"rope.scaling.type", "/rope_scaling/rope_type"},
    {"rope.scaling.factor", "/rope_scaling/factor"},
    {"rope.scaling.original_context_length", "/rope_scaling/original_max_position_embeddings"},
    {"rope.scaling.finetuned"},
    {"rope.dimension_count"},
    {"attention.value_length"},
    {"vocab_size"},
});

// Many files name only one, so the others are known by their texts.
Json StopTokensOf(const Json& keys) {
  constexpr int kControl = 3;
  constexpr auto kEnds = std::to_array<std::string_view>(
      {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>"});
  Json stops = Json::array();
  for (const std::string name : {"eos", "eot", "eom"}) {
    const Json& id = Field(keys, "tokenizer.ggml." + name + "_token_id");
    if (!id.is_null()) stops.push_back(id);
  }
  const Json& types = Field(keys, "tokenizer.ggml.token_type");
  for (size_t id = 0; id < types.size(); ++id) {
    if (types.at(id) != kControl) continue;
    const auto& text = keys.at("tokenizer.ggml.tokens").at(id).get_ref<const std::string&>();
    if (std::ranges::count(kEnds, text) > 0) stops.push_back(id);
  }
  return stops;
}

}  // namespace

Json ConfigOfGguf(const Json& keys, const NamedTensors& stored) {
  const auto type = Get<std::string>(keys, "general.architecture");
  if (type != "gpt2" && type != "llama" && type != "qwen2" && type != "qwen3")
    Refuse("the architecture ", Shown(type), " is not supported");
  if (Get<int64_t>(keys, "split.count", 1) > 1)
    Refuse("it is one of several parts; join them with llama-gguf-split");
  const auto table = stored.find("token_embd.weight");
  if (table == stored.end() || table->second.shape().rank() != 2)
    Refuse("it has no matrix token_embd.weight");
  Json config = {{"model_type", type},
                 {"vocab_size", table->second.shape()[0]},
                 {"tie_word_embeddings", !stored.contains("output.weight")},
                 {"attention_bias", stored.contains("blk.0.attn_output.bias")},
                 {"mlp_bias", stored.contains("blk.0.ffn_up.bias")},
                 {"eos_token_id", StopTokensOf(keys)}};
  for (const auto& [whole, value] : keys.items()) {
    std::string_view key = whole;
    if (!absl::ConsumePrefix(&key, type + ".")) continue;
    const auto* setting = std::ranges::find(kGgufSettings, key, &GgufSetting::key);
    if (setting == kGgufSettings.end()) Refuse("the setting ", Shown(whole), " is not supported");
    if (const char* name = type == "gpt2" ? setting->gpt2 : setting->llama)
      config[Json::json_pointer(name)] = value;
  }
  if (Field(Field(config, "rope_scaling"), "rope_type") == "none") config.erase("rope_scaling");
  if (type == "gpt2") return config;
  config["head_dim"] = GetSize(
      config, "head_dim", GetSize(config, "hidden_size") / GetSize(config, "num_attention_heads"));
  for (const char* key : {".rope.dimension_count", ".attention.value_length"})
    RequireIfPresent(keys, type + key, config["head_dim"]);
  return config;
}

NamedTensors GgufWeights(const NamedTensors& stored, const Json& config) {
  using Renames = std::vector<std::pair<std::string_view, std::string_view>>;
  const Renames gpt2 = {{"token_embd.", "wte."},
                        {"position_embd.", "wpe."},
                        {"output_norm.", "ln_f."},
                        {"output.", "lm_head."},
                        {"blk.", "h."},
                        {"attn_norm.", "ln_1."},
                        {"ffn_norm.", "ln_2."},
                        {"attn_qkv.", "attn.c_attn."},
                        {"attn_output.", "attn.c_proj."},
                        {"ffn_up.", "mlp.c_fc."},
                        {"ffn_down.", "mlp.c_proj."}};
  const Renames llama = {{"token_embd.", "model.embed_tokens."},
                         {"output_norm.", "model.norm."},
                         {"output.", "lm_head."},
                         {"blk.", "model.layers."},
                         {"attn_norm.", "input_layernorm."},
                         {"ffn_norm.", "post_attention_layernorm."},
                         {"attn_q.", "self_attn.q_proj."},
                         {"attn_k.", "self_attn.k_proj."},
                         {"attn_v.", "self_attn.v_proj."},
                         {"attn_output.", "self_attn.o_proj."},
                         {"attn_q_norm.", "self_attn.q_norm."},
                         {"attn_k_norm.", "self_attn.k_norm."},
                         {"ffn_gate.", "mlp.gate_proj."},
                         {"ffn_up.", "mlp.up_proj."},
                         {"ffn_down.", "mlp.down_proj."}};
  NamedTensors own;
  for (const auto& [name, x] : stored)
    own[absl::StrReplaceAll(name, config["model_type"] == "gpt2" ? gpt2 : llama)] = x;
  return own;
}

}  // namespace lull::models::detail

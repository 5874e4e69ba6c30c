#include "examples/text/gpt2_files.h"

#include <stdexcept>
#include <string_view>

#include "examples/common/fetch.h"
#include "examples/common/files.h"
#include "examples/common/json_file.h"
#include "examples/common/weights.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

// What GPT2LMHeadModel puts before each name. OpenAI's own files lack it.
constexpr std::string_view prefix = "transformer.";

Gpt2Config parse_config(const Json& json) {
  require_if_present(json, "model_type", "gpt2");
  require_if_present(json, "activation_function", "gelu_new");
  require_if_present(json, "scale_attn_weights", true);
  require_if_present(json, "scale_attn_by_inverse_layer_idx", false);
  require_if_present(json, "tie_word_embeddings", true);
  const auto is_set = [&](const char* key) { return !json.value(key, Json()).is_null(); };
  const int64_t width = positive_size(json, "n_embd");
  const Gpt2Config config = {
      .vocab_size = positive_size(json, "vocab_size"),
      .n_positions = positive_size(json, "n_positions"),
      .n_embd = width,
      .n_inner = is_set("n_inner") ? positive_size(json, "n_inner") : 4 * width,
      .n_layer = positive_size(json, "n_layer"),
      .n_head = positive_size(json, "n_head"),
      .eos_token_id = is_set("eos_token_id") ? json.at("eos_token_id").get<int64_t>() : -1,
      .layer_norm_epsilon = json.value("layer_norm_epsilon", 1e-5),
      .embd_pdrop = json.value("embd_pdrop", 0.1),
      .attn_pdrop = json.value("attn_pdrop", 0.1),
      .resid_pdrop = json.value("resid_pdrop", 0.1),
  };
  if (width % config.n_head != 0) throw std::invalid_argument("n_head does not divide n_embd");
  return config;
}

// Older files hold the causal masks, and a second copy of the embeddings.
bool is_redundant(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name == "lm_head.weight";
}

}  // namespace

fs::path find_gpt2(const std::string& name) {
  return find_model(name, {"config.json", "tokenizer.json", "model.safetensors"});
}

Gpt2 load_gpt2(const fs::path& folder) {
  const Gpt2 model(read_json(folder / "config.json", parse_config));
  lull::NamedTensors weights;
  for (const auto& [name, value] : open_weights(folder)) {
    if (!is_redundant(name))
      weights[name.substr(name.starts_with(prefix) ? prefix.size() : 0)] = value;
  }
  restore_weights(model.parameters, weights, folder);
  return model;
}

void save_gpt2(const Gpt2& model, const fs::path& source, const fs::path& folder) {
  create_directories(folder);
  if (!equivalent(source, folder)) {
    for (const char* name : {"config.json", "generation_config.json", "tokenizer.json",
                             "tokenizer_config.json", "special_tokens_map.json"}) {
      if (exists(source / name)) write_file(folder / name, read_file(source / name));
    }
  }
  lull::NamedTensors weights;
  for (const auto& [name, value] : model.parameters.state()) {
    weights[std::string(prefix) + name] = value;
  }
  lull::save(folder / "model.safetensors", weights, {.metadata = {{"format", "pt"}}});
}

}  // namespace examples

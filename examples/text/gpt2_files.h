// GPT-2 in a folder, as transformers reads and writes it.
#pragma once

#include <filesystem>
#include <string>

#include "examples/text/gpt2_model.h"

namespace examples {

inline constexpr char default_gpt2[] = "openai-community/gpt2";

// A folder's name or a Hugging Face repository's; see find_model.
std::filesystem::path find_gpt2(const std::string& name);

// Reads config.json and the safetensors weights, in any float type, as f32.
Gpt2 load_gpt2(const std::filesystem::path& folder);

// Writes the weights, and copies the settings and the tokenizer from the model's first folder,
// which may be the same one.
void save_gpt2(const Gpt2& model, const std::filesystem::path& source,
               const std::filesystem::path& folder);

}  // namespace examples

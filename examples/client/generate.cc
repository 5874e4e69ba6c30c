// Generates from a small language model with random weights.
#include <iostream>

#include "lull/models.h"

int main() {
  const auto model = lull::models::LanguageModel::from_config(
      R"({"model_type": "gpt2", "vocab_size": 50, "n_embd": 32, "n_head": 2, "n_layer": 2,
          "n_positions": 16})",
      {.quantize = lull::QuantizeOptions{.bits = 8}});
  std::cout << model.generate(std::vector<int64_t>{1, 2}, {.max_tokens = 5}).size() << " tokens\n";
}

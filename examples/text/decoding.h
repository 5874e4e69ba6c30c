// Continues a text with GPT-2, one token at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "examples/text/gpt2_model.h"
#include "lull/lull.h"

namespace examples {

struct Sampling {
  double temperature = 0;  // 0 takes the likeliest token.
  int64_t top_k = 0;       // How many of the likeliest tokens may be drawn. 0: all.
};

struct Choice {
  int token;
  lull::Tensor logits;  // [vocab_size]
};

// Adds the tokens to the cache, and chooses the one that follows them.
Choice next_token(const Gpt2& model, const std::vector<int>& tokens, Gpt2Cache& cache,
                  const Sampling& sampling = {});

}  // namespace examples

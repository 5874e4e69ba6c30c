// Trains GPT-2 further on a text.
#pragma once

#include <cstdint>
#include <vector>

#include "examples/text/gpt2_model.h"

namespace examples {

struct FineTuning {
  int steps;
  int64_t batch;    // Of each rank.
  int64_t context;  // Tokens in each example; fewer if the text or the model allows no more.
  double learning_rate;
};

// Takes random windows of the tokens, of which there must be two or more. The optimizer is that of
// transformers' Trainer: AdamW without decay, clipping at 1, and a rate that falls in a line to 0.
// Prints each step's loss on standard error, and throws if it is not finite.
void fine_tune(const Gpt2& model, const std::vector<int>& tokens, const FineTuning& options);

}  // namespace examples

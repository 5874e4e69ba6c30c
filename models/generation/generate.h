// Continues prompts, one token at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lull/models.h"

namespace lull::models::detail {

struct Generator {
  std::function<Tensor(const Tensor& tokens, const ForwardOptions&)> forward;
  std::function<const Tokenizer&()> tokenizer;
  int64_t layers, context, vocabulary;
  Device device;
};

// The options' stop tokens must be set.
std::vector<std::vector<int64_t>> Generate(const Generator& model,
                                           const std::vector<std::vector<int64_t>>& prompts,
                                           const GenerateOptions& options);

}  // namespace lull::models::detail

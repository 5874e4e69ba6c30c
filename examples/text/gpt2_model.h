// GPT-2, with the names and layouts of transformers' GPT2Model.
#pragma once

#include <cstdint>
#include <vector>

#include "lull/lull.h"

namespace examples {

// The fields of config.json.
struct Gpt2Config {
  int64_t vocab_size, n_positions, n_embd, n_inner, n_layer, n_head;
  int64_t eos_token_id;  // -1 if there is none.
  double layer_norm_epsilon;
  double embd_pdrop, attn_pdrop, resid_pdrop;
};

// GPT-2's linear layer, whose weight is [in, out].
struct Projection {
  Projection(const lull::Parameters& parameters, int64_t in, int64_t out);
  lull::Tensor operator()(const lull::Tensor& x) const;

  lull::Variable weight, bias;
};

struct Gpt2Block {
  Gpt2Block(const lull::Parameters& parameters, const Gpt2Config& settings);
  // x: [batch, time, n_embd]. The cache may be null.
  lull::Tensor operator()(lull::Tensor x, bool training, lull::KeyValueCache* cache) const;

  Gpt2Config config;
  lull::nn::LayerNorm ln_1, ln_2;
  Projection attn_in, attn_out, mlp_in, mlp_out;
};

// One for each block. It starts empty.
using Gpt2Cache = std::vector<lull::KeyValueCache>;

struct Gpt2 {
  explicit Gpt2(const Gpt2Config& settings);
  // From tokens, [batch, time], to states, [batch, time, n_embd]. With a cache, the tokens follow
  // those that it holds, and are added to it.
  lull::Tensor operator()(const lull::Tensor& tokens, bool training,
                          Gpt2Cache* cache = nullptr) const;
  // From states to the scores of the next token. Separate, since decoding needs only the last.
  lull::Tensor logits(const lull::Tensor& states) const;

  Gpt2Config config;
  lull::Parameters parameters;
  lull::nn::Embedding wte, wpe;
  std::vector<Gpt2Block> blocks;
  lull::nn::LayerNorm ln_f;
};

}  // namespace examples

#include "examples/text/gpt2_model.h"

#include <cstddef>

namespace examples {
namespace {

using lull::Parameters;
using lull::Tensor;

// Causal attention. From [batch, time, 3 * width] to [batch, time, width].
Tensor self_attention(const Tensor& qkv, int64_t heads, double dropout,
                      lull::KeyValueCache* cache) {
  const int64_t batch = qkv.shape()[0], time = qkv.shape()[1];
  const auto by_head = [&](const Tensor& x) {
    return swapaxes(reshape(x, {batch, time, heads, -1}), 1, 2);
  };
  const auto [q, k, v] = lull::split<3>(qkv, -1);
  lull::KeysAndValues seen = {by_head(k), by_head(v)};
  if (cache != nullptr) seen = cache->append(seen.keys, seen.values);
  const Tensor y =
      attention(by_head(q), seen.keys, seen.values, {.causal = true, .dropout = dropout});
  return reshape(swapaxes(y, 1, 2), {batch, time, -1});
}

}  // namespace

Projection::Projection(const Parameters& parameters, int64_t in, int64_t out)
    : weight(parameters.get("weight", {in, out}, lull::init::normal(0.02))),
      bias(parameters.get("bias", {out}, lull::init::zeros())) {}

Tensor Projection::operator()(const Tensor& x) const { return linear(x, transpose(weight), bias); }

Gpt2Block::Gpt2Block(const Parameters& parameters, const Gpt2Config& settings)
    : config(settings),
      ln_1(parameters / "ln_1", config.n_embd, {.epsilon = config.layer_norm_epsilon}),
      ln_2(parameters / "ln_2", config.n_embd, {.epsilon = config.layer_norm_epsilon}),
      attn_in(parameters / "attn" / "c_attn", config.n_embd, 3 * config.n_embd),
      attn_out(parameters / "attn" / "c_proj", config.n_embd, config.n_embd),
      mlp_in(parameters / "mlp" / "c_fc", config.n_embd, config.n_inner),
      mlp_out(parameters / "mlp" / "c_proj", config.n_inner, config.n_embd) {}

Tensor Gpt2Block::operator()(Tensor x, bool training, lull::KeyValueCache* cache) const {
  const double attn_pdrop = training ? config.attn_pdrop : 0;
  const double resid_pdrop = training ? config.resid_pdrop : 0;
  x += dropout(attn_out(self_attention(attn_in(ln_1(x)), config.n_head, attn_pdrop, cache)),
               resid_pdrop);
  return x + dropout(mlp_out(gelu_tanh(mlp_in(ln_2(x)))), resid_pdrop);
}

Gpt2::Gpt2(const Gpt2Config& settings)
    : config(settings),
      wte(parameters / "wte", config.vocab_size, config.n_embd),
      wpe(parameters / "wpe", config.n_positions, config.n_embd),
      ln_f(parameters / "ln_f", config.n_embd, {.epsilon = config.layer_norm_epsilon}) {
  for (int64_t i = 0; i < config.n_layer; ++i) blocks.emplace_back(parameters / "h" / i, config);
}

Tensor Gpt2::operator()(const Tensor& tokens, bool training, Gpt2Cache* cache) const {
  if (cache != nullptr) cache->resize(blocks.size());
  const int64_t past = cache != nullptr ? cache->front().size() : 0;
  const Tensor positions = lull::arange(tokens.shape()[1]) + past;
  Tensor x = dropout(wte(tokens) + wpe(positions), training ? config.embd_pdrop : 0);
  for (size_t i = 0; i < blocks.size(); ++i) {
    x = blocks[i](x, training, cache != nullptr ? &(*cache)[i] : nullptr);
  }
  return ln_f(x);
}

Tensor Gpt2::logits(const Tensor& states) const { return linear(states, wte.weight); }

}  // namespace examples

#include "models/networks/network.h"

namespace lull::models::detail {

Tensor AttendCausally(const Tensor& q, KeysAndValues own, const Pass& pass, size_t layer,
                      const Variable& matrix, AttentionOptions options) {
  if (pass.cache != nullptr) {
    if (quantization_of(matrix)) own = {own.keys.to(f16), own.values.to(f16)};
    own = pass.cache->layers[layer].append(own.keys, own.values);
  }
  options.causal = true;
  options.starts = pass.starts;
  if (!pass.training) options.dropout = 0;
  return JoinHeads(attention(q, own.keys, own.values, options));
}

void CheckTokens(const Tensor& tokens, int64_t past, int64_t context) {
  if (const int rank = spec_of(tokens).shape->rank(); rank != 2)
    Fail<ShapeError>("a model's tokens must be [batch, time], but their rank is ", rank);
  if (const int64_t count = past + tokens.size(1); count > context)
    Fail<ValueError>("there are ", count, " tokens, but the model's context is ", context);
}

Activation ActivationOf(const Json& config, std::string_view key, const char* otherwise) {
  const auto name = Get<std::string>(config, key, otherwise);
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return gelu_tanh;
  if (name == "silu" || name == "swish") return silu;
  if (name == "gelu") return gelu;
  if (name != "relu") Refuse(key, " is ", Shown(name), ", which is not supported");
  return relu;
}

double GetShare(const Json& config, std::string_view key, double otherwise) {
  const double share = Get(config, key, otherwise);
  if (!(share >= 0 && share <= 1)) Refuse(key, " is ", share, ", which is not from 0 to 1");
  return share;
}

int64_t GetHeads(const Json& config, std::string_view key, int64_t width,
                 std::string_view width_key) {
  const int64_t heads = GetSize(config, key);
  if (width % heads != 0) Refuse(key, " does not divide ", width_key);
  return heads;
}

}  // namespace lull::models::detail

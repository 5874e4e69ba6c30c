#include "examples/text/decoding.h"

#include <algorithm>
#include <limits>

namespace examples {
namespace {

using lull::Tensor;

Tensor draw(const Tensor& logits, double temperature) {
  // So that no temperature is low enough to give an infinity or 0 / 0.
  const double divisor = std::max<double>(temperature, std::numeric_limits<float>::min());
  return lull::random::categorical((logits - max(logits)) / divisor);
}

Tensor choose(const Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return argmax(logits);
  if (sampling.top_k == 0 || sampling.top_k >= logits.size()) {
    return draw(logits, sampling.temperature);
  }
  const auto [values, indices] = topk(logits, sampling.top_k);
  return indices[draw(values, sampling.temperature)];
}

}  // namespace

Choice next_token(const Gpt2& model, const std::vector<int>& tokens, Gpt2Cache& cache,
                  const Sampling& sampling) {
  const lull::NoGrad no_grad;
  const lull::Step step;
  const Tensor logits =
      model.logits(model(lull::from_data(tokens, {1, tokens.size()}), false, &cache)[{0, -1}]);
  return {choose(logits, sampling).item<int>(), logits};
}

}  // namespace examples

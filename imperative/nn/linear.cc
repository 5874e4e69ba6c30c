#include <cmath>

#include "imperative/record.h"

namespace lull::nn {

Linear::Linear(const Parameters& parameters, int64_t in, int64_t out, LinearOptions options,
               Location location) {
  const graph::Call call("nn::Linear", location);
  const double bound = in > 0 ? 1 / std::sqrt(static_cast<double>(in)) : 0;
  const auto uniform = [bound](const Shape& shape) {
    return (2 * random::uniform(shape) - 1) * bound;
  };
  weight = parameters.get("weight", {out, in}, uniform);
  if (options.bias) bias = parameters.get("bias", {out}, uniform);
}

Tensor Linear::operator()(Input x) const { return linear(x, weight, bias); }

}  // namespace lull::nn

// Initial values that layers share.
#pragma once

#include <cmath>
#include <cstdint>

#include "imperative/core/record.h"
#include "lull/nn.h"

namespace lull::internal {

// PyTorch's default: uniform within 1 / sqrt(fan) of zero.
inline Initializer UniformFor(int64_t fan) {
  const double bound = fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0;
  return [bound](const Shape& shape) { return (2 * random::uniform(shape) - 1) * bound; };
}

}  // namespace lull::internal

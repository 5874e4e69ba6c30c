// The frequencies of a model's rotary embeddings, from its settings.
#pragma once

#include <cstdint>
#include <vector>

#include "models/files/json.h"

namespace lull::models::detail {

struct Rotation {
  std::vector<double> frequencies;
  double gain = 1;  // Of the queries and of the keys.
};

Rotation RotationOf(const Json& config, int64_t head_width);

}  // namespace lull::models::detail

// The operands of kAttention and kAttentionGradients.
#pragma once

#include <cstdint>

namespace lull::graph {

// q, k and v have the same leading axes, a head axis and one lane type, which the scale and the
// probability have too. Unused operands are scalars. The argument numbers the draw.
enum AttentionOperand : uint8_t {
  kQueries,
  kKeys,
  kValues,
  kMask,
  kScoreScale,
  kDropProbability,
  kDropSeed,
  kAttentionCotangent,  // For kAttentionGradients alone.
};

}  // namespace lull::graph

// The operands of kAttention and kAttentionGradients.
#pragma once

#include <cstdint>

namespace lull::graph {

// q, k and v have the same leading axes, and a head axis. The scale and the probability have the
// result's lane type. Unused operands are scalars. The argument numbers the draw.
enum AttentionOperand : uint8_t {
  kQueries,
  kKeys,
  kValues,
  kMask,
  kScoreScale,
  kDropProbability,
  kDropSeed,
  kKeyCount,
  // For kAttentionGradients alone. It has the last two only from a kAttentionAndStatistics.
  kAttentionCotangent,
  kAttentionResult,
  kAttentionStatistics,
};

}  // namespace lull::graph

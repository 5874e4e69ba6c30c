// The options of attention that its kernels lack, as ordinary ops.
#pragma once

#include "imperative/core/record.h"
#include "lull/attention.h"

namespace lull::internal {

struct Scores {
  Shape shape;    // [..., heads, queries, keys]. The keys are those of a cache's whole room.
  Size keys;      // Those in use.
  int user_rank;  // Of the caller's tensors, which may have no axis for the heads.
  DType lane;
};

// One mask for the options' own, the starts and the lengths, or undefined. The flags add the
// window, and causality and the keys that are not in use.
Tensor MaskFor(const AttentionOptions& options, const Scores& scores, bool with_window,
               bool with_all);

// With a soft cap, from stored scores. All three have the scores' leading axes.
Tensor CappedAttention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& scale,
                       const AttentionOptions& options, const Scores& scores);

}  // namespace lull::internal

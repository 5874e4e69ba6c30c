#include "imperative/ops/attention_masks.h"

#include <array>
#include <limits>

#include "imperative/core/still_pending.h"

namespace lull::internal {
namespace {

constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

Tensor CheckedMask(const Tensor& mask, const Shape& scores, DType lane) {
  if (IsInteger(DTypeOf(mask))) {
    Fail<ShapeError>("a mask is boolean, or floats to add to the scores, but this is ",
                     DTypeOf(mask));
  }
  const auto both = graph::Broadcast(ShapeOf(mask), scores);
  if (!both || !RequireEqual(*both, scores)) {
    Fail<ShapeError>("the mask must broadcast to the scores' shape, ", scores,
                     ", but its shape is ", ShapeOf(mask));
  }
  return DTypeOf(mask) == boolean ? mask : Cast(mask, lane);
}

// Flags for the keys that come before each row's length, or else from its start on.
template <bool kAreLengths>
Tensor WithinBounds(const Tensor& bounds, const Scores& scores) {
  const char* const name = kAreLengths ? "lengths" : "starts";
  const Shape& own = ShapeOf(bounds);
  const int rank = std::max(scores.user_rank, own.rank());
  const Shape aligned = graph::Joined(own, graph::ToShape(Dims(rank - own.rank(), 1)));
  const auto both = graph::Broadcast(aligned, scores.shape);
  if (!IsInteger(DTypeOf(bounds)) || own.rank() > scores.user_rank - 2 || !both ||
      !RequireEqual(*both, scores.shape)) {
    Fail<ShapeError>(
        "the ", name, " must be integers for the first axes of ",
        graph::Part(scores.shape, scores.shape.rank() - scores.user_rank, scores.shape.rank() - 2),
        ", but are ", DTypeOf(bounds), " ", own);
  }
  const auto describe = [name](int64_t bound, int64_t keys) {
    return graph::Text("the ", name, " must lie in [0, ", keys, "], but one is ", bound);
  };
  const auto flags = [&] {
    const Tensor wide = Cast(bounds, i64), key = IotaAlong({scores.shape[-1]}, 0, i64);
    const Tensor checked = Reshape(
        Checked(wide, (wide < 0) | (wide > ScalarOf(scores.keys, i64)), describe, scores.keys),
        aligned);
    return std::array{kAreLengths ? key < checked : key >= checked};
  };
  return StillPending<std::array<int64_t, 3>, 1, 1>::Get(
      {rank, scores.shape[-1], scores.keys.code()}, {&bounds}, flags)[0];
}

}  // namespace

Tensor MaskFor(const AttentionOptions& options, const Scores& scores, bool with_window,
               bool with_all) {
  Tensor seen;
  const auto require = [&](const Tensor& flags) { seen = seen.defined() ? seen & flags : flags; };
  const auto key = [&] { return IotaAlong({scores.shape[-1]}, 0, i64); };
  // How far each key lies after its query.
  const auto lead = [&] {
    const Size queries = scores.shape[-2];
    return key() - IotaAlong({queries.code(), 1}, 0, i64) - ScalarOf(scores.keys - queries, i64);
  };
  if (options.lengths.defined()) require(WithinBounds<true>(options.lengths, scores));
  if (options.starts.defined()) require(WithinBounds<false>(options.starts, scores));
  if (with_window && options.window > 0) require(abs(lead()) < options.window);
  if (with_all) require(options.causal ? lead() <= 0 : key() < ScalarOf(scores.keys, i64));
  if (!options.mask.defined()) return seen;
  const Tensor mask = CheckedMask(options.mask, scores.shape, scores.lane);
  if (!seen.defined()) return mask;
  return DTypeOf(mask) == boolean ? mask & seen : where(seen, mask, kHiddenScore);
}

Tensor CappedAttention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& scale,
                       const AttentionOptions& options, const Scores& scores) {
  const Autocast as_they_are(bf16, false);
  const Tensor mask = MaskFor(options, scores, /*with_window=*/true, /*with_all=*/true);
  const Tensor seen =
      broadcast_to(DTypeOf(mask) == boolean ? mask : mask != kHiddenScore, scores.shape);
  // The heads that share their keys are more rows of one head.
  const int heads = scores.shape.rank() - 3;
  const Size key_heads = ShapeOf(k)[heads];
  const auto grouped = [&](const Tensor& x) {
    const Size rows = Size(scores.shape[heads]) / graph::Max(key_heads, 1) * scores.shape[-2];
    return Reshape(x,
                   graph::WithSize(graph::WithSize(ShapeOf(x), heads, key_heads), heads + 1, rows));
  };
  // Padding may hold anything, and a product would not skip it.
  const Tensor is_used = expand_dims(any_of(grouped(seen), -2), -1),
               sees_any = any_of(seen, -1, true);
  const Tensor products =
      matmul(grouped(where(sees_any, q, 0)), swapaxes(where(is_used, k, 0), -1, -2), scores.lane);
  Tensor capped =
      options.soft_cap * tanh(Reshape(products, scores.shape) * (scale / options.soft_cap));
  if (DTypeOf(mask) != boolean) capped += mask;
  const Tensor weights =
      where(seen, softmax(where(seen | ~sees_any, where(seen, capped, 0), kHiddenScore)), 0);
  const Tensor mixed =
      matmul(grouped(dropout(weights, options.dropout)), where(is_used, v, 0), scores.lane);
  return Reshape(mixed, graph::WithSize(scores.shape, heads + 2, ShapeOf(v)[-1]));
}

}  // namespace lull::internal

#include <algorithm>
#include <cmath>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

// From [batch, time, heads * width] to [batch, heads, time, width].
Tensor ByHead(const Value& x, int64_t heads) {
  if (x.rank() == 4) return x.tensor();
  const int64_t batch = Exactly(3, x.open_shape(), "axes")[0];
  if (heads < 1) Fail<ShapeError>("inputs of three axes need a number of heads");
  return swapaxes(reshape(x.tensor(), {batch, x.size(1), heads, x.size(2) / heads}), 1, 2);
}

Tensor LaidOutLike(const Value& given, const Tensor& y) {
  return given.rank() == 4 ? y : flatten(swapaxes(y, 1, 2), 2);
}

// One that hides no less, as a boolean or as floats.
Tensor Narrowed(const Tensor& mask, const Tensor& is_seen) {
  if (!mask.defined()) return is_seen;
  return mask.dtype() == boolean ? mask & is_seen : where(is_seen, mask, -HUGE_VAL);
}

// Its causal mask lines up the first query with the first new key.
Tensor MaskOf(const Inputs& x, int64_t queries, int64_t keys, int64_t past, bool is_causal) {
  Tensor mask = x.optional(3);
  if (mask.defined() && x[3].size(-1) < keys && x[3].size(-1) != 1) {
    Widths widths(x[3].rank());
    widths.back().second = keys - x[3].size(-1);
    mask = mask.dtype() == boolean ? pad(mask, widths) : pad(mask, widths, -HUGE_VAL);
  }
  if (x[6].defined()) mask = Narrowed(mask, arange(keys) < AlongAxis(x.tensor(6), 0, 4));
  return is_causal ? Narrowed(mask, arange(keys) <= expand_dims(arange(queries), 1) + past) : mask;
}

// The scores as they stand after that stage: the product, the mask, the cap or the softmax.
Tensor ScoresAt(int stage, const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  Tensor scores =
      matmul(q, swapaxes(repeat(k, q.size(1) / std::max<int64_t>(k.size(1), 1), 1), -1, -2)) *
      options.scale.value();
  const Tensor& mask = options.mask;
  if (stage >= 2 && options.soft_cap > 0)
    scores = options.soft_cap * tanh(scores / options.soft_cap);
  if (stage >= 1 && mask.defined())
    scores = mask.dtype() == boolean ? where(mask, scores, -HUGE_VAL) : scores + mask;
  return stage >= 3 ? softmax(scores) : scores;
}

Action BuildAttention(Builder& node) {
  node.Ignore({"softmax_precision"});
  const std::optional<double> scale =
      node.Has("scale") ? std::optional(node.Float("scale", 1)) : std::nullopt;
  return [scale, heads = node.Int("q_num_heads", 0), key_heads = node.Int("kv_num_heads", 0),
          is_causal = node.Flag("is_causal"), cap = node.Float("softcap", 0),
          stage = node.Size("qk_matmul_output_mode", 0, 0),
          has_scores = node.has_output(3)](const Inputs& x) {
    const auto with_past = [&](size_t own, size_t past) {
      const Tensor fresh = ByHead(x[own], key_heads);
      return x[past].defined() ? concat({x.tensor(past), fresh}, 2) : fresh;
    };
    const Tensor q = ByHead(x[0], heads), k = with_past(1, 4), v = with_past(2, 5);
    const int64_t queries = q.size(2), keys = k.size(2), past = x[4].defined() ? x[4].size(2) : 0;
    const bool is_own_causal = is_causal && queries + past == keys && !has_scores;
    const AttentionOptions options{
        .causal = is_own_causal,
        .mask = MaskOf(x, queries, keys, past, is_causal && !is_own_causal),
        .scale = scale.value_or(1 / std::sqrt(q.size(3))),
        .soft_cap = cap};
    if (cap > 0 && x[3].defined() && x[3].dtype() != boolean)
      Fail<ValueError>("versions of ONNX disagree on softcap with a mask of floats; use booleans");
    const Tensor y = attention(q, k, v, options);
    return Values{LaidOutLike(x[0], y), k, v,
                  has_scores ? ScoresAt(stage, q, k, options) : Value()};
  };
}

// Whether it leaves the scores' shape as it is.
bool BroadcastsTo(const Ints& mask, const Ints& scores) {
  return mask.size() <= scores.size() &&
         std::equal(mask.rbegin(), mask.rend(), scores.rbegin(),
                    [](int64_t own, int64_t size) { return own == 1 || own == size; });
}

// What RecognizePatterns finds. If the shapes are not those of attention, it runs as it was
// written.
Action BuildTakenApart(Builder& node) {
  return [softmax_axis = SoftmaxAxis(node)](const Inputs& x) {
    double scale = 1;
    const auto is_number = [&](size_t i) {
      return x[i].known() != nullptr && x[i].rank() <= 1 && x[i].known()->elements.size() == 1;
    };
    const auto scaled = [&](size_t own, size_t factor) {
      if (is_number(factor)) scale *= x[factor].number();
      return is_number(factor) || !x[factor].defined() ? x.tensor(own)
                                                       : x.tensor(own) * x.tensor(factor);
    };
    const Tensor q = scaled(0, 4), k = scaled(1, 5), v = x.tensor(2);
    Ints scores = Value(q).open_shape(), keys = Value(k).open_shape(), values = x[2].open_shape();
    const auto rank = static_cast<int>(scores.size());
    const auto has_batch = [&](const Ints& shape) {
      return shape.size() == scores.size() &&
             std::equal(shape.begin(), shape.end() - 2, scores.begin());
    };
    if (rank >= 2 && has_batch(keys) && has_batch(values) && scores.back() > 0 && keys.back() > 0 &&
        IsFloat(q.dtype()) && Value(q).axis(softmax_axis.axis) == rank - 1 &&
        (!x[6].defined() || is_number(6)) && (!x[7].defined() || is_number(7))) {
      scores.back() = keys.back();
      const double whole =
          scale * (x[6].defined() ? x[6].number() : 1) / (x[7].defined() ? x[7].number() : 1);
      if (std::isfinite(whole) && (!x[3].defined() || BroadcastsTo(x[3].open_shape(), scores)))
        return attention(q, swapaxes(k, -1, -2), v, {.mask = x.optional(3), .scale = whole});
    }
    Tensor all = matmul(q, k) * scale;
    if (x[7].defined()) all /= Weak(x[7]);
    if (x[6].defined()) all *= Weak(x[6]);
    if (x[3].defined()) all += Weak(x[3]);
    const Tensor is_hidden = all == -HUGE_VAL;
    return matmul(where(is_hidden, 0, softmax_axis.Apply(softmax, all)), v);
  };
}

Action BuildRotaryEmbedding(Builder& node) {
  return [heads = node.Int("num_heads", 0), stated = node.Size("rotary_embedding_dim", 0, 0),
          interleaves = node.Flag("interleaved")](const Inputs& x) {
    const Tensor y = ByHead(x[0], heads);
    const int64_t turned = stated > 0 ? stated : y.size(3), half = turned / 2;
    const auto table = [&](size_t i) {
      return expand_dims(
          (x[3].defined() ? x.tensor(i)[x.tensor(3)] : x.tensor(i))[{ellipsis, Slice{0, half}}], 1);
    };
    const Tensor cosine = table(1), sine = table(2);
    const Tensor a = y[{ellipsis, interleaves ? Slice{0, turned, 2} : Slice{0, half}}];
    const Tensor b = y[{ellipsis, interleaves ? Slice{1, turned, 2} : Slice{half, turned}}];
    const Tensor pairs =
        flatten(stack({a * cosine - b * sine, a * sine + b * cosine}, interleaves ? 4 : 3), 3);
    return LaidOutLike(
        x[0], turned == y.size(3) ? pairs : concat({pairs, y[{ellipsis, Slice{turned, {}}}]}, 3));
  };
}

}  // namespace

void AddAttentionOps(OpTable& ops) {
  ops.insert({
      {"Attention", {3, 7, BuildAttention}},
      {"lull.Attention", {3, 8, BuildTakenApart}},
      {"RotaryEmbedding", {3, 4, BuildRotaryEmbedding}},
  });
}

}  // namespace lull::onnx::detail

#include "graph/program/ops/attention.h"

#include <array>
#include <cmath>
#include <initializer_list>
#include <mutex>

#include "graph/nodes/child_graphs.h"
#include "graph/program/footprint.h"
#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/attention_masks.h"
#include "imperative/ops/random.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

// The axes before the heads.
Shape BatchOf(const Shape& shape) { return graph::Part(shape, 0, std::max(shape.rank() - 3, 0)); }
Size HeadsOf(const Shape& shape) { return shape.rank() > 2 ? shape[-3] : 1; }

Shape Stacked(const Shape& batch, std::initializer_list<Size> last) {
  Dims dims = kernels::ToDims(batch);
  for (const Size size : last) dims.push_back(size.code());
  return graph::ToShape(dims);
}

struct Stack {
  Shape batch;
  Size heads, key_heads;
};

Stack CheckShapes(const Shape& q, const Shape& k, const Shape& v) {
  const auto fail = [&](const char* rule) {
    Fail<ShapeError>(rule, ", but q, k and v have shapes ", q, ", ", k, " and ", v);
  };
  if (std::min({q.rank(), k.rank(), v.rank()}) < 2) fail("each must be [..., time, width]");
  if (!RequireEqual(q[-1], k[-1]) || !RequireAtMost(1, q[-1])) {
    fail("q and k must have the same width, of at least 1");
  }
  if (!RequireEqual(k[-2], v[-2])) fail("k and v must have the same length");
  auto batch = graph::Broadcast(BatchOf(q), BatchOf(k));
  if (batch) batch = graph::Broadcast(*batch, BatchOf(v));
  const auto shared = graph::Broadcast({HeadsOf(k).code()}, {HeadsOf(v).code()});
  if (!batch || !shared) fail("the leading axes must broadcast");
  const Size key_heads = shared.value()[0];
  const Size heads = Stretch(HeadsOf(q), key_heads);
  if (!RequireEqual(heads / key_heads * key_heads, heads)) {
    fail("the heads of k and v must divide those of q");
  }
  return {batch.value(), heads, key_heads};
}

Tensor DefaultScale(Size width, DType lane) {
  return width.known() ? Convert(1 / std::sqrt(static_cast<double>(width.code())), lane)
                       : Cast(rsqrt(ScalarOf(width, f64)), lane);
}

// Whether k and v would each get a large gradient for every element of a batch that shares them.
bool SharesLargeKeys(const Input& k, const Input& v, const Shape& batch,
                     const AttentionOptions& options) {
  const auto is_shared = [](const Shape& shape, int own_axes) {
    return graph::CountOf(graph::Part(shape, 0, std::max(shape.rank() - own_axes, 0))).code() == 1;
  };
  const Size count = graph::CountOf(batch);
  return (NodeOf(k)->tracked || NodeOf(v)->tracked) && !graph::modes.no_grad &&
         options.dropout == 0 && !options.lengths.defined() && !options.starts.defined() &&
         count.known() && count.code() > 1 && is_shared(ShapeOf(k), 3) &&
         is_shared(ShapeOf(v), 3) &&
         (!options.mask.defined() || is_shared(ShapeOf(options.mask), 2)) &&
         graph::CappedBytes(NodeOf(k)->type) + graph::CappedBytes(NodeOf(v)->type) >
             graph::kSlackBytes / count.code();
}

// The batch becomes so many more heads of q, in the groups that share their keys.
Tensor AttendAsHeads(const Input& q, const Input& k, const Input& v, const Stack& stack,
                     AttentionOptions options) {
  const auto last = [](const Tensor& x, int axes) {
    const Shape& shape = ShapeOf(x);
    return Reshape(x, graph::Part(shape, std::max(shape.rank() - axes, 0), shape.rank()));
  };
  const Size count = graph::CountOf(stack.batch);
  const Size time = ShapeOf(q)[-2];
  const Size width = ShapeOf(q)[-1];
  const Tensor all = broadcast_to(q, Stacked(stack.batch, {stack.heads, time, width}));
  const Tensor by_head =
      swapaxes(Reshape(all, Stacked({}, {count, stack.heads, time, width})), 0, 1);
  if (options.mask.defined()) options.mask = last(options.mask, 2);
  const Tensor result = attention(Reshape(by_head, Stacked({}, {stack.heads * count, time, width})),
                                  last(k.tensor(), 3), last(v.tensor(), 3), options);
  const Size out = ShapeOf(v)[-1];
  return Reshape(swapaxes(Reshape(result, Stacked({}, {stack.heads, count, time, out})), 0, 1),
                 Stacked(stack.batch, {stack.heads, time, out}));
}

// The whole room of a KeyValueCache, if x is a view of its first positions that is still pending.
Tensor RoomOf(const Input& x) {
  const Node* view = NodeOf(x);
  if (view->op != Op::kSlice || view->tracked || view->argument != 0) return {};
  if (view->attribute != graph::Attribute(graph::Strided(ShapeOf(x).rank() - 2, 1))) return {};
  const std::lock_guard lock(graph::GraphMutex());
  if (view->inputs.empty() || view->inputs[0]->op != Op::kScatterAssign || view->inputs[0]->tracked)
    return {};
  return Wrap(Handle(view->inputs[0]));
}

// A cache's length is an argument of the kernel, so that one plan serves each size of its room.
KeysAndValues RoomsFor(const Input& q, const Input& k, const Input& v,
                       const AttentionOptions& options) {
  if (NodeOf(q)->tracked || graph::tracing.trace != 0 || options.mask.defined() ||
      options.dropout > 0 || ShapeOf(k)[-2] <= 0)
    return {};
  // On a GPU, more queries are better served by matmuls, which need the length in their plan.
  if (constexpr int64_t kFewQueries = 8;
      NodeOf(q)->device != graph::kHost && ShapeOf(q)[-2] > kFewQueries)
    return {};
  const KeysAndValues rooms = {RoomOf(k), RoomOf(v)};
  const bool fit = rooms.keys.defined() && rooms.values.defined() &&
                   ShapeOf(rooms.keys)[-2] == ShapeOf(rooms.values)[-2];
  return fit ? rooms : KeysAndValues();
}

}  // namespace

Tensor attention(Input q, Input k, Input v, AttentionOptions options) {
  const Call call("attention", q);
  const auto [batch, heads, key_heads] = CheckShapes(ShapeOf(q), ShapeOf(k), ShapeOf(v));
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    Fail<ValueError>("dropout must lie in [0, 1], but is ", options.dropout);
  }
  if (options.window < 0)
    Fail<ValueError>("the window cannot be negative, but is ", options.window);
  if (!(options.soft_cap >= 0 && std::isfinite(options.soft_cap)))
    Fail<ValueError>("soft_cap must be finite and not negative, but is ", options.soft_cap);
  if (SharesLargeKeys(k, v, batch, options))
    return AttendAsHeads(q, k, v, {batch, heads, key_heads}, options);
  const ProductTypes types(FloatFor(Promote(DTypeOf(q), Promote(DTypeOf(k), DTypeOf(v)))));
  const DType lane = types.sums;
  const Size queries = ShapeOf(q)[-2];
  const auto spread = [&, &batch = batch](const Input& x, Size count) {
    const Shape shape = Stacked(batch, {count, ShapeOf(x)[-2], ShapeOf(x)[-1]});
    const Tensor factor = types.Factor(x.tensor());
    return ShapeOf(x) == shape ? factor : broadcast_to(factor, shape);
  };

  const KeysAndValues rooms = RoomsFor(q, k, v, options);
  const bool has_length = rooms.keys.defined();
  const Tensor keys = spread(has_length ? Input(rooms.keys) : k, key_heads);
  const Tensor values = spread(has_length ? Input(rooms.values) : v, key_heads);
  const Scores scores{Stacked(batch, {heads, queries, ShapeOf(keys)[-2]}), ShapeOf(k)[-2],
                      std::max({ShapeOf(q).rank(), ShapeOf(k).rank(), ShapeOf(v).rank()}), lane};
  const auto finished = [&](const Tensor& x) { return scores.user_rank > 2 ? x : squeeze(x, 0); };
  const auto scale = [&] {
    return options.scale ? Convert(*options.scale, lane) : DefaultScale(ShapeOf(q)[-1], lane);
  };
  if (options.soft_cap > 0) {
    return finished(Cast(CappedAttention(spread(q, heads), keys, values, scale(), options, scores),
                         types.result));
  }

  // The CPU's kernel skips the keys before a causal window.
  const bool slides = options.causal && NodeOf(q)->device == graph::kHost;
  const Tensor mask = MaskFor(options, scores, /*with_window=*/!slides, /*with_all=*/false);
  const bool drops = options.dropout > 0;
  const Tensor probability = Convert(options.dropout, lane);
  const ReservedDraw draw = drops ? NextDraw() : ReservedDraw{ScalarOf(0, i64)};
  // Kernels take a positive scale, so its sign goes to q.
  Tensor signed_q = spread(q, heads);
  if (options.scale && *options.scale <= 0) {
    if (!IsFloat(DTypeOf(signed_q))) signed_q = Cast(signed_q, lane);
    signed_q = *options.scale < 0 ? -signed_q : signed_q * 0;
    options.scale = *options.scale < 0 ? -*options.scale : 1;
  }
  // In the order of graph::AttentionOperand.
  const std::array operands = {
      signed_q, keys,        values,    mask.defined() ? mask : probability,
      scale(),  probability, draw.seed, has_length ? ScalarOf(scores.keys, i64) : probability};
  std::array<Node*, operands.size()> inputs;
  std::ranges::transform(operands, inputs.begin(), [](const Tensor& x) { return NodeOf(x); });
  const Type type{Stacked(batch, {heads, queries, ShapeOf(v)[-1]}), types.result};
  graph::CheckShape(type.shape);
  graph::Detail mode = graph::WideAttribute(
      graph::AttentionMode{.window = slides ? std::min(options.window, graph::kMaxElements) : 0,
                           .causal = options.causal,
                           .masked = mask.defined(),
                           .drops = drops,
                           .has_length = has_length,
                           .tf32 = types.InTf32(Tf32::all, keys)});
  return finished(Wrap(graph::Record(
      {.op = Op::kAttention, .inputs = inputs, .argument = draw.number, .detail = &mode}, type)));
}

}  // namespace lull

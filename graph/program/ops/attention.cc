// Attention, and the kernel whose three results are its gradients for q, k and v.
// Derivatives that neither kernel gives come from the same arithmetic spelled out, which stores the
// scores.
#include "graph/program/ops/attention.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <ranges>

#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/matrices.h"
#include "graph/program/ops/random.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::View;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

AttentionMode ModeOf(Value y) { return y.Attr<AttentionMode>(); }

DType LaneOf(Value y) { return kernels::LaneOf(y.dtype()); }

Shape ScoresShape(Value y) {
  const Shape queries = y[kQueries].shape();
  return WithSize(queries, queries.rank() - 1, y[kKeys].shape()[-2]);
}

// With the heads that share their keys as more rows of one head.
Value Grouped(Value x, Value keys) {
  const Shape shape = x.shape();
  const int heads = shape.rank() - 3;
  const int64_t key_heads = keys.shape()[heads];
  return ReshapeTo(x, WithSize(WithSize(shape, heads, key_heads), heads + 1,
                               shape[heads] / std::max<int64_t>(key_heads, 1) * shape[-2]));
}

Value AlongRows(Op reduction, Value x) {
  return Emit(reduction, {x}, AxisSet{x.shape().rank() - 1});
}

Value Masked(Value y, Value scores, Value mask) {
  const Value hidden = scores.Constant(-kInfinity);
  if (ModeOf(y).masked) {
    scores = mask.dtype() == boolean ? Where(mask, scores, hidden)
                                     : Where(mask == -kInfinity, hidden, scores + mask);
  }
  if (!ModeOf(y).causal) return scores;
  const int64_t queries = scores.shape()[-2];
  const int64_t keys = scores.shape()[-1];
  const Value lead = Iota(y.program(), {keys}) - Iota(y.program(), {queries, 1});
  if (const int64_t window = ModeOf(y).window; window > 0)
    scores = Where(static_cast<double>(keys - queries - window) < lead, scores, hidden);
  return Where(lead <= static_cast<double>(keys - queries), scores, hidden);
}

// Whether each query sees each key, in as small a shape as broadcasts to the scores'.
Value Visible(Value y) {
  const Shape scores = ScoresShape(y);
  const Shape square =
      Joined(ToShape(kernels::Dims(scores.rank() - 2, 1)), {scores[-2], scores[-1]});
  return ~(Masked(y, Fill(y.program(), {square, LaneOf(y)}, 0), Untracked(y[kMask])) == -kInfinity);
}

// For each row of q, k or v, whether it takes part in one of those scores.
Value TakesPart(Value y, Value scores, int i) {
  const Shape own = scores.shape();
  const int last = own.rank() - 1;
  if (i == kQueries) return AnyTo(scores, WithSize(own, last, 1));
  Value keys = AnyTo(scores, WithSize(own, last - 1, 1));
  if (own[-3] > 1) {
    const Value grouped = Grouped(keys, y[kKeys]);
    keys = AnyTo(grouped, WithSize(grouped.shape(), last - 1, 1));
  }
  return Transposed(keys);
}

// Padding may hold anything, and a product would not skip it.
Value WithoutPadding(Value y, Value x, int i) {
  const bool may_hide = ModeOf(y).masked || ModeOf(y).window > 0 ||
                        (i == kQueries && ModeOf(y).causal && x.shape()[-2] > y[kKeys].shape()[-2]);
  return may_hide ? Where(TakesPart(y, Visible(y), i), x, x.Constant(0)) : x;
}

Value AttentionReaches(Value y, Value flags, int i) {
  if (i > kValues) return {};
  const Value rows = AnyTo(flags, WithSize(y.shape(), y.shape().rank() - 1, 1));
  return TakesPart(y, Emit(Op::kAnd, {rows, Visible(y)}), i);
}

struct Weights {
  Value dropped;    // After the softmax and dropout.
  Value cotangent;  // The scores' cotangent.
};

// y gives the settings, and x the operands, down to the cotangent.
Weights SpellWeights(Value y, Values x) {
  const Shape shape = ScoresShape(y);
  const auto times_transposed = [&](Value rows, Value other) {
    return ReshapeTo(
        Emit(Op::kMatmul, {Grouped(rows, other), other}, Matmul{LaneOf(y), /*transposes_b=*/true}),
        shape);
  };
  const Value scores =
      Masked(y, times_transposed(x[kQueries], x[kKeys]) * x[kScoreScale], x[kMask]);
  const Value zero = scores.Constant(0);
  const Value top = AlongRows(Op::kMax, Untracked(scores));
  const Value grown = Emit(Op::kExp, {scores - Where(top == -kInfinity, zero, top)});
  const Value total = AlongRows(Op::kSum, grown);
  const Value weights = grown * Where(total == 0, zero, 1 / total);

  Value kept = scores.Constant(1);
  if (ModeOf(y).drops) {
    const Value draws =
        EmitDraw({shape, f32}, x[kDropSeed], x[kDropSeed],
                 {ModeOf(y).draws, kernels::Distribution::kUniform}, y.instruction().argument);
    const Value drops = Emit(Op::kCast, {draws}, CastType{LaneOf(y)}) < x[kDropProbability];
    kept = Where(drops, zero, 1 / (1 - x[kDropProbability]));
  }
  const Value pulled =
      Where(scores == -kInfinity, zero, times_transposed(x[kAttentionCotangent], x[kValues])) *
      kept;
  return {weights * kept, weights * (pulled - AlongRows(Op::kSum, weights * pulled))};
}

std::vector<Value> SpellGradients(Value y, Values operands) {
  std::vector x(operands.begin(), operands.end());
  for (const int i : {kKeys, kValues}) x[i] = WithoutPadding(y, x[i], i);
  const auto [dropped, cotangent] = SpellWeights(y, x);
  const Value keys = x[kKeys];
  const Value scaled = Grouped(cotangent * x[kScoreScale], keys);
  const auto product = [&](Value a, Value b, int i) {
    return ReshapeTo(Emit(Op::kMatmul, {a, b}, Matmul{y.dtype()}), x[i].shape());
  };
  return {
      product(scaled, keys, kQueries),
      product(Transposed(scaled), Grouped(x[kQueries], keys), kKeys),
      product(Transposed(Grouped(dropped, keys)), Grouped(x[kAttentionCotangent], keys), kValues)};
}

// The kernel that has just been made for another of y's operands, if there is one.
Value GradientsMadeFor(Value y, Value cotangent) {
  constexpr Id kSearched = 512;
  Program& program = y.program();
  for (Id id = program.size() - 1; id > std::max(cotangent.id(), program.size() - kSearched);
       --id) {
    const Value made(program, id);
    const auto is_same = [&](int i) { return made[i].id() == y[i].id(); };
    if (made.op() == Op::kAttentionGradients && made[kAttentionCotangent].id() == cotangent.id() &&
        made.instruction().argument == y.instruction().argument &&
        made.attribute() == y.attribute() &&
        made.instruction().from.source == y.instruction().from.source &&
        made[kQueries].op() == Op::kWhere && made[kQueries][1].id() == y[kQueries].id() &&
        std::ranges::all_of(std::views::iota(int{kKeys}, int{kAttentionCotangent}), is_same))
      return made;
  }
  return {};
}

Value PullAttention(Value y, Value cotangent, int i) {
  // Simplify would merge the three kernels too, but not past the large masks of their queries.
  if (const Value made = i == kMask ? Value() : GradientsMadeFor(y, cotangent))
    return ResultOf(made, i);
  std::array<Value, kAttentionCotangent + 1> x;
  for (int j = 0; j < kAttentionCotangent; ++j) x[j] = y[j];
  x.back() = cotangent;
  x[kQueries] = WithoutPadding(y, x[kQueries], kQueries);
  if (i == kMask) return SpellWeights(y, x).cotangent;
  return ResultOf(
      Emit(Op::kAttentionGradients, {{}, y.dtype()}, x, y.attribute(), y.instruction().argument),
      i);
}

Value BatchAttention(const Batch& x) {
  const Value y = x.y;
  // The kernel would draw afresh for each element, which only a seed that varies asks for.
  if (ModeOf(y).drops && !x.Varies(kDropSeed)) return BatchOneByOne(x);
  AttentionMode mode = ModeOf(y);
  if (mode.drops) {
    const std::optional<Chunk> draws = JointDraws(x, mode.draws, kernels::Product(ScoresShape(y)));
    if (!draws) return BatchInChunksOfOne(x);
    mode.draws = *draws;
  }
  const Attribute attribute = mode.drops ? y.program().Intern(mode) : y.attribute();
  std::vector operands(x.operands.begin(), x.operands.end());
  for (const int i : {kQueries, kKeys, kValues, kAttentionCotangent}) {
    if (i < std::ssize(operands)) operands[i] = x.Spread(i);
  }
  operands[kMask] = x.Aligned(kMask, y[kQueries].shape().rank());
  for (const int i : {kDropProbability, kDropSeed, kKeyCount}) operands[i] = x.Element(i, 0);
  // Only the elements of an automatic batch have scales of their own.
  if (x.Varies(kScoreScale)) {
    operands[kQueries] = CastTo(operands[kQueries], LaneOf(y)) * x.Aligned(kScoreScale);
    operands[kScoreScale] = x[kScoreScale].Constant(1);
  }
  return x.Repeat(operands, attribute);
}

bool AttentionAccepts(int i, const Shape& shape, const View& view) {
  if (i == kItsResult) return shape[-1] == 1 || view.strides.back() == 1;
  const bool is_matrix = i <= kValues || i == kAttentionCotangent;
  return !is_matrix || AsBlasMatrix(shape, view).has_value();
}

auto DescribeAttention(Value y, Views x, Views results) {
  const Shape scores = ScoresShape(y);
  const auto matrix = [&](int i) { return AsBlasMatrix(y[i].shape(), *x[i]).value(); };
  kernels::AttentionKernel kernel{.batch = kernels::ToDims(Part(scores, 0, scores.rank() - 3)),
                                  .heads = scores[-3],
                                  .key_heads = y[kKeys].shape()[-3],
                                  .queries = scores[-2],
                                  .keys = scores[-1],
                                  .width = y[kKeys].shape()[-1],
                                  .value_width = y[kValues].shape()[-1],
                                  .causal = ModeOf(y).causal,
                                  .q = matrix(kQueries),
                                  .k = matrix(kKeys),
                                  .v = matrix(kValues),
                                  .scale = x[kScoreScale]->address,
                                  .out = *results[0]};
  if (ModeOf(y).masked) {
    kernel.mask = View{x[kMask]->address, x[kMask]->dtype,
                       BroadcastStrides(x[kMask]->strides, y[kMask].shape(), scores)};
  }
  if (ModeOf(y).has_length) kernel.length = x[kKeyCount]->address;
  kernel.window = ModeOf(y).window;
  kernel.tf32 = ModeOf(y).tf32;
  if (y.op() == Op::kAttentionAndStatistics) kernel.statistics = results[1]->address;
  if (ModeOf(y).drops) {
    kernel.dropout = {x[kDropProbability]->address, x[kDropSeed]->address, y.instruction().argument,
                      ModeOf(y).draws.first};
  }
  if (x.size() > kAttentionCotangent) {
    kernel.cotangent = matrix(kAttentionCotangent);
    kernel.gradients = {*results[kQueries], *results[kKeys], *results[kValues]};
  }
  if (x.size() > kAttentionResult) {
    kernel.out = *x[kAttentionResult];
    kernel.statistics = x[kAttentionStatistics]->address;
  }
  return kernel;
}

bool DropsNothing(const Program& program, Id id) { return !program.Attr<AttentionMode>(id).drops; }

bool MayJoinBatch(const Program& program, Id id) {
  return DropsNothing(program, id) && !program.Attr<AttentionMode>(id).has_length;
}

bool FitsAttention(Value y) {
  const Shape queries = y[kQueries].shape();
  return (y.op() == Op::kAttention ? y : y[kAttentionCotangent]).shape() ==
         WithSize(queries, queries.rank() - 1, y[kValues].shape()[-1]);
}

std::vector<Type> GradientTypes(Value y) {
  return {{y[kQueries].shape(), y.dtype()},
          {y[kKeys].shape(), y.dtype()},
          {y[kValues].shape(), y.dtype()}};
}

std::vector<Type> ResultAndStatisticsTypes(Value y) {
  const Shape queries = y[kQueries].shape();
  return {{WithSize(queries, queries.rank() - 1, y[kValues].shape()[-1]), y.dtype()},
          {{kernels::Product(queries) / queries[-1]}, f32}};
}

constexpr auto kAttentionOps = std::to_array<OpRules>({
    {.op = Op::kAttention,
     .name = "attention",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<AttentionMode>,
     .is_pure = DropsNothing,
     .is_batchable = MayJoinBatch,
     .takes_argument = true,
     .worth_keeping = true,
     .zero_without_terms = true,
     .fits = FitsAttention,
     .pullback = PullAttention,
     .reaches = AttentionReaches,
     .batch = BatchAttention,
     .accepts = AttentionAccepts,
     .kernel = kKernel<DescribeAttention>},
    {.op = Op::kAttentionGradients,
     .name = "attention_gradients",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<AttentionMode>,
     .is_pure = DropsNothing,
     .is_batchable = Never,
     .takes_argument = true,
     .zero_without_terms = true,
     .fits = FitsAttention,
     .result_types = GradientTypes,
     .decompose = SpellGradients,
     .batch = BatchAttention,
     .accepts = AttentionAccepts,
     .kernel = kKernel<DescribeAttention>},
    {.op = Op::kAttentionAndStatistics,
     .name = "attention",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<AttentionMode>,
     .is_pure = DropsNothing,
     .is_batchable = Never,
     .takes_argument = true,
     .fits = [](Value y) { return y.instruction().operand_count == kAttentionCotangent; },
     .result_types = ResultAndStatisticsTypes,
     .accepts = AttentionAccepts,
     .kernel = kKernel<DescribeAttention>},
});

}  // namespace

std::span<const OpRules> AttentionOps() { return kAttentionOps; }

}  // namespace lull::graph

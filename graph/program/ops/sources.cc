// Ops that make values, stand for others, or vouch for them.
#include <algorithm>
#include <array>
#include <optional>

#include "graph/program/derivative.h"
#include "graph/program/loop.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/random.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::View;

Value PassOn(Value /*y*/, Value cotangent, int /*i*/) { return cotangent; }

Value PullElement(Value y, Value cotangent, int /*i*/, double rest) {
  const DType lane = kernels::LaneOf(y.dtype());
  const Value row = ReshapeTo(CastTo(cotangent, lane), WithAxis(y.shape(), 0, 1));
  return Emit(Op::kScatterAdd, {Fill(y.program(), {y[0].shape(), lane}, rest), y[1], row});
}

// The index varies only in its own vmap. One that has escaped from that stays a placeholder.
Value BatchElement(const Batch& x) {
  if (!x.Varies(1)) return x.Repeat({x[0], x[1]}, {});
  return x[0].shape()[0] == x.count ? x[0] : SliceOf(x[0], 0, x.chunk.first, x.count);
}

// A seed that varies asks for fresh numbers for each element, and one larger draw gives them.
Value BatchRandom(const Batch& x) {
  using kernels::Distribution;
  const auto own = x.y.Attr<Draw>();
  const std::optional<Chunk> chunk = JointDraws(x, own.chunk, x.y.type().size());
  if (!chunk) return BatchInChunksOfOne(x);
  const bool permutes = own.distribution == Distribution::kPermutation;
  const Type type = x.type();
  const Value all = EmitDraw(
      {type.shape, permutes ? f64 : type.dtype}, x.Element(0, 0), x.Element(1, 0),
      {*chunk, permutes ? Distribution::kUniform : own.distribution}, x.y.instruction().argument);
  return permutes ? Emit(Op::kArgsort, type, {all}, Directed{1}) : all;
}

bool FitsRandom(Value y) {
  const auto draw = y.Attr<Draw>();
  const bool counts = draw.distribution >= kernels::Distribution::kInteger;
  return (counts ? y.dtype() == i64 : y.dtype() == f32 || y.dtype() == f64) &&
         y[0].type() == Type{{}, i64} && draw.chunk.first % 4 == 0;
}

auto DescribeRandom(Value y, Views x, const View& out) {
  const auto draw = y.Attr<Draw>();
  return kernels::RandomKernel{
      draw.distribution, y.dtype(),     y.type().size(), y.instruction().argument,
      x[0]->address,     x[1]->address, out.address,     draw.chunk.first};
}

// What the elements share has size 1 along the new axis, and so is not copied.
Value BatchCall(const Batch& x) {
  Batch::Operands operands;
  for (int i = 0; i < std::ssize(x.operands); ++i) {
    operands.push_back(x.Varies(i) ? x[i] : ReshapeTo(x[i], WithAxis(x[i].shape(), 0, 1)));
  }
  auto check = x.y.Attr<CheckTag>();
  ++check.mapped_axes;
  return x.Repeat(operands, check);
}

auto DescribeCall(Value y, Views x, const View& out) {
  const int axes = y.Attr<CheckTag>().mapped_axes;
  const Shape batch = Part(y.shape(), 0, axes);
  kernels::HostKernel kernel{.check = y.Attr<CheckTag>().id,
                             .function_argument = y.instruction().argument,
                             .batch = kernels::ToDims(batch),
                             .out_bytes = y.type().bytes() / kernels::Product(batch),
                             .out = out.address};
  for (int i = 0; i < std::ssize(x); ++i) {
    kernels::Dims& strides = kernel.inputs.emplace_back(x[i]->address).strides;
    for (int axis = 0; axis < axes; ++axis) {
      strides.push_back(
          y[i].shape()[axis] == 1 ? 0 : x[i]->strides[axis] * kernels::SizeOf(x[i]->dtype));
    }
  }
  return kernel;
}

Type InferCheck(Types x, Attribute tag) {
  return tag.As<CheckTag>().only_reports ? Type{{}, i64} : *x[0];
}

auto DescribeCheck(Value y, Views x, const View& out) {
  return kernels::CheckKernel{
      y.Attr<CheckTag>().id, y[0].type().size(), x[0]->address, x[1]->address,
      y.Attr<CheckTag>().only_reports ? std::nullopt : std::optional(out.address)};
}

Value BatchResult(const Batch& x) {
  if (x[0].op() == Op::kTuple) return x[0][static_cast<int>(x.y.Attr<Number>().value)];
  return x.Repeat({x[0]}, x.y.attribute());
}

bool FitsResult(Value y) {
  const auto result_types = RulesOf(y[0].op()).result_types;
  if (result_types == nullptr) return !HasValue(y[0].op());
  const std::vector<Type> types = result_types(y[0]);
  const int64_t number = y.Attr<Number>().value;
  return number < std::ssize(types) && types[number] == y.type();
}

bool FitsJoinedResults(Value y) {
  const int axis = y.Attr<Axis>().axis;
  int64_t length = 0;
  for (const Type& part : RulesOf(y[0].op()).result_types(y[0])) {
    if (!AgreeBeside(part, y.type(), axis)) return false;
    length += part.shape[axis];
  }
  return length == y.shape()[axis];
}

int OperandCount(Value y) { return y.instruction().operand_count; }

bool HasNoOperands(Value y) { return OperandCount(y) == 0; }

bool FitsDerivative(Value y) {
  const DerivativeOperands parts(y.op(), y.attribute(), y.program().OperandsOf(y.id()));
  return !parts.ys.empty() && !parts.targets.empty() &&
         parts.seeds.size() == (y.op() == Op::kGradient ? parts.ys : parts.targets).size();
}

bool FitsLoop(Value y) {
  const Program& program = y.program();
  const auto loop = LoopOp<Id>::Unpack(y.attribute(), program.OperandsOf(y.id()));
  const auto is_kept = [&](const LoopOp<Id>::State& state) {
    const Type& type = program.TypeOf(state.placeholder);
    return program.TypeOf(state.first) == type && program.TypeOf(state.next) == type;
  };
  const auto is_row = [&](const LoopOp<Id>::Item& item) {
    const Shape& rows = program.TypeOf(item.sequence).shape;
    return Part(rows, 1, rows.rank()) == program.TypeOf(item.placeholder).shape;
  };
  return std::ranges::all_of(loop.states, is_kept) && std::ranges::all_of(loop.items, is_row);
}

bool IsRowOf(Value row, Value rows) {
  return row.type() == Type{Part(rows.shape(), 1, rows.shape().rank()), rows.dtype()};
}

bool TakesFromLoop(Value y) { return OperandCount(y) == 2 && y[0].op() == Op::kLoop; }

bool HoldsIndices(Value y) { return y.dtype() == i32 || y.dtype() == i64; }

// Each of these is pure, and is not batched unless it says so.
constexpr OpRules Plain(OpRules rules) {
  rules.is_pure = Always;
  if (rules.is_batchable == nullptr) rules.is_batchable = Never;
  return rules;
}

constexpr OpRules Fitting(Op op, const char* name, OpKind kind, bool (*fits)(Value),
                          AttributeType attribute = {}) {
  return Plain({.op = op, .name = name, .kind = kind, .attribute = attribute, .fits = fits});
}

constexpr OpRules AliasOp(Op op, const char* name, Value (*pullback)(Value, Value, int),
                          AttributeType attribute = {}) {
  return Plain({.op = op,
                .name = name,
                .kind = OpKind::kAlias,
                .attribute = attribute,
                .infer = SameType,
                .pullback = pullback,
                .batch = BatchAlike});
}

constexpr OpRules With(bool OpRules::*flag, OpRules rules) {
  rules.*flag = true;
  return rules;
}

constexpr OpRules Batchable(OpRules rules) {
  rules.is_batchable = Always;
  return rules;
}

constexpr auto kSourceOps = std::to_array<OpRules>({
    Fitting(Op::kInput, "input", OpKind::kSource, HasNoOperands),
    With(&OpRules::takes_argument, Fitting(Op::kFill, "fill", OpKind::kSource, HasNoOperands)),
    Fitting(Op::kIndex, "index", OpKind::kSource, HoldsIndices),
    Fitting(Op::kBound, "bound", OpKind::kSource, HoldsIndices, kAttribute<Number>),
    Fitting(Op::kPlaceholder, "placeholder", OpKind::kSource, HasNoOperands, kAttribute<Role>),

    Batchable(AliasOp(Op::kIdentity, "identity", PassOn, kAttribute<Alias>)),
    // The cotangent keeps the check alive in a loop whose own results are not read.
    AliasOp(Op::kVetted, "vetted",
            [](Value y, Value cotangent, int) { return Emit(Op::kVetted, {cotangent, y[1]}); }),
    AliasOp(Op::kSparse, "sparse", PassOn),
    AliasOp(Op::kQuantized, "quantized", PassOn),
    AliasOp(Op::kStored, "stored",
            [](Value, Value cotangent, int i) { return i == 1 ? cotangent : Value(); }),
    AliasOp(Op::kMark, "mark", PassOn, kAttribute<CheckTag>),
    AliasOp(Op::kCustom, "custom", nullptr),
    Plain({.op = Op::kVersion, .name = "version", .kind = OpKind::kAlias, .infer = SameType}),
    Batchable(Plain({.op = Op::kTransfer,
                     .name = "transfer",
                     .kind = OpKind::kTransfer,
                     .attribute = kAttribute<Route>,
                     .worth_keeping = true,
                     .infer = SameType,
                     .pullback =
                         [](Value y, Value cotangent, int) {
                           const auto [from, to] = y.Attr<Route>();
                           return Emit(Op::kTransfer, {cotangent}, Route{to, from});
                         },
                     .batch = BatchAlike})),

    With(&OpRules::takes_argument, Fitting(Op::kGradient, "gradient", OpKind::kTransform,
                                           FitsDerivative, kAttribute<DerivativeSpec>)),
    Fitting(Op::kTangent, "tangent", OpKind::kTransform, FitsDerivative,
            kAttribute<DerivativeSpec>),
    Fitting(Op::kRule, "rule", OpKind::kTransform,
            [](Value y) { return OperandCount(y) > 1 && y[1].op() == Op::kPlaceholder; }),
    Fitting(
        Op::kVmap, "vmap", OpKind::kTransform,
        [](Value y) { return y.Attr<VmapSpec>().placeholders <= OperandCount(y); },
        kAttribute<VmapSpec>),
    Fitting(
        Op::kCheckpoint, "checkpoint", OpKind::kTransform,
        [](Value y) { return y.Attr<Number>().value < std::ssize(y.program().bodies); },
        kAttribute<Number>),
    Fitting(Op::kTuple, "tuple", OpKind::kTransform, [](Value y) { return OperandCount(y) > 1; }),
    Plain({.op = Op::kElement,
           .name = "element",
           .kind = OpKind::kTransform,
           .fits = [](Value y) { return IsRowOf(y, y[0]); },
           .pull_part = PullElement,
           .batch = BatchElement}),

    // See loop.h.
    Fitting(Op::kLoop, "loop", OpKind::kControlFlow, FitsLoop, kAttribute<LoopSpec>),
    With(&OpRules::worth_keeping,
         Fitting(Op::kStack, "stack", OpKind::kControlFlow,
                 [](Value y) { return TakesFromLoop(y) && IsRowOf(y[1], y); })),
    With(&OpRules::worth_keeping,
         Fitting(Op::kFinal, "final", OpKind::kControlFlow,
                 [](Value y) { return TakesFromLoop(y) && y.type() == y[1].type(); })),
    Fitting(Op::kIterations, "iterations", OpKind::kControlFlow,
            [](Value y) { return y[0].op() == Op::kLoop && y.dtype() == i64; }),
    Plain({.op = Op::kGate,
           .name = "gate",
           .kind = OpKind::kControlFlow,
           .infer = SameType,
           .pullback = PassOn,
           .batch = [](const Batch& x) { return x.Repeat({x[0], x[1]}, {}); }}),

    Plain({.op = Op::kResult,
           .name = "result",
           .kind = OpKind::kResult,
           .attribute = kAttribute<Number>,
           .worth_keeping = true,
           .fits = FitsResult,
           .batch = BatchResult}),
    Fitting(Op::kJoinedResults, "joined_results", OpKind::kResult, FitsJoinedResults,
            kAttribute<Axis>),

    // LayOut turns it into a kIndex.
    Fitting(Op::kIota, "iota", OpKind::kKernel, HoldsIndices),
    {.op = Op::kRandom,
     .name = "random",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Draw>,
     .is_pure = Never,
     .is_batchable = Never,
     .takes_argument = true,
     .fits = FitsRandom,
     .batch = BatchRandom,
     .kernel = kKernel<DescribeRandom>},
    {.op = Op::kCheck,
     .name = "check",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<CheckTag>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = InferCheck,
     .batch = BatchAlike,
     .kernel = kKernel<DescribeCheck>},
    {.op = Op::kHostCall,
     .name = "call",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<CheckTag>,
     .is_pure = Never,
     .is_batchable = Never,
     .takes_argument = true,
     .fits = [](Value y) { return y.Attr<CheckTag>().mapped_axes <= y.shape().rank(); },
     .batch = BatchCall,
     .kernel = kKernel<DescribeCall>},
});

}  // namespace

Value EmitDraw(const Type& type, Value seed, Value limit, Draw draw, int32_t argument) {
  const int64_t spare = draw.chunk.first % 4;
  draw.chunk.first -= spare;
  const Value all =
      Emit(Op::kRandom, {spare == 0 ? type.shape : Shape{spare + type.size()}, type.dtype},
           {seed, limit}, seed.program().Intern(draw), argument);
  return spare == 0 ? all : ReshapeTo(SliceOf(all, 0, spare, type.size()), type.shape);
}

std::span<const OpRules> SourceOps() { return kSourceOps; }

}  // namespace lull::graph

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

auto DescribeIota(Value y, Views /*x*/, const View& out) {
  return kernels::IotaKernel{y.dtype(), y.type().size(), out.address};
}

auto DescribeCheck(Value y, Views x, const View& out) {
  return kernels::CheckKernel{y.Attr<CheckTag>().id, y.type().size(), x[0]->address, x[1]->address,
                              out.address};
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

constexpr auto kSourceOps = std::to_array<OpRules>({
    {.op = Op::kInput,
     .name = "input",
     .kind = OpKind::kSource,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = HasNoOperands},
    {.op = Op::kFill,
     .name = "fill",
     .kind = OpKind::kSource,
     .is_pure = Always,
     .is_batchable = Never,
     .takes_argument = true,
     .fits = HasNoOperands},
    {.op = Op::kIdentity,
     .name = "identity",
     .kind = OpKind::kAlias,
     .attribute = kAttribute<Alias>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = SameType,
     .pullback = PassOn,
     .batch = BatchAlike},
    {.op = Op::kSparse,
     .name = "sparse",
     .kind = OpKind::kAlias,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = SameType,
     .pullback = PassOn,
     .batch = BatchAlike},
    {.op = Op::kStored,
     .name = "stored",
     .kind = OpKind::kAlias,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = SameType,
     .pullback = [](Value, Value cotangent, int i) { return i == 1 ? cotangent : Value(); },
     .batch = BatchAlike},
    {.op = Op::kTransfer,
     .name = "transfer",
     .kind = OpKind::kTransfer,
     .attribute = kAttribute<Route>,
     .is_pure = Always,
     .is_batchable = Always,
     .worth_keeping = true,
     .infer = SameType,
     .pullback =
         [](Value y, Value cotangent, int) {
           const auto [from, to] = y.Attr<Route>();
           return Emit(Op::kTransfer, {cotangent}, Route{to, from});
         },
     .batch = BatchAlike},
    {.op = Op::kPack,
     .name = "pack",
     .kind = OpKind::kSource,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y.dtype() == u8 && OperandCount(y) == 1; }},
    {.op = Op::kVersion,
     .name = "version",
     .kind = OpKind::kAlias,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = SameType},
    {.op = Op::kMark,
     .name = "mark",
     .kind = OpKind::kAlias,
     .attribute = kAttribute<CheckTag>,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = SameType,
     .pullback = PassOn,
     .batch = BatchAlike},
    // These are expanded, and never reach a kernel.
    {.op = Op::kGradient,
     .name = "gradient",
     .kind = OpKind::kTransform,
     .attribute = kAttribute<DerivativeSpec>,
     .is_pure = Always,
     .is_batchable = Never,
     .takes_argument = true,
     .fits = FitsDerivative},
    {.op = Op::kTangent,
     .name = "tangent",
     .kind = OpKind::kTransform,
     .attribute = kAttribute<DerivativeSpec>,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = FitsDerivative},
    {.op = Op::kCustom,
     .name = "custom",
     .kind = OpKind::kAlias,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = SameType,
     .batch = BatchAlike},
    {.op = Op::kRule,
     .name = "rule",
     .kind = OpKind::kTransform,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y[1].op() == Op::kPlaceholder; }},
    {.op = Op::kVmap,
     .name = "vmap",
     .kind = OpKind::kTransform,
     .attribute = kAttribute<VmapSpec>,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y.Attr<VmapSpec>().placeholders <= OperandCount(y); }},
    {.op = Op::kPlaceholder,
     .name = "placeholder",
     .kind = OpKind::kSource,
     .attribute = kAttribute<Role>,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = HasNoOperands},
    {.op = Op::kElement,
     .name = "element",
     .kind = OpKind::kTransform,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return IsRowOf(y, y[0]); },
     .pull_part = PullElement,
     .batch = BatchElement},
    {.op = Op::kCheckpoint,
     .name = "checkpoint",
     .kind = OpKind::kTransform,
     .attribute = kAttribute<Number>,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y.Attr<Number>().value < std::ssize(y.program().bodies); }},
    // See loop.h.
    {.op = Op::kLoop,
     .name = "loop",
     .kind = OpKind::kControlFlow,
     .attribute = kAttribute<LoopSpec>,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = FitsLoop},
    {.op = Op::kStack,
     .name = "stack",
     .kind = OpKind::kControlFlow,
     .is_pure = Always,
     .is_batchable = Never,
     .worth_keeping = true,
     .fits = [](Value y) { return y[0].op() == Op::kLoop && IsRowOf(y[1], y); }},
    {.op = Op::kFinal,
     .name = "final",
     .kind = OpKind::kControlFlow,
     .is_pure = Always,
     .is_batchable = Never,
     .worth_keeping = true,
     .fits = [](Value y) { return y[0].op() == Op::kLoop && y.type() == y[1].type(); }},
    {.op = Op::kIterations,
     .name = "iterations",
     .kind = OpKind::kControlFlow,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y[0].op() == Op::kLoop && y.dtype() == i64; }},
    {.op = Op::kGate,
     .name = "gate",
     .kind = OpKind::kControlFlow,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = SameType,
     .pullback = PassOn,
     .batch = [](const Batch& x) { return x.Repeat({x[0], x[1]}, {}); }},
    {.op = Op::kResult,
     .name = "result",
     .kind = OpKind::kResult,
     .attribute = kAttribute<Number>,
     .is_pure = Always,
     .is_batchable = Never,
     .worth_keeping = true,
     .fits = FitsResult,
     .batch = BatchResult},
    {.op = Op::kJoinedResults,
     .name = "joined_results",
     .kind = OpKind::kResult,
     .attribute = kAttribute<Axis>,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = FitsJoinedResults},
    {.op = Op::kTuple,
     .name = "tuple",
     .kind = OpKind::kTransform,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return OperandCount(y) > 1; }},
    {.op = Op::kIota,
     .name = "iota",
     .kind = OpKind::kKernel,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y.dtype() == i32 || y.dtype() == i64; },
     .kernel = kKernel<DescribeIota>},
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
     .infer = SameType,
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

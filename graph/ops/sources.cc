// Ops that make values, stand for others, or vouch for them.
#include <array>

#include "graph/ops/batch.h"
#include "graph/ops/tables.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

using kernels::Kernel;
using kernels::View;

Value PassOn(Value /*y*/, Value cotangent, int /*i*/) { return cotangent; }

Value PullElement(Value y, Value cotangent, int /*i*/, double rest) {
  const DType lane = kernels::LaneOf(y.dtype());
  const Value row = ReshapeTo(CastTo(cotangent, lane), WithAxis(y.shape(), 0, 1));
  return Emit(Op::kScatterAdd, {Fill(y.program(), {y[0].shape(), lane}, rest), y[1], row});
}

// The index varies only in its own vmap. One that has escaped from that stays a placeholder.
Value BatchElement(const Batch& x) {
  if (!x.Varies(1)) return x.Repeat({x[0], x[1]}, 0);
  return x[0].shape()[0] == x.count ? x[0] : SliceOf(x[0], 0, x.first, x.count);
}

kernels::Distribution DistributionOf(Value y) {
  return static_cast<kernels::Distribution>(y.attribute() % 4);
}

// A seed that varies asks for fresh numbers for each element. One larger draw gives them, and each
// chunk of a vmap takes its own part of that.
Value BatchRandom(const Batch& x) {
  using kernels::Distribution;
  const bool permutes = DistributionOf(x.y) == Distribution::kPermutation;
  const int64_t first = x.first * x.y.type().size();
  const int64_t spare = first % 4;
  const Type type = x.type();
  const Value all =
      Emit(Op::kRandom,
           {spare == 0 ? type.shape : Shape{spare + type.size()}, permutes ? f64 : type.dtype},
           {x.Element(0, 0), x.Element(1, 0)},
           PackDraw(permutes ? Distribution::kUniform : DistributionOf(x.y), first - spare),
           x.y.instruction().argument);
  const Value own = spare == 0 ? all : ReshapeTo(SliceOf(all, 0, spare, type.size()), type.shape);
  return permutes ? Emit(Op::kArgsort, type, {own}, PackStep(1, 1)) : own;
}

// The attribute counts the axes that vmaps have added, above a check's own bits.
constexpr int64_t kOneMappedAxis = int64_t{1} << 48;

// What the elements share has size 1 along the new axis, and so is not copied.
Value BatchCall(const Batch& x) {
  Batch::Operands operands;
  for (int i = 0; i < std::ssize(x.operands); ++i) {
    operands.push_back(x.Varies(i) ? x[i] : ReshapeTo(x[i], WithAxis(x[i].shape(), 0, 1)));
  }
  return x.Repeat(operands, x.y.attribute() + kOneMappedAxis);
}

Kernel DescribeCall(Value y, Views x, const View& out) {
  const int axes = static_cast<int>(y.attribute() / kOneMappedAxis);
  const Shape batch = Part(y.shape(), 0, axes);
  kernels::HostKernel kernel{.check = static_cast<int32_t>(y.attribute()),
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

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kInput, .name = "input", .kind = OpKind::kSource},
    {.op = Op::kFill, .name = "fill", .kind = OpKind::kSource, .takes_argument = true},
    {.op = Op::kIdentity,
     .name = "identity",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = PassOn,
     .batch = BatchAlike},
    {.op = Op::kSparse,
     .name = "sparse",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = PassOn,
     .batch = BatchAlike},
    {.op = Op::kStored,
     .name = "stored",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = [](Value, Value cotangent, int i) { return i == 1 ? cotangent : Value(); },
     .batch = BatchAlike},
    {.op = Op::kTransfer,
     .name = "transfer",
     .kind = OpKind::kSource,
     .worth_keeping = true,
     .infer = SameType,
     .pullback =
         [](Value y, Value cotangent, int) {
           const auto target = static_cast<DeviceIndex>(y.attribute());
           return Emit(Op::kTransfer, {cotangent}, PackSource(target, SourceOf(y.attribute())));
         },
     .batch = BatchAlike},
    {.op = Op::kPack, .name = "pack", .kind = OpKind::kSource},
    {.op = Op::kVersion, .name = "version", .kind = OpKind::kSource, .infer = SameType},
    {.op = Op::kMark,
     .name = "mark",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = PassOn,
     .batch = BatchAlike},
    // These are expanded, and never reach a kernel.
    {.op = Op::kGradient, .name = "gradient", .kind = OpKind::kSource, .takes_argument = true},
    {.op = Op::kTangent, .name = "tangent", .kind = OpKind::kSource},
    {.op = Op::kCustom,
     .name = "custom",
     .kind = OpKind::kSource,
     .infer = SameType,
     .batch = BatchAlike},
    {.op = Op::kRule, .name = "rule", .kind = OpKind::kSource},
    {.op = Op::kVmap, .name = "vmap", .kind = OpKind::kSource},
    {.op = Op::kPlaceholder, .name = "placeholder", .kind = OpKind::kSource},
    {.op = Op::kElement,
     .name = "element",
     .kind = OpKind::kSource,
     .pull_part = PullElement,
     .batch = BatchElement},
    {.op = Op::kCheckpoint, .name = "checkpoint", .kind = OpKind::kSource},
    // See graph/loops/.
    {.op = Op::kLoop, .name = "loop", .kind = OpKind::kSource},
    {.op = Op::kStack, .name = "stack", .kind = OpKind::kSource, .worth_keeping = true},
    {.op = Op::kFinal, .name = "final", .kind = OpKind::kSource, .worth_keeping = true},
    {.op = Op::kIterations, .name = "iterations", .kind = OpKind::kSource},
    {.op = Op::kGate,
     .name = "gate",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = PassOn,
     .batch = [](const Batch& x) { return x.Repeat({x[0], x[1]}, 0); }},
    {.op = Op::kResult,
     .name = "result",
     .kind = OpKind::kSource,
     .worth_keeping = true,
     .batch = [](const Batch& x) { return x.Repeat({x[0]}, x.y.attribute()); }},
    {.op = Op::kIota,
     .name = "iota",
     .kind = OpKind::kKernel,
     .kernel = [](Value y, Views, const View& out) -> Kernel {
       return kernels::IotaKernel{y.dtype(), y.type().size(), out.address};
     }},
    {.op = Op::kRandom,
     .name = "random",
     .kind = OpKind::kKernel,
     .takes_argument = true,
     .batch = BatchRandom,
     .kernel = [](Value y, Views x, const View& out) -> Kernel {
       return kernels::RandomKernel{
           DistributionOf(y), y.dtype(),     y.type().size(), y.instruction().argument,
           x[0]->address,     x[1]->address, out.address,     y.attribute() / 4 * 4};
     }},
    {.op = Op::kCheck,
     .name = "check",
     .kind = OpKind::kKernel,
     .infer = SameType,
     .batch = BatchAlike,
     .kernel = [](Value y, Views x, const View& out) -> Kernel {
       return kernels::CheckKernel{static_cast<int32_t>(y.attribute()), y.type().size(),
                                   x[0]->address, x[1]->address, out.address};
     }},
    {.op = Op::kCall,
     .name = "call",
     .kind = OpKind::kKernel,
     .takes_argument = true,
     .batch = BatchCall,
     .kernel = DescribeCall},
});

}  // namespace

std::span<const OpRules> SourceOps() { return kOps; }

}  // namespace lull::graph

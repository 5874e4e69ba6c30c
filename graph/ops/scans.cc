// Running totals along one axis.
#include <array>

#include "graph/ops/tables.h"
#include "graph/shapes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

// Each element reaches the totals after it, so its cotangent is their total, taken the other way.
Value Pull(Value y, Value cotangent, int /*i*/) {
  return Emit(Op::kCumsum, {cotangent}, PackStep(AxisOf(y.attribute()), -StepOf(y.attribute())));
}

kernels::Kernel Describe(Value y, Views x, const kernels::View& out) {
  return kernels::CumsumKernel{.layout = Around(y.type(), AxisOf(y.attribute())),
                               .dtype = y.dtype(),
                               .backwards = StepOf(y.attribute()) < 0,
                               .values = x[0]->address,
                               .out = out.address};
}

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kCumsum,
     .name = "cumsum",
     .kind = OpKind::kKernel,
     .infer = SameType,
     .pullback = Pull,
     .kernel = Describe},
});

}  // namespace

std::span<const OpRules> ScanOps() { return kOps; }

}  // namespace lull::graph

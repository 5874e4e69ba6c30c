// Ops that make values, stand for others, or vouch for them.
#include <array>

#include "graph/ops/tables.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

using kernels::Kernel;
using kernels::View;

Value PassOn(Value /*y*/, Value cotangent, int /*i*/) { return cotangent; }

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kInput, .name = "input", .kind = OpKind::kSource},
    {.op = Op::kFill, .name = "fill", .kind = OpKind::kSource, .takes_argument = true},
    {.op = Op::kIdentity,
     .name = "identity",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = PassOn},
    {.op = Op::kSparse,
     .name = "sparse",
     .kind = OpKind::kSource,
     .infer = SameType,
     .pullback = PassOn},
    {.op = Op::kTransfer,
     .name = "transfer",
     .kind = OpKind::kSource,
     .worth_keeping = true,
     .infer = SameType,
     .pullback =
         [](Value y, Value cotangent, int) {
           const auto target = static_cast<DeviceIndex>(y.attribute());
           return Emit(Op::kTransfer, {cotangent}, PackSource(target, SourceOf(y.attribute())));
         }},
    {.op = Op::kVersion, .name = "version", .kind = OpKind::kSource, .infer = SameType},
    // These three are expanded before any other rule is asked for.
    {.op = Op::kGradient, .name = "gradient", .kind = OpKind::kSource},
    {.op = Op::kCheckpoint, .name = "checkpoint", .kind = OpKind::kSource},
    {.op = Op::kResult, .name = "result", .kind = OpKind::kSource, .worth_keeping = true},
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
     .kernel = [](Value y, Views x, const View& out) -> Kernel {
       return kernels::RandomKernel{static_cast<kernels::Distribution>(y.attribute()),
                                    y.dtype(),
                                    y.type().size(),
                                    y.instruction().argument,
                                    x[0]->address,
                                    x[1]->address,
                                    out.address};
     }},
    {.op = Op::kCheck,
     .name = "check",
     .kind = OpKind::kKernel,
     .infer = SameType,
     .kernel = [](Value y, Views x, const View& out) -> Kernel {
       return kernels::CheckKernel{static_cast<int32_t>(y.attribute()), y.type().size(),
                                   x[0]->address, x[1]->address, out.address};
     }},
});

}  // namespace

std::span<const OpRules> SourceOps() { return kOps; }

}  // namespace lull::graph

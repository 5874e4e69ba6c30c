// The ops that make and take apart complex numbers. LowerComplex leaves none for a later rule.
#include <array>

#include "graph/program/ops/tables.h"

namespace lull::graph {
namespace {

Type InferReinterpret(Types x, Attribute /*attribute*/) {
  const auto& [shape, dtype] = *x[0];
  return kernels::IsComplex(dtype)
             ? AsPairs(*x[0])
             : Type{Part(shape, 0, shape.rank() - 1), kernels::ComplexOf(dtype)};
}

constexpr auto kComplexOps = std::to_array<OpRules>({
    {.op = Op::kComplex,
     .name = "complex",
     .kind = OpKind::kKernel,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = [](Types x,
                 Attribute) { return Type{x[0]->shape, kernels::ComplexOf(x[0]->dtype)}; }},
    {.op = Op::kComplexPart,
     .name = "complex_part",
     .kind = OpKind::kView,
     .attribute = kAttribute<Number>,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = [](Types x, Attribute) { return Type{x[0]->shape, kernels::RealOf(x[0]->dtype)}; }},
    {.op = Op::kReinterpret,
     .name = "reinterpret",
     .kind = OpKind::kView,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = InferReinterpret},
});

}  // namespace

std::span<const OpRules> ComplexOps() { return kComplexOps; }

}  // namespace lull::graph

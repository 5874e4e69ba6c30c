// A matrix times a quantized one or its transpose. It is linear in the first, and the weights have
// no derivative.
#include <array>

#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::QuantizedLayout;

// The first operand may have been rounded, and then no longer tells the number of terms.
QuantizedLayout WeightLayoutOf(Value y) {
  const auto [group, bits, rounds, dtype, is_transposed] = y.Attr<Quantization>();
  const int64_t n = y.shape()[1];
  const int64_t k = y[0].dtype() == u8 ? y[1].shape()[1] * group : y[0].shape()[1];
  return {is_transposed ? n : k, is_transposed ? k : n, group, bits};
}

// The rounding of the first operand passes a cotangent straight through.
Value PullQuantizedMatmul(Value y, Value cotangent, int i) {
  if (i > 0) return {};
  Quantization back = y.Attr<Quantization>();
  back.rounds = false;
  back.is_transposed = !back.is_transposed;
  return Emit(Op::kQuantizedMatmul, y[0].type(), {CastTo(cotangent, y.dtype()), y[1], y[2]}, back);
}

Value ReachesItsRow(Value y, Value flags, int i) {
  return i == 0 ? AnyTo(flags, {y.shape()[0], 1}) : Value();
}

Value BatchQuantizedMatmul(const Batch& x) {
  if (x.Varies(1) || x.Varies(2)) return BatchOneByOne(x);
  return x.RepeatFolded({Fold(x[0], 0), x[1], x[2]}, 0);
}

bool FitsQuantizedMatmul(Value y) {
  const QuantizedLayout layout = WeightLayoutOf(y);
  return y[0].shape()[0] == y.shape()[0] &&
         y[1].type().size() == layout.panels() * layout.panel_bytes() &&
         y[2].type().size() == layout.panels() * layout.groups() * QuantizedLayout::kPanelRows;
}

auto DescribeQuantizedMatmul(Value y, Views x, const kernels::View& out) {
  const QuantizedLayout layout = WeightLayoutOf(y);
  const Quantization quantization = y.Attr<Quantization>();
  return kernels::MatmulKernel{
      .m = y.shape()[0],
      .n = y.shape()[1],
      .k = quantization.is_transposed ? layout.length : layout.rows,
      .a = {x[0]->address, x[0]->dtype, {y[0].shape()[1], 1}},
      .b = *x[1],
      .out = out.address,
      .dtype = y.dtype(),
      .quantized = {{layout, *x[2], quantization.dtype, quantization.is_transposed}}};
}

QuantizedLayout RoundedLayoutOf(const Shape& shape, Quantization quantization) {
  return {shape[0], shape[1], quantization.group, quantization.bits};
}

Type InferRounded(Types x, Attribute attribute) {
  const QuantizedLayout layout = RoundedLayoutOf(x[0]->shape, attribute.As<Quantization>());
  return {{layout.rows, layout.groups() * layout.rounded_group_bytes()}, u8};
}

auto DescribeRounding(Value y, Views x, const kernels::View& out) {
  return kernels::RoundGroupsKernel{RoundedLayoutOf(y[0].shape(), y.Attr<Quantization>()),
                                    x[0]->address, out.address};
}

constexpr auto kQuantizedOps = std::to_array<OpRules>({
    {.op = Op::kQuantizedMatmul,
     .name = "quantized_matmul",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Quantization>,
     .is_pure = Always,
     .is_batchable = Always,
     .worth_keeping = true,
     .zero_without_terms = true,
     .fits = FitsQuantizedMatmul,
     .pullback = PullQuantizedMatmul,
     .reaches = ReachesItsRow,
     .batch = BatchQuantizedMatmul,
     .kernel = kKernel<DescribeQuantizedMatmul>},
    // Only ConvertFactors writes it.
    {.op = Op::kRoundGroups,
     .name = "round_groups",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Quantization>,
     .is_pure = Always,
     .is_batchable = Never,
     .infer = InferRounded,
     .kernel = kKernel<DescribeRounding>},
});

}  // namespace

std::span<const OpRules> QuantizedOps() { return kQuantizedOps; }

}  // namespace lull::graph

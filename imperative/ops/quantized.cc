#include "imperative/ops/quantized.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "imperative/ops/lookup.h"

namespace lull {
namespace internal {
namespace {

using kernels::QuantizedLayout;
constexpr int64_t kPanelRows = QuantizedLayout::kPanelRows;

// The parts with the rows of each panel next to the panels.
Tensor NumbersByRows(const QuantizedParts& parts) {
  return transpose(parts.numbers, {0, 3, 1, 2, 4});
}
Tensor ScalesByRows(const QuantizedParts& parts) { return swapaxes(parts.scales, 1, 2); }

// From [rows, groups, words, 4] and [rows, groups] to [rows, length].
Tensor Decoded(const Tensor& numbers, const Tensor& scales, const QuantizedLayout& layout,
               DType dtype) {
  const int64_t rows = ShapeOf(numbers)[0], groups = layout.groups();
  const Tensor all =
      layout.bits == 8 ? numbers : stack({numbers & 15, floor_divide(numbers, 16)}, 3);
  const Tensor used =
      SliceAxis(Reshape(all, {rows, groups, layout.padded_group()}), 2, 0, layout.group);
  const Tensor values = (Cast(used, f32) - layout.zero()) * expand_dims(Cast(scales, f32), 2);
  return Cast(SliceAxis(Reshape(values, {rows, groups * layout.group}), 1, 0, layout.length),
              dtype);
}

// The nearest number to each weight, less the zero. It is 0 under a scale of 0, or one that is not
// finite.
Tensor Nearest(const Tensor& ratios, int64_t zero) {
  return where(isfinite(ratios), clip(round(ratios), -zero, zero - 1), 0);
}

// A group's extreme weight gets about the lowest number, which has no opposite. Of a few such
// scales, this picks the one with the least squared error. Scales that clip the extreme further
// have less error, but change a model's predictions more.
Tensor ScalesFor(const Tensor& groups, int64_t zero, DType dtype) {
  constexpr std::array kOffsets = {0.0, -0.25, -0.5, -0.75, -1.0, 0.25};
  const double spread = zero > 8 ? 4 : 1;  // Finer steps would round to the same bf16.
  // The lowest number must decode as finite.
  const double limit = std::ldexp(0x1.fep0, dtype == f16 ? 15 : 127) / static_cast<double>(zero);
  const Tensor top = max(groups, 1, true), bottom = min(groups, 1, true);
  const Tensor extreme = where(top > -bottom, top, bottom);
  Tensor best, least;
  for (const double offset : kOffsets) {
    const Tensor exact = extreme / -(static_cast<double>(zero) + spread * offset);
    const Tensor scale =
        Cast(Cast(where(isfinite(exact), clip(exact, -limit, limit), exact), bf16), f32);
    const Tensor ratios = groups * (1 / scale);
    const Tensor error = sum(square(ratios - clip(round(ratios), -zero, zero - 1)), 1, true) *
                         square(scale / extreme);
    best = best.defined() ? where(error < least, scale, best) : scale;
    least = least.defined() ? minimum(error, least) : error;
  }
  return best;
}

// The numbers and scales of some rows.
std::pair<Tensor, Tensor> Packed(const Tensor& matrix, QuantizedLayout layout) {
  layout.rows = ShapeOf(matrix)[0];
  const int64_t panels = layout.panels(), groups = layout.groups();
  const Tensor padded = pad(
      matrix, {{0, panels * kPanelRows - layout.rows}, {0, groups * layout.group - layout.length}});
  // Each group has a lane, so what is computed once for a group fills whole vectors too.
  const Tensor weights = Cast(
      Reshape(transpose(Reshape(padded, {panels, kPanelRows, groups, layout.group}), {0, 3, 2, 1}),
              {panels, layout.group, groups * kPanelRows}),
      f32);
  const Tensor scales = ScalesFor(weights, layout.zero(), DTypeOf(matrix));
  Tensor numbers = pad(Cast(Nearest(weights / scales, layout.zero()) + layout.zero(), u8),
                       {{0, 0}, {0, layout.padded_group() - layout.group}, {0, 0}}, layout.zero());
  if (layout.bits == 4) {
    const auto [low, high] =
        split<2>(Reshape(numbers, {panels * layout.words(), 8 * groups * kPanelRows}), 1);
    numbers = low + high * 16;
  }
  return {
      transpose(Reshape(numbers, {panels, layout.words(), 4, groups, kPanelRows}), {0, 3, 1, 4, 2}),
      Reshape(Cast(scales, bf16), {panels, groups, kPanelRows})};
}

}  // namespace

graph::Quantization QuantizationFor(const Type& type, const QuantizeOptions& options) {
  if (options.bits != 8 && options.bits != 4)
    Fail<ValueError>("bits must be 8 or 4, but is ", options.bits);
  if (options.group < 0) Fail<ValueError>("group cannot be negative, but is ", options.group);
  if (graph::HasUnknownSize(type)) {
    graph::SizeTrace::NotePeek();
    Fail<ShapeError>("the weight's shape is unknown");
  }
  if (!IsFloat(type.dtype) || type.shape.rank() < 2) {
    Fail<ShapeError>("a quantized tensor is a float of two axes or more, but this is ", type.dtype,
                     " ", type.shape);
  }
  const int64_t length = kernels::Product(graph::Part(type.shape, 1, type.shape.rank()));
  const int64_t wanted = options.group > 0 ? options.group : std::numeric_limits<int32_t>::max();
  return {static_cast<int32_t>(std::clamp<int64_t>(length, 1, wanted)),
          static_cast<uint8_t>(options.bits), options.activations, type.dtype};
}

QuantizedLayout LayoutOf(const Shape& shape, graph::Quantization quantization) {
  return {shape[0], kernels::Product(graph::Part(shape, 1, shape.rank())), quantization.group,
          quantization.bits};
}

Shape NumbersShape(const QuantizedLayout& layout) {
  return {layout.panels(), layout.groups(), layout.words(), kPanelRows, 4};
}

Shape ScalesShape(const QuantizedLayout& layout) {
  return {layout.panels(), layout.groups(), kPanelRows};
}

QuantizedParts QuantizedPartsOf(const Tensor& quantized) {
  graph::SizeTrace::NotePeek();  // A Subgraph could not tell that they came from a variable.
  const graph::QuantizedDetail& detail = *QuantizedOf(NodeOf(quantized));
  return {Wrap(detail.numbers), Wrap(detail.scales), detail.quantization};
}

Tensor Assemble(const QuantizedParts& parts, const Shape& shape) {
  const graph::Override stay_lazy(graph::tracing.must_stay_lazy, true);
  const graph::Override on(graph::modes.device, NodeOf(parts.numbers)->device);
  const QuantizedLayout layout = LayoutOf(shape, parts.quantization);
  const int64_t rows = layout.panels() * kPanelRows;
  const Tensor all = Decoded(
      Reshape(NumbersByRows(parts), {rows, layout.groups(), layout.words(), 4}),
      Reshape(ScalesByRows(parts), {rows, layout.groups()}), layout, parts.quantization.dtype);
  const Tensor dense = Reshape(SliceAxis(all, 0, 0, layout.rows), shape);
  return Wrap(graph::RecordQuantized(
      NodeOf(dense),
      {Handle(NodeOf(parts.numbers)), Handle(NodeOf(parts.scales)), parts.quantization}));
}

Tensor WithParts(const Tensor& quantized, const std::function<Tensor(const Tensor&)>& function,
                 std::optional<DType> dtype) {
  auto [numbers, scales, quantization] = QuantizedPartsOf(quantized);
  quantization.dtype = dtype.value_or(quantization.dtype);
  return Assemble({function(numbers), function(scales), quantization}, ShapeOf(quantized));
}

Tensor DecodeRows(const Tensor& quantized, const Tensor& indices) {
  const QuantizedParts parts = QuantizedPartsOf(quantized);
  const Shape& shape = ShapeOf(quantized);
  const Tensor list = Reshape(indices, {graph::CountOf(ShapeOf(indices)).code()});
  // The parts of a variable belong to no Step.
  const graph::Override unchecked(graph::modes.safe, false);
  const Tensor rows = Decoded(TakeChecked(NumbersByRows(parts), list, 0, 2),
                              TakeChecked(ScalesByRows(parts), list, 0, 2),
                              LayoutOf(shape, parts.quantization), DTypeOf(quantized));
  return Reshape(rows, graph::Joined(ShapeOf(indices), graph::Part(shape, 1, shape.rank())));
}

Tensor TimesQuantized(const Tensor& x, const Tensor& matrix, bool is_transposed,
                      const ProductTypes& types, bool may_round) {
  auto [numbers, scales, quantization] = QuantizedPartsOf(matrix);
  quantization.is_transposed = is_transposed;
  quantization.rounds &= may_round && is_transposed && types.sums == f32 &&
                         quantization.group <= kernels::kMaxRoundedGroup;
  const Shape& shape = ShapeOf(x);
  const int last = shape.rank() - 1;
  const int64_t count = graph::CountOf(graph::Part(shape, 0, last)).code();
  const int64_t columns = ShapeOf(matrix)[is_transposed ? 0 : 1];
  const Tensor rows = Reshape(types.Term(x), {count, shape[last]});
  const graph::Override unchecked(graph::modes.safe, false);
  return Reshape(Apply(Op::kQuantizedMatmul, {{count, columns}, types.sums},
                       {NodeOf(rows), NodeOf(numbers), NodeOf(scales)}, quantization),
                 graph::WithSize(shape, last, columns));
}

}  // namespace internal

using namespace internal;

// In slabs of rows, so that the temporaries stay small.
Tensor quantize(Input weight, QuantizeOptions options) {
  constexpr int64_t kSlabElements = 1 << 19, kMaxSlabs = 64;
  const Call call("quantize", weight);
  const NoGrad no_grad;
  const graph::Quantization quantization = QuantizationFor(NodeOf(weight)->type, options);
  const QuantizedLayout layout = LayoutOf(ShapeOf(weight), quantization);
  if (layout.rows == 0 || layout.length == 0) {
    return Assemble(
        {zeros(NumbersShape(layout), u8), zeros(ScalesShape(layout), bf16), quantization},
        ShapeOf(weight));
  }
  const Tensor matrix = Reshape(weight.tensor(), {layout.rows, layout.length});
  const int64_t slab = kernels::RoundUp(
      std::max({kSlabElements / layout.length, layout.rows / kMaxSlabs, int64_t{1}}), kPanelRows);
  const graph::Override stay_lazy(graph::tracing.must_stay_lazy, true);
  Tensors numbers, scales;
  for (int64_t first = 0; first < layout.rows; first += slab) {
    std::tie(numbers.emplace_back(), scales.emplace_back()) =
        Packed(SliceAxis(matrix, 0, first, std::min(slab, layout.rows - first)), layout);
  }
  return Assemble({concat(numbers), concat(scales), quantization}, ShapeOf(weight));
}

std::optional<QuantizeOptions> quantization_of(Input x) {
  const Call call("quantization_of", x);
  const graph::QuantizedDetail* detail = QuantizedOf(NodeOf(x));
  if (detail == nullptr) return std::nullopt;
  return QuantizeOptions{detail->quantization.bits, detail->quantization.group,
                         detail->quantization.rounds};
}

}  // namespace lull

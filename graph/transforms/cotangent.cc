#include "graph/transforms/cotangent.h"

namespace lull::graph {

// Adding 0 turns -0 into +0, and changes nothing else.
Cotangent Tagged(Cotangent cotangent) {
  return cotangent.tagged ? cotangent : Cotangent{cotangent.value + 0, true};
}

Value Untagged(Cotangent cotangent) {
  return cotangent.tagged ? cotangent.value + 0 : cotangent.value;
}

Value SelectedIn(Cotangent cotangent) { return Emit(Op::kIsSelected, {cotangent.value}); }

Cotangent Restrict(Cotangent cotangent, Value flags) {
  const auto [value, tagged] = cotangent;
  return {Where(flags, value, value.Constant(Unselected(tagged))), tagged};
}

Cotangent Times(Cotangent cotangent, Value factor) {
  const auto [value, tagged] = cotangent;
  if (tagged) return {Emit(Op::kMultiplyOrZero, {value, factor}), true};
  return {factor.IsConstant(-1) ? -value : value * factor};
}

Cotangent Plus(Cotangent a, Cotangent b) {
  if (!a || !b) return a ? a : b;
  const DType lane = kernels::LaneOf(b.value.dtype());
  return {CastTo(a.value, lane) + CastTo(b.value, lane), a.tagged && b.tagged};
}

Cotangent CastTo(Cotangent cotangent, DType dtype) {
  const DType from = cotangent.value.dtype();
  const Value value = CastTo(cotangent.value, dtype);
  // A small negative number may round to -0.
  const bool rounds = from != dtype && kernels::SizeOf(dtype) <= kernels::SizeOf(from);
  return cotangent.tagged && rounds ? Restrict(Tagged({value}), SelectedIn(cotangent))
                                    : Cotangent{value, cotangent.tagged};
}

Cotangent SumTo(Cotangent cotangent, const Shape& shape, bool keeps_tags) {
  const Value sum = SumTo(cotangent.value, shape);
  if (sum.type().size() == cotangent.value.type().size()) return {sum, cotangent.tagged};
  if (!cotangent.tagged || !keeps_tags) return {sum};
  return Restrict(Tagged({sum}), AnyTo(SelectedIn(cotangent), shape));
}

}  // namespace lull::graph

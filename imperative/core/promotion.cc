#include "imperative/core/promotion.h"

#include <algorithm>
#include <bit>
#include <variant>

#include "imperative/core/host_data.h"

namespace lull::internal {
namespace {

struct Claim {
  int strength;
  DType dtype;
};

Claim ClaimOf(const Operand& operand) {
  if (const auto& number = operand.number()) {
    if (std::holds_alternative<double>(*number)) return {0, DefaultDType()};
    return {0, std::holds_alternative<bool>(*number) ? boolean : i64};
  }
  if (operand.is_complex_number()) return {0, kernels::ComplexOf(DefaultDType())};
  return {ShapeOf(operand.tensor()).rank() == 0 ? 1 : 2, DTypeOf(operand.tensor())};
}

}  // namespace

DType Promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == u8 && high == i8) return i32;
  if (low == f64 && high == c64) return c128;
  return low == f16 && high == bf16 ? f32 : high;
}

DType ResultType(const Operand& a, const Operand& b) {
  Claim strong = ClaimOf(a);
  Claim weak = ClaimOf(b);
  if (strong.strength == weak.strength) return Promote(strong.dtype, weak.dtype);
  if (strong.strength < weak.strength) std::swap(strong, weak);
  if (weak.strength > 0 && kernels::RealOf(weak.dtype) == f64)
    return Promote(strong.dtype, weak.dtype);
  if (IsComplex(weak.dtype) && IsFloat(strong.dtype)) return kernels::ComplexOf(strong.dtype);
  return KindOf(weak.dtype) > KindOf(strong.dtype) ? weak.dtype : strong.dtype;
}

bool Fits(const Scalar& number, DType dtype) {
  return kernels::VisitStored(dtype, [&]<class T>(T) {
    return dtype == boolean || std::visit([](auto value) { return CanHold<T>(value); }, number);
  });
}

uint64_t ScalarBits(const Scalar& number, DType dtype) {
  if (const double* real = std::get_if<double>(&number); real != nullptr && dtype == f32)
    return std::bit_cast<uint32_t>(static_cast<float>(*real));
  uint64_t bits = 0;
  std::visit([&]<class T>(T value) { StoreElements(&value, 1, dtype, &bits); }, number);
  return bits;
}

Tensor Convert(const Operand& operand, DType dtype) {
  if (const auto& number = operand.number()) {
    return Wrap(graph::RecordScalar(dtype, ScalarBits(*number, dtype)));
  }
  if (operand.is_complex_number())
    return Cast(MoveTo(operand.tensor(), graph::modes.device), dtype);
  return Cast(operand.tensor(), dtype);
}

}  // namespace lull::internal

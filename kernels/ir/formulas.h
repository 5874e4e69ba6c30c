// What formulas that serve both f32 and f64 share.
#pragma once

#include <cmath>
#include <initializer_list>
#include <limits>
#include <ranges>
#include <span>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The one that suits x's lane type.
template <class T>
T For(Vector x, T single, T twice) {
  return x.lane == f32 ? single : twice;
}

inline int MantissaBits(Vector x) { return For(x, 23, 52); }

// Floats from 2^MantissaBits on are integers. So adding this rounds a smaller one, and leaves the
// result in the low bits.
inline double Rounder(Vector x) { return std::ldexp(1.5, MantissaBits(x)); }

// These two pass a NaN through.
inline Vector AtMost(Vector x, double high) { return Apply(Opcode::kMin, x.Constant(high), x); }
inline Vector AtLeast(Vector x, double low) { return Apply(Opcode::kMax, x.Constant(low), x); }

inline Vector SignBit(Vector x) { return x & -0.0; }

inline Vector MultiplyAdd(Vector a, double b, Vector c) { return MultiplyAdd(a, a.Constant(b), c); }
inline Vector MultiplyAdd(Vector a, double b, double c) { return MultiplyAdd(a, b, a.Constant(c)); }

// From the constant term up.
inline Vector Horner(Vector x, std::span<const double> coefficients) {
  Vector sum = x.Constant(coefficients.back());
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1))
    sum = MultiplyAdd(sum, x, x.Constant(coefficient));
  return sum;
}

// Coefficients for f32 and for f64, from the constant term up. Unless a formula says otherwise,
// they are a least-squares fit at Chebyshev points, weighted by their effect on the result.
inline Vector Polynomial(Vector x, std::initializer_list<double> single,
                         std::initializer_list<double> twice) {
  return Horner(x, For(x, single, twice));
}

// These two convert between i64 and f64 below 2^51, for which AVX2 has no instruction.
inline Vector SmallToF64(Vector integer) {
  const Vector rounder = integer.As(f64).Constant(0x1.8p52);
  return (integer + rounder.As(i64)).As(f64) - rounder;
}
inline Vector SmallToI64(Vector whole) {
  const Vector rounder = whole.Constant(0x1.8p52);
  return (whole + rounder).As(i64) - rounder.As(i64);
}

}  // namespace lull::kernels

#pragma once

#include <algorithm>
#include <cmath>

#include "lull/types.h"
#include "tests/testing/op_tables.h"

namespace lull::test {

// Infinity counts as the number after the largest, and a zero of the wrong sign as far off.
inline Real UlpError(double got, Real exact, DType dtype) {
  constexpr Real kFar = HUGE_VALL;
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) && std::isnan(exact) ? 0 : kFar;
  if (exact == 0) return got == 0 && std::signbit(got) == std::signbit(exact) ? 0 : kFar;
  if (std::isinf(exact) && got == exact) return 0;
  const int max_exponent = dtype == f64 ? 1023 : dtype == f16 ? 15 : 127;
  const int fraction_bits = dtype == f64 ? 52 : dtype == f32 ? 23 : dtype == f16 ? 10 : 7;
  const Real limit = std::ldexp(Real{2}, max_exponent);
  exact = std::clamp(exact, -limit, limit);
  const int exponent = std::clamp(std::ilogb(exact), 1 - max_exponent, max_exponent);
  return std::abs(std::clamp<Real>(got, -limit, limit) - exact) /
         std::ldexp(Real{1}, exponent - fraction_bits);
}

}  // namespace lull::test

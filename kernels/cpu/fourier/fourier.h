// The two ways to run a FourierKernel.
#pragma once

#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <utility>

#include "kernels/cpu/bind.h"

namespace lull::kernels::cpu {

// exp(-2 pi i k / n), or its conjugate. The angle is reduced exactly, so the axes have exact zeros.
template <class T>
std::complex<T> RootOfUnity(int64_t k, int64_t n, bool is_backward) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  double cosine = std::cos(angle), sine = std::sin(angle);
  for (int64_t i = 0; i < quarters % 4; ++i) cosine = -std::exchange(sine, cosine);
  return {static_cast<T>(cosine), static_cast<T>(is_backward ? sine : -sine)};
}

// A strip's vectors are aligned.
struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

// For a length that has radices.
Executable BindByRadices(const FourierKernel& kernel);
// For the others.
Executable BindByChirp(const FourierKernel& kernel);

}  // namespace lull::kernels::cpu

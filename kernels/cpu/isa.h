// The instruction set that all CPU kernels use. Include this before any Highway header.
#pragma once

#include <cstdint>

// Highway compiles the three below and no others.
#define HWY_DISABLED_TARGETS \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3)

namespace lull::kernels::cpu {

enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// The best that the processor has, up to LULL_ISA. Throws ValueError if that names none.
Isa ActiveIsa();
// Whether LULL_ISA allows AVX-512's instructions for products of bf16 and bytes.
bool MayUseDotProducts();

// Highway's own dispatch is process-wide, so narrowing it would slow a client's use of Highway.
template <class Function>
Function* ForActiveIsa(Function* baseline, Function* avx2, Function* avx512) {
  if (avx512 != nullptr && ActiveIsa() >= Isa::kAvx512) return avx512;
  return avx2 != nullptr && ActiveIsa() >= Isa::kAvx2 ? avx2 : baseline;
}
#define LULL_DISPATCH(function)                          \
  ForActiveIsa<decltype(HWY_STATIC_DISPATCH(function))>( \
      &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

}  // namespace lull::kernels::cpu

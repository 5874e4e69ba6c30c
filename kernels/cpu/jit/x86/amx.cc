#include "kernels/cpu/jit/x86/amx.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <xbyak/xbyak_util.h>

#include "kernels/cpu/isa.h"

namespace lull::kernels::cpu {
namespace {

// The registers are set up while it lives.
template <DType kA, DType kB>
struct AmxInstructions {
  AmxInstructions() {
    struct alignas(64) Config {
      uint8_t palette = 1;
      std::array<uint8_t, 15> reserved{};
      std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
      std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Config kConfig;
    asm volatile("ldtilecfg %0" : : "m"(kConfig));
  }
  AmxInstructions(const AmxInstructions&) = delete;
  AmxInstructions& operator=(const AmxInstructions&) = delete;
  ~AmxInstructions() { asm volatile("tilerelease"); }

  static void ClearSums() {
    asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  }
  template <int kTo>
  static void Load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTo) : "memory");
  }
  template <int kFrom>
  static void Store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kFrom) : "memory");
  }
  template <int kSums, int kRows, int kColumns>
  static void Multiply() {
#define LULL_AMX(name) \
  asm volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kColumns))
    if constexpr (kA == bf16) LULL_AMX("tdpbf16ps");
    if constexpr (kA == i8 && kB == i8) LULL_AMX("tdpbssd");
    if constexpr (kA == i8 && kB == u8) LULL_AMX("tdpbsud");
    if constexpr (kA == u8) LULL_AMX("tdpbusd");
#undef LULL_AMX
  }
};

template <DType kA, DType kB, class Sum>
[[gnu::target("avx512f")]] void RunOnAmx(MicroTile& tile) {
  MultiplyWithAmx<AmxInstructions<kA, kB>, Sum>(tile);
}

bool MayUseAmx() {
  using Xbyak::util::Cpu;
  // Linux's ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA. A process must ask, as signals' frames
  // grow.
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  static const bool allowed = MayUseDotProducts() &&
                              Cpu().has(Cpu::tAMX_TILE | Cpu::tAMX_BF16 | Cpu::tAMX_INT8) &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return allowed;
}

}  // namespace

MicroKernel AmxKernel(const MicroKernelSpec& spec) {
  if (spec.form != Form::kPanels ||
      (spec.word != Word::kBf16Pair && spec.word != Word::kByteQuad) || !MayUseAmx())
    return nullptr;
  if (spec.word == Word::kBf16Pair) return RunOnAmx<bf16, bf16, float>;
  if (spec.a != i8) return RunOnAmx<u8, i8, uint32_t>;
  return spec.b == i8 ? RunOnAmx<i8, i8, uint32_t> : RunOnAmx<i8, u8, uint32_t>;
}

}  // namespace lull::kernels::cpu

#include "kernels/cpu/products/micro_kernel.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/jit/x86/micro_kernels.h"

namespace lull::kernels::cpu {
namespace {

// A hardened system refuses executable memory.
bool MayGenerateCode() {
  static const bool allowed = MachineCode::Load(std::array<uint8_t, 1>()) != nullptr;
  return allowed;
}

MicroKernels Generate(const MicroKernelSpec& spec) {
  constexpr int64_t kPortableHeight = 4;
  MicroKernels all = MayGenerateCode() ? GenerateX86(spec) : MicroKernels();
  if (all.height == 0) all.height = kPortableHeight;
  for (auto& row : all.kernels)
    std::ranges::replace(row, MicroKernel(), PortableKernel(spec.form, spec.lane));
  return all;
}

}  // namespace

int64_t VectorBytes() {
  return ActiveIsa() == Isa::kAvx512 ? 64 : ActiveIsa() == Isa::kAvx2 ? 32 : 16;
}

int PanelVectors(int64_t vectors) { return X86PanelVectors(vectors); }

int LinesFetched(const MicroKernelSpec& spec) {
  if (spec.form == Form::kPanels) return spec.vectors == 1 ? 2 : 1;
  const int64_t vectors =
      spec.form == Form::kDots ? kDotColumns : spec.vectors * WordsPerStep(spec);
  const int64_t terms = VectorBytes() / SizeOf(spec.lane) * TermsOf(spec.word);
  return static_cast<int>(DivideRoundingUp(vectors * terms * SizeOf(spec.b), 64));
}

Word FastestWord(Form form, DType a, DType b, DType lane) {
  return MayGenerateCode() ? FastestX86Word(form, a, b, lane) : Word::kLane;
}

const MicroKernels& MicroKernelsFor(const MicroKernelSpec& spec) {
  static std::mutex mutex;
  static auto& cache = *new std::map<MicroKernelSpec, MicroKernels>;
  const std::lock_guard lock(mutex);
  auto found = cache.find(spec);
  if (found == cache.end()) found = cache.emplace(spec, Generate(spec)).first;
  return found->second;
}

}  // namespace lull::kernels::cpu

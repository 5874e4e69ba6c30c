#include "kernels/cpu/products/micro_kernel.h"

#include <map>
#include <memory>
#include <mutex>
#include <new>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/jit/x86/amx.h"
#include "kernels/cpu/jit/x86/micro_kernels.h"

namespace lull::kernels::cpu {
namespace {

// A hardened system refuses executable memory.
bool MayGenerateCode() {
  static const bool allowed = MachineCode::Load(std::array<uint8_t, 1>()) != nullptr;
  return allowed;
}

struct Generated {
  MicroKernels kernels;
  std::shared_ptr<const MachineCode> code;
};

Generated Generate(const MicroKernelSpec& spec) {
  if (const MicroKernel kernel = AmxKernel(spec)) {
    Generated generated{{.height = kAmxHeight}};
    for (auto& row : generated.kernels.kernels) row.fill(kernel);
    return generated;
  }
  const MicroKernelCode emitted = MayGenerateCode() ? EmitX86(spec) : MicroKernelCode();
  Generated generated{{.height = emitted.bytes.empty() ? 4 : emitted.height,
                       .has_excess = spec.word == Word::kByteQuad && spec.a == spec.b}};
  if (!emitted.bytes.empty()) {
    generated.code = MachineCode::Load(emitted.bytes);
    if (generated.code == nullptr) throw std::bad_alloc();
  }
  for (auto& row : generated.kernels.kernels) row.fill(PortableKernel(spec.form, spec.lane));
  for (const auto [rows, vectors, offset] : emitted.entries)
    generated.kernels.kernels[rows - 1][vectors] = generated.code->At<MicroKernel>(offset);
  return generated;
}

}  // namespace

int64_t VectorBytes() {
  return ActiveIsa() == Isa::kAvx512 ? 64 : ActiveIsa() == Isa::kAvx2 ? 32 : 16;
}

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
  static auto& cache = *new std::map<MicroKernelSpec, Generated>;
  const std::lock_guard lock(mutex);
  auto found = cache.find(spec);
  if (found == cache.end()) found = cache.emplace(spec, Generate(spec)).first;
  return found->second.kernels;
}

}  // namespace lull::kernels::cpu

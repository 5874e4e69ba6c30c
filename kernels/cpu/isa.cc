#include "kernels/cpu/isa.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "lull/errors.h"

namespace lull::kernels::cpu {
namespace {

Isa Supported() {
  const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3) != 0) return Isa::kAvx512;
  return (targets & HWY_AVX2) != 0 ? Isa::kAvx2 : Isa::kBaseline;
}

std::string_view Setting() {
  const char* setting = std::getenv("LULL_ISA");
  return setting == nullptr ? "" : setting;
}

Isa Allowed() {
  const std::string_view name = Setting();
  if (name.empty() || name == "avx512" || name == "avx512f") return Isa::kAvx512;
  if (name != "avx2" && name != "baseline") {
    throw ValueError(
        absl::StrCat("LULL_ISA must be avx512, avx512f, avx2 or baseline, but is '", name, "'"));
  }
  return name == "avx2" ? Isa::kAvx2 : Isa::kBaseline;
}

}  // namespace

Isa ActiveIsa() {
  static const Isa isa = std::min(Supported(), Allowed());
  return isa;
}

bool MayUseDotProducts() {
  static const bool allowed = ActiveIsa() == Isa::kAvx512 && Setting() != "avx512f";
  return allowed;
}

}  // namespace lull::kernels::cpu

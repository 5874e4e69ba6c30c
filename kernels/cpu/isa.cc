#include "kernels/cpu/isa.h"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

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

Isa Allowed() {
  const char* setting = std::getenv("LULL_ISA");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name.empty() || name == "avx512") return Isa::kAvx512;
  if (name != "avx2" && name != "baseline") {
    throw ValueError(
        absl::StrCat("LULL_ISA must be avx512, avx2 or baseline, but is '", name, "'"));
  }
  // oneDNN refuses if the client has used it already. Only speed depends on that.
  dnnl_set_max_cpu_isa(name == "avx2" ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
  return name == "avx2" ? Isa::kAvx2 : Isa::kBaseline;
}

}  // namespace

Isa ActiveIsa() {
  static const Isa isa = std::min(Supported(), Allowed());
  return isa;
}

}  // namespace lull::kernels::cpu

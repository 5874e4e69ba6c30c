#include "kernels/cuda/codegen/kernel_text.h"

#include <array>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"

namespace lull::kernels::cuda {
namespace {

// The runtime's own come first: the gate, and the table of addresses that change from run to run.
size_t NextWord(const Generated& kernel) { return 2 + kernel.parameters.size(); }

}  // namespace

KernelText& KernelText::Type(std::string_view name, std::string_view type) {
  absl::StrAppend(&definitions_, "using ", name, " = ", type, ";\n");
  return *this;
}

KernelText& KernelText::Constant(std::string_view name, int64_t value) {
  absl::StrAppend(&definitions_, "constexpr int ", name, " = ", value, ";\n");
  return *this;
}

KernelText& KernelText::Pointer(std::string_view type, std::string_view name,
                                const Address& address) {
  absl::StrAppend(&bindings_, type, "* const ", name, " = (", type,
                  "*)AddressAt(parameters.words, ", NextWord(kernel_), ");\n");
  kernel_.parameters.emplace_back(address);
  return *this;
}

KernelText& KernelText::Number(std::string_view name, int64_t value) {
  absl::StrAppend(&bindings_, "const i64 ", name, " = parameters.words[", NextWord(kernel_),
                  "];\n");
  kernel_.parameters.emplace_back(value);
  return *this;
}

KernelText& KernelText::Numbers(std::string_view name, std::span<const int64_t> values) {
  absl::StrAppend(&bindings_, "const Numbers<", values.size(), "> ", name, "{parameters.words + ",
                  NextWord(kernel_), "};\n");
  kernel_.parameters.insert(kernel_.parameters.end(), values.begin(), values.end());
  return *this;
}

KernelText& KernelText::Addresses(std::string_view name, std::span<const Address> addresses) {
  absl::StrAppend(&bindings_, "const Addresses<", addresses.size(), "> ", name,
                  "{parameters.words, ", NextWord(kernel_), "};\n");
  kernel_.parameters.insert(kernel_.parameters.end(), addresses.begin(), addresses.end());
  return *this;
}

KernelText& KernelText::Define(std::string_view code) {
  absl::StrAppend(&definitions_, code);
  return *this;
}

Generated KernelText::Finish(int64_t threads, std::string_view body) {
  kernel_.blocks = DivideRoundingUp(threads, kBlockThreads);
  kernel_.source =
      absl::StrCat(definitions_, "extern \"C\" __global__ void __launch_bounds__(kBlockThreads) ",
                   kernel_.name, "(const __grid_constant__ Parameters<", NextWord(kernel_),
                   "> parameters) {\n", "if (IsStopped(parameters.words)) return;\n",
                   "const i64 thread = (i64)blockIdx.x * kBlockThreads + threadIdx.x;\n", bindings_,
                   body, "\n}\n");
  return std::move(kernel_);
}

const char* StoredName(DType dtype) {
  constexpr std::array kNames = {"u8", "u8", "i8", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return kNames.at(static_cast<size_t>(dtype));
}

const char* WordName(int64_t bytes) {
  constexpr std::array kNames = {"u8", "u16", "u32", "u64", "Pack<u32, 4>"};
  return kNames.at(std::countr_zero(static_cast<uint64_t>(bytes)));
}

}  // namespace lull::kernels::cuda

#include "kernels/cuda/codegen/kernel_text.h"

#include <array>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace lull::kernels::cuda {
namespace {

// The runtime's own come first: the gate, and the table of addresses that change from run to run.
size_t NextWord(const Generated& kernel) { return 2 + kernel.parameters.size(); }

std::string Opening(const char* name, size_t words) {
  return absl::StrCat("extern \"C\" __global__ void __launch_bounds__(kBlockThreads) ", name,
                      "(const __grid_constant__ Parameters<", words, "> parameters) {\n",
                      "if (IsStopped(parameters.words)) return;\n");
}

// The words are the runtime's two, each member's first block, and each member's own.
constexpr std::string_view kFindMemberText = R"(int member = 0;
for (int gap = $0 / 2; gap > 0; gap /= 2) member += parameters.words[2 + member + gap] <= blockIdx.x ? gap : 0;
const int base = $0 + member * $1;
const i64 thread = (blockIdx.x - parameters.words[2 + member]) * kBlockThreads + threadIdx.x;
)";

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
                  "*)AddressAt(parameters.words, base + ", NextWord(kernel_), ");\n");
  kernel_.parameters.emplace_back(address);
  return *this;
}

KernelText& KernelText::Number(std::string_view name, int64_t value) {
  absl::StrAppend(&bindings_, "const i64 ", name, " = parameters.words[base + ", NextWord(kernel_),
                  "];\n");
  kernel_.parameters.emplace_back(value);
  return *this;
}

KernelText& KernelText::Numbers(std::string_view name, std::span<const int64_t> values) {
  absl::StrAppend(&bindings_, "const Numbers<", values.size(), "> ", name,
                  "{parameters.words + base + ", NextWord(kernel_), "};\n");
  kernel_.parameters.insert(kernel_.parameters.end(), values.begin(), values.end());
  return *this;
}

KernelText& KernelText::Addresses(std::string_view name, std::span<const Address> addresses) {
  absl::StrAppend(&bindings_, "const Addresses<", addresses.size(), "> ", name,
                  "{parameters.words, base + ", NextWord(kernel_), "};\n");
  kernel_.parameters.insert(kernel_.parameters.end(), addresses.begin(), addresses.end());
  return *this;
}

KernelText& KernelText::Define(std::string_view code) {
  absl::StrAppend(&definitions_, code);
  return *this;
}

Generated KernelText::Finish(int64_t threads, std::string_view body) {
  kernel_.blocks = DivideRoundingUp(threads, kBlockThreads);
  kernel_.source = absl::StrCat(
      definitions_, Opening(kernel_.name, NextWord(kernel_)), "constexpr int base = 0;\n",
      "const i64 thread = (i64)blockIdx.x * kBlockThreads + threadIdx.x;\n");
  kernel_.signature_at = definitions_.size();
  kernel_.body_at = kernel_.source.size();
  absl::StrAppend(&kernel_.source, bindings_, body, "\n}\n");
  return std::move(kernel_);
}

size_t MostMembers(const Generated& kernel) {
  constexpr size_t kMaxWords = 32764 / 8;
  return std::bit_floor((kMaxWords - 2) / (1 + kernel.parameters.size()));
}

Generated ForMembers(const Generated& kernel, size_t members) {
  const std::string_view source = kernel.source;
  const size_t each = kernel.parameters.size();
  return {kernel.name, absl::StrCat(source.substr(0, kernel.signature_at),
                                    Opening(kernel.name, 2 + members * (1 + each)),
                                    absl::Substitute(kFindMemberText, members, each),
                                    source.substr(kernel.body_at))};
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

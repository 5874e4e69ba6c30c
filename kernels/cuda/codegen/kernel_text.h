// Writes one CUDA C kernel. Sizes are parameters rather than text, so that shapes share code.
//
// The body may use prelude.cc, and `thread`, its number in the grid.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

class KernelText {
 public:
  explicit KernelText(const char* name) : kernel_{.name = name} {}

  // Each of these declares a name for the body. Type and Constant are part of the text.
  KernelText& Type(std::string_view name, std::string_view type);
  KernelText& Constant(std::string_view name, int64_t value);
  KernelText& Pointer(std::string_view type, std::string_view name, const Address& address);
  KernelText& Number(std::string_view name, int64_t value);
  // Arrays, whose length is part of the text.
  KernelText& Addresses(std::string_view name, std::span<const Address> addresses);
  KernelText& Numbers(std::string_view name, std::span<const int64_t> values);
  // Functions, ahead of the kernel.
  KernelText& Define(std::string_view code);

  // Blocks have kBlockThreads threads, so the last may have some to spare.
  Generated Finish(int64_t threads, std::string_view body);

 private:
  Generated kernel_;
  std::string definitions_, bindings_;
};

// The text that runs several launches of a kernel in one grid. Their number is a power of two. Its
// parameters are the first block of each, and then those of each.
Generated ForMembers(const Generated& kernel, size_t members);
size_t MostMembers(const Generated& kernel);

// The prelude's name for the type in which an element is stored.
const char* StoredName(DType dtype);
// The type for plain bits of that many bytes: 1, 2, 4, 8 or 16.
const char* WordName(int64_t bytes);

extern const std::string_view kPrelude;
// Defines Philox(key, counter_low, counter_high) and UniformFloat(seed, draw, element).
extern const std::string_view kPhiloxText;

}  // namespace lull::kernels::cuda

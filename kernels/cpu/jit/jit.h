// Machine code for vector IR, cached by its exact instructions. Sizes and row strides are
// arguments, so loops of any shape share it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops/block.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Pages that were filled while writable, and are now executable and read-only.
class MachineCode {
 public:
  // Null if the system refuses executable memory.
  static std::shared_ptr<const MachineCode> Load(std::span<const uint8_t> bytes);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode();

  void operator()(const Block& block) const {
    reinterpret_cast<void (*)(const Block*)>(pages_)(&block);
  }
  template <class Function>
  Function At(size_t offset) const {
    return reinterpret_cast<Function>(static_cast<std::byte*>(pages_) + offset);
  }

 private:
  MachineCode(void* pages, size_t size) : pages_(pages), size_(size) {}

  void* pages_;
  size_t size_;
};

// Null if the loop needs the interpreter: for an instruction that the processor lacks.
std::shared_ptr<const MachineCode> Compile(const LoopNest& loop);

// How an operand is laid out along a row.
enum class RowAccess : uint8_t {
  kContiguous,
  kPerRow,    // One element.
  kSingle,    // Contiguous, in a loop whose rows have one element.
  kStreamed,  // Contiguous and aligned, and written past the caches.
};

// AVX2 cannot convert i64 to or from a float, or mask lanes of one byte.
bool CanEmitX86(const VectorInstruction& instruction, Isa isa);
// Position-independent code for void(const Block*).
std::vector<uint8_t> EmitX86(const VectorCode& code, const std::vector<RowAccess>& access, Isa isa);

}  // namespace lull::kernels::cpu

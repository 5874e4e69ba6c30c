// A loop's code, ready to run on blocks: as machine code if it can be, and else interpreted.
//
// Code takes only operands that are contiguous along a row, or have one element for it. Any other
// is staged: it goes through a buffer in the L1 cache, by shuffles where its strides allow.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/loops/block.h"
#include "kernels/cpu/loops/copy_block.h"
#include "kernels/cpu/loops/interpreter.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Where a block points for the index 0 of an operand in kIndexSlot. Nothing reads from there.
inline constexpr uintptr_t kIndexOrigin = uintptr_t{1} << 62;

// Where an operand starts.
inline std::byte* StartOf(const Address& address, const Frame& frame) {
  return address.slot == kIndexSlot
             ? reinterpret_cast<std::byte*>(kIndexOrigin + address.OffsetWith(frame.arguments))
             : address.In(frame);
}

inline int64_t IndexAt(const std::byte* pointer, int64_t element_bytes) {
  const auto bytes = static_cast<int64_t>(reinterpret_cast<uintptr_t>(pointer) - kIndexOrigin);
  return element_bytes == 4 ? bytes >> 2 : bytes >> 3;
}

class BlockCode {
 public:
  BlockCode(const LoopNest& loop, bool jit);

  bool interpreted() const { return machine_code_ == nullptr; }
  // For the operand of an Access, the block has the pointer and strides of one piece.
  void operator()(const Block& block) const { operands_.empty() ? Run(block) : RunStaged(block); }

 private:
  struct Operand {
    int32_t number;  // In the loop.
    int64_t bytes;   // Of an element.
    bool is_read, is_written, is_index;
    BlockCopier copy;
  };

  void Run(const Block& block) const {
    interpreted() ? (*interpreter_)(block) : (*machine_code_)(block);
  }
  void RunStaged(const Block& block) const;

  // Those that the code uses, and the strides that it takes. Empty if it takes all as they are.
  std::vector<Operand> operands_;
  std::vector<int64_t> column_strides_;
  bool only_copies_ = false;  // Such a block needs no stage, unless both its sides are strided.
  std::shared_ptr<const MachineCode> machine_code_;
  std::shared_ptr<const Interpreter> interpreter_;
};

}  // namespace lull::kernels::cpu

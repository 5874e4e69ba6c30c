// A loop's code, ready to run on blocks: as machine code if it can be, and else interpreted.
#pragma once

#include <memory>

#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/loops/block.h"
#include "kernels/cpu/loops/interpreter.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

class BlockCode {
 public:
  BlockCode(const LoopNest& loop, bool jit) : machine_code_(jit ? Compile(loop) : nullptr) {
    if (interpreted()) interpreter_ = std::make_shared<Interpreter>(loop.code);
  }

  bool interpreted() const { return machine_code_ == nullptr; }
  void operator()(const Block& block) const {
    interpreted() ? (*interpreter_)(block) : (*machine_code_)(block);
  }

 private:
  std::shared_ptr<const MachineCode> machine_code_;
  std::shared_ptr<const Interpreter> interpreter_;
};

}  // namespace lull::kernels::cpu

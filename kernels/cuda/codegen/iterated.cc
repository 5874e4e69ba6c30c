// A loop's body as one kernel. A thread takes one element through all the iterations, with its
// states in registers.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/cuda/codegen/expression.h"
#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {

void Lower(const IteratedKernel& kernel, Lowering& out) {
  const LoopNest& loop = kernel.loop;
  std::vector<bool> loaded(loop.operands.size());
  std::vector<bool> stored(loop.operands.size());
  for (const VectorInstruction& instruction : loop.code) {
    if (instruction.opcode == Opcode::kLoad) loaded[instruction.immediate] = true;
    if (instruction.opcode == Opcode::kStore) stored[instruction.immediate] = true;
  }
  KernelText text("iterate");
  text.Define(Definitions(loop.code))
      .Number("size", loop.dims[0])
      .Pointer("const i64", "count", ArgumentAt(kernel.count_argument));
  std::string before = "if (thread >= size) return;\nconstexpr int v = 0;\n";
  std::string loads;
  std::string stores;
  std::string after;
  for (size_t i = 0; i < loop.operands.size(); ++i) {
    const View& operand = loop.operands[i];
    const bool moves = kernel.steps[i] != 0;
    const bool is_index = operand.address.slot == kIndexSlot;  // The iteration's own.
    text.Pointer(StoredName(operand.dtype), absl::Substitute("p$0", i),
                 is_index ? ArgumentAt(operand.address.terms[0].argument) : operand.address);
    if (moves) text.Number(absl::Substitute("step$0", i), kernel.steps[i]);
    const std::string element =
        is_index ? absl::Substitute("*p$0 + i * step$0", i)
                 : absl::StrCat("p", i, "[", operand.strides[0] != 0 ? "thread" : "0",
                                moves ? absl::StrCat(" + i * step", i) : "", "]");
    absl::SubstituteAndAppend(&before, "Pack<$0, 1> x$1;\n", StoredName(operand.dtype), i);
    if (loaded[i])
      absl::SubstituteAndAppend(moves ? &loads : &before, "x$0.at[0] = $1;\n", i, element);
    if (stored[i])
      absl::SubstituteAndAppend(moves ? &stores : &after, "$1 = x$0.at[0];\n", i, element);
  }
  out.launches.emplace_back(text.Finish(
      loop.dims[0], absl::Substitute("$0for (i64 i = 0, end = *count; i < end; ++i) {\n$1$2$3}\n$4",
                                     before, loads, Statements(loop.code), stores, after)));
}

}  // namespace lull::kernels::cuda

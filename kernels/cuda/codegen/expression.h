// The vector IR as CUDA C, for one element.
#pragma once

#include <string>
#include <vector>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels::cuda {

// Statements that read operand N from xN.at[v], and write it to xN.at[v] or fold it into
// xN.at[v % kTotals].
std::string Statements(const VectorCode& code);
// The functions that those call, beyond the prelude's.
std::string Definitions(const VectorCode& code);

// The prelude's name for a reduction's functor.
const char* FoldName(Opcode reduction);
std::string Literal(DType lane, uint64_t bits);

}  // namespace lull::kernels::cuda

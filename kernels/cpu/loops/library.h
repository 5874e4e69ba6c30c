// The functions that vector code leaves to the math library.
#pragma once

#include <cstdint>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels::cpu {

// out[i] = f(a[i], b[i]), where out may be either of them.
using LibraryFunction = void (*)(const void* a, const void* b, void* out, int64_t count);
LibraryFunction FindFunction(Function function, DType lane);

}  // namespace lull::kernels::cpu

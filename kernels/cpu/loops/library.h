// The functions that vector code leaves to the math library.
#pragma once

#include <cstdint>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels::cpu {

// c[i] = f(a[i], b[i]), where c[i] is Unknown().
using LibraryFunction = void (*)(const void* a, const void* b, void* c, int64_t count);
LibraryFunction FindFunction(Function function, DType lane);

}  // namespace lull::kernels::cpu

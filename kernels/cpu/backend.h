// The CPU back end. Thread-safe.
#pragma once

#include <cstdint>

#include "kernels/kernel.h"

namespace lull::kernels::cpu {

// Prepares a kernel for this processor and the current number of threads. With `jit`, fused loops
// get machine code where the processor and their types allow it.
Executable Bind(const Kernel& kernel, bool jit);

// The number of loops for which machine code has been generated.
int64_t CompiledCount();
// Forgets generated code. Executables keep what they use.
void ClearCodeCache();

}  // namespace lull::kernels::cpu

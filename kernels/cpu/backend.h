// The CPU back end. Thread-safe.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/kernel.h"

namespace lull::kernels::cpu {

// Prepares a kernel for this processor and the current number of threads. With `jit`, fused loops
// get machine code where the processor and their types allow it.
Executable Bind(const Kernel& kernel, bool jit);

// How the product wants its weights, if not as they are. A matmul can also pack them as it goes,
// with the same bits. A convolution must have them packed.
std::optional<PackKernel> PackingFor(const MatmulKernel& kernel);
std::optional<PackKernel> PackingFor(const ConvolutionKernel& kernel);

// The number of loops for which machine code has been generated.
int64_t CompiledCount();
// Forgets generated code. Executables keep what they use.
void ClearCodeCache();

}  // namespace lull::kernels::cpu

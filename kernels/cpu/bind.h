// From a kernel's description to code that runs it. Thread-safe.
#pragma once

#include <cstdint>

#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Prepares a kernel for this processor and the current number of threads. With `jit`, fused loops
// get machine code where the processor and their types allow it.
Executable Bind(const Kernel& kernel, bool jit);

// Bind calls the overload of BindKernel for the description. Only those that take `jit` need a
// declaration.
Executable BindKernel(const FusedKernel& kernel, bool jit);
Executable BindKernel(const IteratedKernel& kernel, bool jit);
Executable BindKernel(const MatmulKernel& kernel, bool jit);
Executable BindKernel(const ConvolutionKernel& kernel, bool jit);
Executable BindKernel(const ContractionKernel& kernel, bool jit);
Executable BindKernel(const AttentionKernel& kernel, bool jit);
Executable BindKernel(const RandomKernel& kernel, bool jit);
Executable BindKernel(const DrawnLoopKernel& kernel, bool jit);

// The number of loops for which machine code has been generated.
int64_t CompiledCount();
// Forgets generated code. Executables keep what they use.
void ClearCodeCache();

template <class T>
T* Elements(const Address& address, const Frame& frame) {
  return reinterpret_cast<T*>(address.In(frame));
}

// Up to whole cache lines, so that threads share none.
constexpr int64_t WholeLines(int64_t bytes) { return RoundUp(bytes, 64); }

}  // namespace lull::kernels::cpu

// One overload for each kind of kernel.
#pragma once

#include "kernels/kernel.h"

namespace lull::kernels::cpu {

Executable BindKernel(const FusedKernel& kernel, bool jit);
Executable BindKernel(const IteratedKernel& kernel, bool jit);
Executable BindKernel(const AttentionKernel& kernel, bool jit);
Executable BindKernel(const MatmulKernel& kernel);
Executable BindKernel(const SparseKernel& kernel);
Executable BindKernel(const ConvolutionKernel& kernel);
Executable BindKernel(const PackKernel& kernel);
Executable BindKernel(const PoolKernel& kernel);
Executable BindKernel(const ConcatKernel& kernel);
Executable BindKernel(const EmbedKernel& kernel);
Executable BindKernel(const RollKernel& kernel);
Executable BindKernel(const TakeKernel& kernel);
Executable BindKernel(const GatherKernel& kernel);
Executable BindKernel(const ScatterKernel& kernel);
Executable BindKernel(const ScanKernel& kernel);
Executable BindKernel(const ArgsortKernel& kernel);
Executable BindKernel(const IotaKernel& kernel);
Executable BindKernel(const RandomKernel& kernel);
Executable BindKernel(const CheckKernel& kernel);
Executable BindKernel(const HostKernel& kernel);
Executable BindKernel(const CollectiveKernel& kernel);

template <class T>
T* Elements(const Address& address, const Frame& frame) {
  return reinterpret_cast<T*>(address.In(frame));
}

// Up to whole cache lines, so that threads share none.
constexpr int64_t WholeLines(int64_t bytes) { return RoundUp(bytes, 64); }

}  // namespace lull::kernels::cpu

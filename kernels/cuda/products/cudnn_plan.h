// Opens cuDNN, and chooses its engine for a graph. Each call throws a DeviceError if it is missing.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "kernels/cuda/device/gpu.h"
#include "kernels/cuda/products/cudnn_graph.h"

namespace lull::kernels::cuda {

struct CudnnPlan {
  int64_t workspace_bytes;
  // Needs a Gpu::Lock. It takes the address of each tensor that is not virtual.
  std::function<void(int stream, std::span<const int64_t> ids,
                     std::span<const void* const> pointers, void* workspace)>
      enqueue;
};

// Null if no engine is deterministic and keeps full precision. The GPU's context must be current,
// and its mutex not held.
std::shared_ptr<const CudnnPlan> PlanCudnn(Gpu& gpu, const CudnnProblem& problem);

// 92000 for 9.20.0.
int64_t CudnnVersion();

}  // namespace lull::kernels::cuda

// The driver's functions that lull calls.
#pragma once

#include <cuda.h>

#include <cstddef>

#include "kernels/cuda/device/library.h"

namespace lull::kernels::cuda {

struct DriverApi {
  Library library;
  LULL_CUDA_FUNCTION(cuInit);
  LULL_CUDA_FUNCTION(cuGetErrorName);
  LULL_CUDA_FUNCTION(cuGetErrorString);
  LULL_CUDA_FUNCTION(cuDeviceGetCount);
  LULL_CUDA_FUNCTION(cuDeviceGet);
  LULL_CUDA_FUNCTION(cuDeviceGetAttribute);
  LULL_CUDA_FUNCTION(cuDevicePrimaryCtxRetain);
  LULL_CUDA_FUNCTION(cuDeviceCanAccessPeer);
  LULL_CUDA_FUNCTION(cuCtxEnablePeerAccess);
  LULL_CUDA_FUNCTION(cuCtxPushCurrent);
  LULL_CUDA_FUNCTION(cuCtxPopCurrent);
  LULL_CUDA_FUNCTION(cuMemAlloc);
  LULL_CUDA_FUNCTION(cuMemFree);
  LULL_CUDA_FUNCTION(cuMemHostAlloc);
  LULL_CUDA_FUNCTION(cuMemFreeHost);
  LULL_CUDA_FUNCTION(cuMemcpyHtoDAsync);
  LULL_CUDA_FUNCTION(cuMemcpyDtoHAsync);
  LULL_CUDA_FUNCTION(cuMemcpyDtoDAsync);
  LULL_CUDA_FUNCTION(cuMemcpyPeerAsync);
  LULL_CUDA_FUNCTION(cuMemsetD8Async);
  LULL_CUDA_FUNCTION(cuStreamCreate);
  LULL_CUDA_FUNCTION(cuStreamWaitEvent);
  LULL_CUDA_FUNCTION(cuStreamBeginCapture);
  LULL_CUDA_FUNCTION(cuStreamEndCapture);
  LULL_CUDA_FUNCTION(cuEventCreate);
  LULL_CUDA_FUNCTION(cuEventRecord);
  LULL_CUDA_FUNCTION(cuEventQuery);
  LULL_CUDA_FUNCTION(cuEventSynchronize);
  LULL_CUDA_FUNCTION(cuEventElapsedTime);
  LULL_CUDA_FUNCTION(cuEventDestroy);
  LULL_CUDA_FUNCTION(cuModuleLoadData);
  LULL_CUDA_FUNCTION(cuModuleGetFunction);
  LULL_CUDA_FUNCTION(cuModuleUnload);
  LULL_CUDA_FUNCTION(cuLaunchKernel);
  LULL_CUDA_FUNCTION(cuGraphInstantiateWithFlags);
  LULL_CUDA_FUNCTION(cuGraphLaunch);
  LULL_CUDA_FUNCTION(cuGraphExecDestroy);
  LULL_CUDA_FUNCTION(cuGraphDestroy);
};

// Loads and starts it at the first call. Throws a DeviceError that says what is missing.
const DriverApi& Driver();

// Throws MemoryError or DeviceError unless it is a success.
void Check(CUresult result, const char* call);
#define LULL_CUDA(name, ...) Check(Driver().name(__VA_ARGS__), #name)

inline CUdeviceptr OnDevice(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace lull::kernels::cuda

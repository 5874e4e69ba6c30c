// From a kernel's text to a function on a GPU, through NVRTC and two caches.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/device/gpu.h"

namespace lull::kernels::cuda {

// Its module is unloaded with the last reference, so keep it in a Mark while it may be running.
using Compiled = std::shared_ptr<CUfunc_st>;

// The newest architecture that NVRTC knows and whose code runs on a GPU of this one. Throws a
// DeviceError that says what is missing.
int TargetFor(int architecture);
// Kernels that are in neither cache are compiled side by side.
std::vector<Compiled> Compile(Gpu& gpu, std::span<const Generated* const> kernels);
void ForgetFunctions();

}  // namespace lull::kernels::cuda

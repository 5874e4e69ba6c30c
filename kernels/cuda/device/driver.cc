#include "kernels/cuda/device/driver.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

std::string Describe(const DriverApi& driver, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  driver.cuGetErrorName(result, &name);
  driver.cuGetErrorString(result, &text);
  return absl::StrCat(text != nullptr ? text : "error", " (",
                      name != nullptr ? name : absl::StrCat(result), ")");
}

// The version comes first, since it says more than a missing function would.
struct Versioned {
  Library library{"NVIDIA's driver", "libcuda.so.1"};
  LULL_CUDA_FUNCTION(cuDriverGetVersion);
};

DriverApi Start() {
  Versioned found;
  int version = 0;
  if (found.cuDriverGetVersion(&version) == CUDA_ERROR_STUB_LIBRARY) {
    throw DeviceError(absl::StrCat("NVIDIA's driver is missing: ", found.library.path(),
                                   " is only the toolkit's stub"));
  }
  // Machine code from one toolkit runs on any driver of the same major version.
  if (constexpr int kNeeded = CUDA_VERSION / 1000; version / 1000 < kNeeded) {
    throw DeviceError(absl::StrCat("NVIDIA's driver is too old: it supports CUDA ", version / 1000,
                                   ".", version % 1000 / 10, ", and lull needs ", kNeeded, ".0"));
  }
  DriverApi driver{std::move(found.library)};
  if (const CUresult result = driver.cuInit(0); result != CUDA_SUCCESS) {
    throw DeviceError("NVIDIA's driver did not start: " + Describe(driver, result));
  }
  return driver;
}

}  // namespace

const DriverApi& Driver() {
  // Leaked, since static destructors run after CUDA has shut down.
  static const DriverApi& driver = *new DriverApi(Start());
  return driver;
}

void Check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const std::string problem = absl::StrCat(call, " failed: ", Describe(Driver(), result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw MemoryError(problem);
  throw DeviceError(problem);
}

}  // namespace lull::kernels::cuda

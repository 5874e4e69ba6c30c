#include "tests/cuda/simulator/modules.h"

#include <cuda.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string_view>

#include "tests/cuda/simulator/block.h"
#include "tests/cuda/simulator/cache.h"
#include "tests/cuda/simulator/host_compiler.h"
#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/state.h"
#include "tests/cuda/simulator/streams.h"

struct CUfunc_st : lull::simulator::Handle {
  lull::simulator::HostKernel* kernel;
};
struct CUmod_st : CUfunc_st {};

namespace lull::simulator {
namespace {

constexpr size_t kMaxParameterBytes = 32764;

auto& kernels = *new std::map<std::string, HostKernel>;  // By image.

// In a process of its own, since NVRTC's statics may be gone by now.
void CheckWithRealNvrtc() {
  const std::filesystem::path list = DraftPath();
  {
    std::ofstream file(list);
    for (const std::string& image : AllImages()) file << image << '\0';
  }
  const bool passed = RunProgram({BesideThis("check_kernels"), list});
  std::filesystem::remove(list);
  Require(passed, "the real NVRTC refuses a kernel");
}

void CheckAtExit() {
  static const pid_t process = getpid();
  std::atexit([] {
    if (getpid() == process) CheckWithRealNvrtc();
  });
}

std::vector<char> CopyParameters(const Call& call, void** extra) {
  const char* start = nullptr;
  const size_t* bytes = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) start = static_cast<char*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = static_cast<size_t*>(extra[1]);
  }
  call.Require(start != nullptr && bytes != nullptr, "`extra` lacks the parameters or their size");
  call.Require(*bytes <= kMaxParameterBytes, "the parameters take ", *bytes, " bytes");
  return {start, start + *bytes};
}

}  // namespace

std::vector<std::string> AllImages() {
  const std::lock_guard lock(GetState().mutex);
  std::vector<std::string> images;
  images.reserve(kernels.size());
  for (const auto& [image, kernel] : kernels) images.push_back(image);
  return images;
}

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* data) {
  const Call call(__func__);
  call.RequireNoCapture();
  const auto* text = static_cast<const char*>(data);
  // The real NVRTC made it.
  if (std::string_view(text).starts_with("\177ELF")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const std::optional<Image> image = ParseImage(text);
  call.Require(image.has_value(), "the image is damaged");
  const int64_t architecture = GetState().settings.architecture;
  call.Require(image->architecture / 10 == architecture / 10 && image->architecture <= architecture,
               "the image is for sm_", image->architecture);
  if (call.status() != CUDA_SUCCESS) return call.status();
  if (kernels.empty()) CheckAtExit();
  HostKernel& kernel =
      kernels.try_emplace(text, KernelName(image->source), image->source).first->second;
  *module = new CUmod_st{{{call.context()}, &kernel}};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Call call(__func__);
  call.RequireOwn(module, "module");
  call.Require(module->kernel->name == name, "the module has no extern \"C\" kernel ", name);
  *function = module;
  return call.status();
}

// Nothing promises that it waits, so work that is left finds its kernel gone.
CUresult cuModuleUnload(CUmodule module) {
  const Call call(__func__);
  call.RequireOwn(module, "module");
  call.RequireNoCapture();
  module->destroyed = true;
  return call.status();
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  const Call call(__func__);
  call.RequireOwn(function, "function");
  HostKernel& kernel = *function->kernel;
  call.Require(blocks >= 1 && blocks <= INT32_MAX, kernel.name, " has a grid of ", blocks);
  call.Require(threads == kBlockThreads, kernel.name, " has blocks of ", threads);
  call.Require(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0 &&
                   parameters == nullptr,
               "only one dimension, static shared memory and `extra` are simulated");
  Expect(kernel, blocks);
  return Enqueue(call, stream, &Counters::kernel_launches, kernel.name.c_str(),
                 [function, blocks, &kernel, copy = CopyParameters(call, extra)] {
                   Require(!function->destroyed, kernel.name, " runs after its module is unloaded");
                   RunGrid(CodeOf(kernel), blocks, copy, GetState().seed + kernel.runs++);
                 });
}

}  // extern "C"
}  // namespace lull::simulator

#include "kernels/cuda/codegen/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <filesystem>
#include <mutex>
#include <ranges>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/cuda/codegen/disk_cache.h"
#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/device/counters.h"
#include "kernels/memory/hash_map.h"
#include "lull/errors.h"
#include "scheduler/threads.h"

namespace lull::kernels::cuda {
namespace {

// Past this many, those that no plan uses are dropped.
constexpr size_t kMaxFunctions = 4096;

struct NvrtcApi {
  Library library{"NVRTC", absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000)};
  LULL_CUDA_FUNCTION(nvrtcVersion);
  LULL_CUDA_FUNCTION(nvrtcGetNumSupportedArchs);
  LULL_CUDA_FUNCTION(nvrtcGetSupportedArchs);
  LULL_CUDA_FUNCTION(nvrtcGetErrorString);
  LULL_CUDA_FUNCTION(nvrtcCreateProgram);
  LULL_CUDA_FUNCTION(nvrtcDestroyProgram);
  LULL_CUDA_FUNCTION(nvrtcCompileProgram);
  LULL_CUDA_FUNCTION(nvrtcGetProgramLogSize);
  LULL_CUDA_FUNCTION(nvrtcGetProgramLog);
  LULL_CUDA_FUNCTION(nvrtcGetCUBINSize);
  LULL_CUDA_FUNCTION(nvrtcGetCUBIN);
  std::string version;
  std::vector<int> architectures;  // In rising order.

  void Check(nvrtcResult result, const std::string& log = "") const {
    if (result == NVRTC_SUCCESS) return;
    if (result == NVRTC_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
    throw DeviceError(absl::StrCat("NVRTC ", version, " failed: ", nvrtcGetErrorString(result),
                                   log.empty() ? "" : "\n", log));
  }
};

NvrtcApi Load() {
  NvrtcApi nvrtc;
  int major = 0;
  int minor = 0;
  nvrtc.Check(nvrtc.nvrtcVersion(&major, &minor));
  nvrtc.version = absl::StrCat(major, ".", minor);
  int count = 0;
  nvrtc.Check(nvrtc.nvrtcGetNumSupportedArchs(&count));
  nvrtc.architectures.resize(count);
  nvrtc.Check(nvrtc.nvrtcGetSupportedArchs(nvrtc.architectures.data()));
  // NVRTC opens this by name alone, which fails if their folder is not on the loader's path.
  const auto builtins = std::filesystem::path(nvrtc.library.path())
                            .replace_filename("libnvrtc-builtins.so." + nvrtc.version);
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  return nvrtc;
}

const NvrtcApi& Nvrtc() {
  static const NvrtcApi& nvrtc = *new NvrtcApi(Load());
  return nvrtc;
}

std::string RunNvrtc(const std::string& source, std::span<const char* const> options) {
  const NvrtcApi& nvrtc = Nvrtc();
  nvrtcProgram program = nullptr;
  nvrtc.Check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "lull.cu", 0, nullptr, nullptr));
  const absl::Cleanup destroy = [&] { nvrtc.nvrtcDestroyProgram(&program); };
  const nvrtcResult result =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    nvrtc.Check(nvrtc.nvrtcGetProgramLogSize(program, &size));
    std::vector<char> log(size + 1);
    nvrtc.Check(nvrtc.nvrtcGetProgramLog(program, log.data()));
    nvrtc.Check(result, log.data());
  }
  nvrtc.Check(nvrtc.nvrtcGetCUBINSize(program, &size));
  std::string image(size, '\0');
  nvrtc.Check(nvrtc.nvrtcGetCUBIN(program, image.data()));
  ++counters.compiled;
  return image;
}

// Machine code, so that the driver compiles nothing, and may be older than NVRTC.
std::string ImageFor(const Generated& kernel, int architecture) {
  const std::string target = absl::StrCat("--gpu-architecture=sm_", TargetFor(architecture));
  // A contracted multiply-add would change a result's bits.
  const std::array options = {target.c_str(), "--std=c++17", "--fmad=false", "--device-int128"};
  const std::string source = absl::StrCat(kPrelude, kernel.source);
  const std::string key = absl::StrCat(Nvrtc().library.path(), " ", Nvrtc().version, " ",
                                       absl::StrJoin(options, " "), " ", source.size(), source);
  if (std::optional<std::string> image = FindOnDisk(key)) return *std::move(image);
  std::string image = RunNvrtc(source, options);
  SaveOnDisk(key, image);
  return image;
}

Compiled LoadFunction(const Gpu& gpu, const std::string& image, const char* name) {
  CUmodule loaded = nullptr;
  LULL_CUDA(cuModuleLoadData, &loaded, image.data());
  const std::shared_ptr<CUmod_st> module(loaded, [&gpu](CUmodule unused) {
    CUcontext context = gpu.context();
    if (Driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
    Driver().cuModuleUnload(unused);
    Driver().cuCtxPopCurrent(&context);
  });
  CUfunction function = nullptr;
  LULL_CUDA(cuModuleGetFunction, &function, loaded, name);
  return {module, function};
}

struct Loaded {
  std::mutex mutex;
  HashMap<std::pair<int, std::string>, Compiled> functions;  // By GPU and text.
};

Loaded& Cache() {
  static Loaded& loaded = *new Loaded;
  return loaded;
}

}  // namespace

// Machine code runs on later minor versions of its architecture.
int TargetFor(int architecture) {
  for (const int known : Nvrtc().architectures | std::views::reverse) {
    if (known <= architecture && known / 10 == architecture / 10) return known;
  }
  throw DeviceError(absl::StrCat("NVRTC is too old: version ", Nvrtc().version,
                                 " has no code for compute capability ", architecture / 10, ".",
                                 architecture % 10, "; put a newer one in LULL_CUDA_PATH"));
}

std::vector<Compiled> Compile(Gpu& gpu, std::span<const Generated* const> kernels) {
  Loaded& cache = Cache();
  HashMap<std::string_view, Compiled> found;
  std::vector<const Generated*> missing;
  std::unique_lock lock(cache.mutex);
  for (const Generated* kernel : kernels) {
    const auto [entry, is_new] = found.try_emplace(kernel->source);
    if (!is_new) continue;
    const auto cached = cache.functions.find(std::pair(gpu.index(), kernel->source));
    if (cached == cache.functions.end()) {
      missing.push_back(kernel);
    } else {
      entry->second = cached->second;
    }
  }
  lock.unlock();

  std::vector<std::string> images(missing.size());
  scheduler::ParallelFor(std::ssize(missing), scheduler::Threads(), [&](int64_t i, int /*worker*/) {
    images[i] = ImageFor(*missing[i], gpu.architecture());
  });
  const Gpu::Current current(gpu);
  for (size_t i = 0; i < missing.size(); ++i) {
    found[missing[i]->source] = LoadFunction(gpu, images[i], missing[i]->name);
  }

  lock.lock();
  if (!missing.empty() && cache.functions.size() > kMaxFunctions) {
    std::erase_if(cache.functions, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  for (const Generated* kernel : missing) {
    cache.functions.try_emplace({gpu.index(), kernel->source}, found[kernel->source]);
  }
  std::vector<Compiled> functions;
  functions.reserve(kernels.size());
  for (const Generated* kernel : kernels) functions.push_back(found[kernel->source]);
  return functions;
}

void ForgetFunctions() {
  const std::lock_guard lock(Cache().mutex);
  Cache().functions.clear();
}

}  // namespace lull::kernels::cuda

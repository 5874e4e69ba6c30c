#include "tests/cuda/simulator/real_nvrtc.h"

#include <nvrtc.h>

#include "tests/cuda/simulator/toolkit.h"

namespace lull::simulator {
namespace {

void* Open() {
  // NVRTC looks for this by name alone.
  OpenReal("libnvrtc-builtins.so");
  return OpenReal("libnvrtc.so.13");
}

std::string TextOf(nvrtcProgram program, decltype(&nvrtcGetPTXSize) measure,
                   decltype(&nvrtcGetPTX) get) {
  size_t size = 0;
  if (measure(program, &size) != NVRTC_SUCCESS || size == 0) return "";
  std::string text(size, '\0');
  get(program, text.data());
  return text.substr(0, text.find('\0'));
}

}  // namespace

Compilation CompileForGpu(const std::string& source, std::vector<std::string> options,
                          int architecture) {
  static void* const nvrtc = Open();
  options.push_back("--gpu-architecture=sm_" + std::to_string(architecture));
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  nvrtcProgram program = nullptr;
  LULL_FIND(nvrtc, nvrtcCreateProgram)(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  const nvrtcResult result =
      LULL_FIND(nvrtc, nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data());
  Compilation compilation = {
      result == NVRTC_SUCCESS,
      TextOf(program, LULL_FIND(nvrtc, nvrtcGetProgramLogSize),
             LULL_FIND(nvrtc, nvrtcGetProgramLog)),
      TextOf(program, LULL_FIND(nvrtc, nvrtcGetPTXSize), LULL_FIND(nvrtc, nvrtcGetPTX))};
  LULL_FIND(nvrtc, nvrtcDestroyProgram)(&program);
  return compilation;
}

}  // namespace lull::simulator

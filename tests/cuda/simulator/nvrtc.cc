// The stand-in for NVRTC. It only wraps the source: the driver compiles that for the host, and has
// the real NVRTC check it.
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <string_view>

#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/rules.h"

struct _nvrtcProgram {
  std::string source, image;
};

namespace lull::simulator {
constexpr std::array kArchitectures = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? "NVRTC_SUCCESS" : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int header_count, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  Require(header_count == 0, "nvrtcCreateProgram: headers are not simulated");
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  constexpr std::string_view kTarget = "--gpu-architecture=sm_";
  Image image{.source = program->source};
  for (int i = 0; i < count; ++i) {
    if (std::string_view(options[i]).starts_with(kTarget)) {
      image.architecture = std::stoi(options[i] + kTarget.size());
    } else {
      image.options.emplace_back(options[i]);
    }
  }
  Require(image.architecture != 0, "nvrtcCompileProgram: there is no CUBIN without ", kTarget, "N");
  if (std::ranges::count(kArchitectures, image.architecture) == 0)
    return NVRTC_ERROR_INVALID_OPTION;
  program->image = Serialize(image);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*program*/, size_t* size) {
  *size = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*program*/, char* log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  Require(!program->image.empty(), "nvrtcGetCUBINSize: the program is not compiled");
  *size = program->image.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  std::memcpy(image, program->image.c_str(), program->image.size() + 1);
  return NVRTC_SUCCESS;
}

}  // extern "C"
}  // namespace lull::simulator

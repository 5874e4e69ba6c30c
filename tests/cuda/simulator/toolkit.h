// NVIDIA's real libraries, from the toolkit that the build was given.
#pragma once

#include <dlfcn.h>

#include <string>

#include "tests/cuda/simulator/rules.h"

namespace lull::simulator {

inline constexpr char kDriverStub[] = "../targets/x86_64-linux/lib/stubs/libcuda.so";

// From its folder of libraries.
inline std::string InToolkit(const std::string& path) { return LULL_CUDA_LIBRARIES "/" + path; }

inline void* OpenReal(const std::string& path) {
  void* const library = dlopen(InToolkit(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail(dlerror());
  return library;
}

template <class Function>
Function* FindIn(void* library, const char* name) {
  void* const found = dlsym(library, name);
  Require(found != nullptr, "the library lacks ", name);
  return reinterpret_cast<Function*>(found);
}

}  // namespace lull::simulator

#define LULL_SIMULATOR_QUOTED(name) #name
#define LULL_FIND(library, name) \
  ::lull::simulator::FindIn<decltype(::name)>(library, LULL_SIMULATOR_QUOTED(name))

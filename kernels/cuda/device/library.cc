#include "kernels/cuda/device/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

std::vector<std::string> Candidates(const std::string& soname) {
  std::vector<std::string> paths;
  const char* folders = std::getenv("LULL_CUDA_PATH");
  for (const auto folder :
       absl::StrSplit(folders != nullptr ? folders : "", ':', absl::SkipEmpty())) {
    paths.push_back(absl::StrCat(folder, "/", soname));
  }
  paths.push_back(soname);
  paths.push_back(absl::StrCat(LULL_CUDA_LIBRARIES, "/", soname));
  return paths;
}

}  // namespace

Library::Library(std::string what, const std::string& soname,
                 const std::function<std::string(const Library&)>& why_too_old)
    : what_(std::move(what)) {
  std::string too_old;
  for (const std::string& path : Candidates(soname)) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) {
      // One that is there but broken must not give way silently to another.
      const std::string_view problem = dlerror();
      if (problem.starts_with(path + ": cannot open shared object file")) continue;
      throw DeviceError(absl::StrCat(what_, " cannot be loaded: ", problem));
    }
    link_map* map = nullptr;
    path_ = dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : soname;
    const std::string reason = why_too_old ? why_too_old(*this) : "";
    if (reason.empty()) return;
    if (too_old.empty()) too_old = absl::StrCat(" is too old: ", path_, " ", reason);
    dlclose(handle_);
  }
  throw DeviceError(what_ + (!too_old.empty()
                                 ? too_old
                                 : " is missing: " + soname +
                                       " is neither on the loader's path nor in LULL_CUDA_PATH"));
}

void* Library::Find(const char* symbol) const {
  void* const found = dlsym(handle_, symbol);
  if (found == nullptr) {
    throw DeviceError(absl::StrCat(what_, " is too old: ", path_, " lacks ", symbol));
  }
  return found;
}

}  // namespace lull::kernels::cuda

// NVIDIA's libraries are opened at their first use, so that one binary runs with or without them.
#pragma once

#include <functional>
#include <string>

namespace lull::kernels::cuda {

class Library {
 public:
  // Looks in the folders of LULL_CUDA_PATH, where the system's loader does, and then in the toolkit
  // that lull was built with. `what` is its name for people. Throws DeviceError. It is never
  // closed. One for which `why_too_old` gives a reason, such as "is version 9.10", is passed over.
  Library(std::string what, const std::string& soname,
          const std::function<std::string(const Library&)>& why_too_old = nullptr);

  // Throws DeviceError.
  void* Find(const char* symbol) const;
  // The file that was opened.
  const std::string& path() const { return path_; }

 private:
  std::string what_, path_;
  void* handle_ = nullptr;
};

#define LULL_CUDA_QUOTED(name) #name
// Declares a member that holds the function, in a struct that has a Library named `library`. The
// headers' macros turn some names into those of later versions, and this follows them.
#define LULL_CUDA_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.Find(LULL_CUDA_QUOTED(name)))

}  // namespace lull::kernels::cuda

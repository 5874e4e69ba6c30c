#include "scheduler/tbb_version.h"

#include <dlfcn.h>
#include <oneapi/tbb/version.h>

#include <stdexcept>
#include <string>

namespace lull::scheduler {

void CheckTbbVersion() {
  const int loaded = TBB_runtime_interface_version();
  if (loaded >= TBB_INTERFACE_VERSION) return;
  Dl_info library{};
  const bool found = dladdr(reinterpret_cast<void*>(&TBB_runtime_interface_version), &library) != 0;
  throw std::runtime_error(
      "lull needs oneTBB " + std::to_string(TBB_VERSION_MAJOR) + "." +
      std::to_string(TBB_VERSION_MINOR) + " or newer (interface " +
      std::to_string(TBB_INTERFACE_VERSION) + "), but this program uses an older one (interface " +
      std::to_string(loaded) + ") from " + (found ? library.dli_fname : "an unknown library") +
      ". Link a newer TBB, or lull's own.");
}

}  // namespace lull::scheduler

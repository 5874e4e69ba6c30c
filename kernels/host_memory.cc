#include "kernels/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace lull::kernels {
namespace {

// The limits of the groups above it count too. A container sees its own group as the root.
int64_t LeastLimit(const std::string& root, std::string group, const char* file, int64_t least) {
  for (;; group.resize(group.rfind('/'))) {
    // "max" does not parse, and means no limit.
    if (int64_t limit = 0; std::ifstream(root + group + file) >> limit && limit > 0)
      least = std::min(least, limit);
    if (group.find('/') == std::string::npos) return least;
  }
}

int64_t MeasureHost() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::string& controllers = fields[1];
    if (controllers.empty()) bytes = LeastLimit("/sys/fs/cgroup", fields[2], "/memory.max", bytes);
    if (controllers == "memory")
      bytes = LeastLimit("/sys/fs/cgroup/memory", fields[2], "/memory.limit_in_bytes", bytes);
  }
  return bytes;
}

}  // namespace

int64_t UsableHostBytes() {
  static const int64_t kBytes = MeasureHost();
  return kBytes;
}

}  // namespace lull::kernels

#include "kernels/memory/cgroup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace lull::kernels {
namespace {

// The folders of the group and of those above it, whose limits count too. A container sees its own
// group as the root.
std::vector<std::string> GroupFolders(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, controller) == 0) continue;
    const std::string root = fields[1].empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (std::string group = fields[2];; group.resize(group.rfind('/'))) {
      folders.push_back(root + group);
      if (group.find('/') == std::string::npos) break;
    }
  }
  return folders;
}

int64_t MeasureHost() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const std::string& folder : GroupFolders("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      // "max" does not parse, and means no limit.
      if (int64_t limit = 0; std::ifstream(folder + file) >> limit && limit > 0)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace

int64_t UsableHostBytes() {
  static const int64_t kBytes = MeasureHost();
  return kBytes;
}

distributed::CpuQuota ReadCpuQuota() {
  distributed::CpuQuota least;
  for (const std::string& folder : GroupFolders("cpu")) {
    int64_t time = 0, period = 0;
    if (!(std::ifstream(folder + "/cpu.max") >> time >> period)) {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    struct stat status = {};
    if (time <= 0 || period <= 0 || stat(folder.c_str(), &status) != 0) continue;
    // Of equal ones, the outermost is shared by the most.
    if (const int64_t cores = (time + period - 1) / period;
        least.cores == 0 || cores <= least.cores)
      least = {cores, static_cast<int64_t>(status.st_ino)};
  }
  return least;
}

}  // namespace lull::kernels

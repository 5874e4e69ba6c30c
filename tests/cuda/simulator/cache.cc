#include "tests/cuda/simulator/cache.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <functional>
#include <random>

#include "tests/cuda/simulator/rules.h"

namespace lull::simulator {
namespace {

namespace fs = std::filesystem;

fs::path MakeFolder() {
  const char* chosen = std::getenv("LULL_SIMULATOR_CACHE");
  const fs::path folder = chosen != nullptr ? chosen : BuildPrefix().parent_path() / "simulator";
  std::error_code error;
  fs::create_directories(folder, error);
  Require(access(folder.c_str(), W_OK) == 0, "cannot write to ", folder,
          ": set LULL_SIMULATOR_CACHE");
  return fs::absolute(folder);
}

}  // namespace

fs::path BuildPrefix() {
  const char* prefix = std::getenv("LULL_PREFIX");
  Require(prefix != nullptr, "LULL_PREFIX must name the build environment, as ./bazelw does");
  return fs::canonical(prefix);
}

fs::path BesideThis(const char* name) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&MakeFolder), &self);
  return fs::path(self.dli_fname).replace_filename(name);
}

std::string HashOf(std::string_view text) {
  return "k" + std::to_string(std::hash<std::string_view>()(text));
}

fs::path CachePath(const std::string& name) {
  static const fs::path& folder = *new fs::path(MakeFolder());
  return folder / name;
}

fs::path DraftPath() {
  std::random_device random;
  return CachePath("draft-" + std::to_string(uint64_t{random()} << 32 | random()));
}

bool RunProgram(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_t child = 0;
  Require(posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) == 0,
          "cannot start ", command[0]);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

}  // namespace lull::simulator

#include "examples/common/fetch.h"

#include <cstdio>
#include <optional>

#include "examples/common/files.h"
#include "examples/common/flags.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

std::string shell_quoted(const std::string& word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

// The folder that the script prints. It reports its own progress and errors.
std::optional<fs::path> run_script(const std::string& script) {
  // Bazel puts a program's data files beside it.
  const std::string here =
      fs::read_symlink("/proc/self/exe").string() + ".runfiles/lull/examples/common/";
  const std::string command = shell_quoted(here + script);
  // NOLINTNEXTLINE(bugprone-command-processor): each word is quoted.
  FILE* const output = popen(command.c_str(), "r");
  if (output == nullptr) return std::nullopt;
  std::string folder;
  for (int c = 0; (c = std::fgetc(output)) != EOF && c != '\n';) folder += static_cast<char>(c);
  if (pclose(output) != 0) return std::nullopt;
  return folder;
}

}  // namespace

fs::path fetch_fashion_mnist() {
  if (const auto folder = run_script("fetch_fashion_mnist.sh")) return *folder;
  throw_file_error(
      "could not fetch Fashion-MNIST; pass --data with a folder that holds its four files");
}

std::string model_name(const std::string& name) {
  const fs::path local = users_path(name);
  return exists(local) ? local.string() : name;
}

}  // namespace examples

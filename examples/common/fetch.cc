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
std::optional<fs::path> run_script(const std::string& script,
                                   const std::vector<std::string>& arguments) {
  // Bazel puts a program's data files beside it.
  const std::string here =
      fs::read_symlink("/proc/self/exe").string() + ".runfiles/lull/examples/common/";
  std::string command = shell_quoted(here + script);
  for (const std::string& argument : arguments) command += " " + shell_quoted(argument);
  // NOLINTNEXTLINE(bugprone-command-processor): each word is quoted.
  FILE* const output = popen(command.c_str(), "r");
  if (output == nullptr) return std::nullopt;
  std::string folder;
  for (int c = 0; (c = std::fgetc(output)) != EOF && c != '\n';) folder += static_cast<char>(c);
  if (pclose(output) != 0) return std::nullopt;
  return folder;
}

std::optional<fs::path> run_hub_script(const std::string& repository,
                                       std::vector<std::string> files) {
  files.insert(files.begin(), repository);
  return run_script("fetch_from_hub.sh", files);
}

}  // namespace

fs::path fetch_fashion_mnist() {
  if (const auto folder = run_script("fetch_fashion_mnist.sh", {})) return *folder;
  throw_file_error(
      "could not fetch Fashion-MNIST; pass --data with a folder that holds its four files");
}

fs::path fetch_from_hub(const std::string& repository, const std::vector<std::string>& files) {
  if (const auto folder = run_hub_script(repository, files)) return *folder;
  throw_file_error("could not fetch ", repository, " from Hugging Face");
}

fs::path find_model(const std::string& name, const std::vector<std::string>& files) {
  const fs::path local = users_path(name);
  if (is_directory(local)) return local;
  if (exists(local)) throw_file_error(local, " is a file, but a model is a folder");
  if (const auto folder = run_hub_script(name, files)) return *folder;
  throw_file_error("there is no folder ", local, ", and no model of that name could be fetched");
}

}  // namespace examples

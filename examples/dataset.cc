#include "examples/dataset.h"

#include <cstdio>
#include <filesystem>
#include <sstream>
#include <string>

#include "lull/lull.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw lull::FileError(message.str());
}

std::string shell_quoted(const std::string& word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

fs::path find_file(const fs::path& folder, const std::string& name) {
  for (const char* suffix : {".gz", ""}) {
    if (fs::path path = folder / (name + suffix); fs::exists(path)) return path;
  }
  fail("found neither ", name, ".gz nor ", name, " in ", folder);
}

}  // namespace

fs::path fetch_fashion_mnist() {
  // Bazel puts a program's data files beside it.
  const std::string here = fs::read_symlink("/proc/self/exe").string() + ".runfiles/lull/examples/";
  const std::string command = shell_quoted(here + "fetch_fashion_mnist.sh");
  std::string folder;
  if (FILE* const output = popen(command.c_str(), "r")) {
    for (int c = 0; (c = std::fgetc(output)) != EOF && c != '\n';) folder += static_cast<char>(c);
    if (pclose(output) == 0) return folder;
  }
  fail("could not fetch Fashion-MNIST; pass --data with a folder that holds its four files");
}

Dataset load_dataset(const fs::path& folder, const std::string& split) {
  const fs::path images_path = find_file(folder, split + "-images-idx3-ubyte");
  const fs::path labels_path = find_file(folder, split + "-labels-idx1-ubyte");
  const lull::Tensor images = lull::load_array(images_path);
  const lull::Tensor labels = lull::load_array(labels_path);

  if (labels.dtype() != lull::u8 || labels.shape().rank() != 1 || labels.size() == 0) {
    fail(labels_path, " holds ", labels.dtype(), " ", labels.shape(), ", not a list of u8 labels");
  }
  if (const int largest = max(labels).item<int>(); largest > 9) {
    fail(labels_path, " holds the label ", largest, ", but the classes are 0 to 9");
  }
  const lull::Shape expected{labels.size(), 28, 28};
  if (images.dtype() != lull::u8 || images.shape() != expected) {
    fail(images_path, " holds ", images.dtype(), " ", images.shape(),
         ", not one 28 by 28 u8 image for each of the ", labels.size(), " labels in ", labels_path);
  }
  return {images, labels};
}

}  // namespace examples

#include "examples/vision/dataset.h"

#include <filesystem>
#include <string>

#include "examples/common/files.h"
#include "lull/lull.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

fs::path find_file(const fs::path& folder, const std::string& name) {
  for (const char* suffix : {".gz", ""}) {
    if (fs::path path = folder / (name + suffix); fs::exists(path)) return path;
  }
  throw_file_error("found neither ", name, ".gz nor ", name, " in ", folder);
}

}  // namespace

Dataset load_dataset(const fs::path& folder, const std::string& split) {
  const fs::path images_path = find_file(folder, split + "-images-idx3-ubyte");
  const fs::path labels_path = find_file(folder, split + "-labels-idx1-ubyte");
  const lull::Tensor images = lull::load_array(images_path);
  const lull::Tensor labels = lull::load_array(labels_path);

  if (labels.dtype() != lull::u8 || labels.shape().rank() != 1 || labels.size() == 0) {
    throw_file_error(labels_path, " holds ", labels.dtype(), " ", labels.shape(),
                     ", not a list of u8 labels");
  }
  if (const int largest = max(labels).item<int>(); largest > 9) {
    throw_file_error(labels_path, " holds the label ", largest, ", but the classes are 0 to 9");
  }
  const lull::Shape expected{labels.size(), 28, 28};
  if (images.dtype() != lull::u8 || images.shape() != expected) {
    throw_file_error(images_path, " holds ", images.dtype(), " ", images.shape(),
                     ", not one 28 by 28 u8 image for each of the ", labels.size(), " labels in ",
                     labels_path);
  }
  return {images, labels};
}

}  // namespace examples

// Reads Fashion-MNIST.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "lull/lull.h"

namespace examples {

struct Dataset {
  int64_t size() const { return labels.size(); }

  lull::Tensor images;  // u8 [size, 28, 28]
  lull::Tensor labels;  // u8 [size], each in [0, 10)
};

// Reads the split "train" or "t10k". Throws lull::FileError for a missing or unsuitable file.
Dataset load_dataset(const std::filesystem::path& folder, const std::string& split);

}  // namespace examples

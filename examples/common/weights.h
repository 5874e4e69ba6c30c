// The weights in a pretrained model's folder.
#pragma once

#include <filesystem>

#include "lull/lull.h"

namespace examples {

// Opens model.safetensors, or else the index of its shards.
lull::NamedTensors open_weights(const std::filesystem::path& folder);

// Throws lull::FileError, which names the folder, unless the names and shapes are the model's.
void restore_weights(const lull::Parameters& parameters, const lull::NamedTensors& weights,
                     const std::filesystem::path& folder);

}  // namespace examples

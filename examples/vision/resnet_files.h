// ResNet-18 in a folder, as timm writes it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "examples/vision/preprocessing.h"
#include "examples/vision/resnet_model.h"

namespace examples {

inline constexpr char default_resnet[] = "timm/resnet18.a1_in1k";

struct PretrainedResNet {
  ResNet18 model;
  Preprocessing preprocessing;
  std::vector<std::string> label_names;  // One for each class, or none.
};

// A folder's name or a Hugging Face repository's; see model_name.
std::filesystem::path find_resnet(const std::string& name);

// Reads config.json and the safetensors weights.
PretrainedResNet load_resnet(const std::filesystem::path& folder);

// The names of ImageNet's 1,000 classes, which timm's repositories leave out. They come from the
// config.json of microsoft/resnet-50. Throws lull::FileError if that cannot be fetched.
std::vector<std::string> fetch_imagenet_names();

}  // namespace examples

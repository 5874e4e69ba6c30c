#include "examples/vision/resnet_files.h"

#include <stdexcept>

#include "examples/common/fetch.h"
#include "examples/common/json_file.h"
#include "examples/common/weights.h"

namespace examples {
namespace {

Interpolation parse_interpolation(const std::string& name) {
  if (name == "bicubic") return Interpolation::bicubic;
  if (name == "bilinear") return Interpolation::bilinear;
  throw std::invalid_argument("interpolation is " + name + ", not bicubic or bilinear");
}

Preprocessing parse_preprocessing(const Json& json) {
  require_if_present(json, "crop_mode", "center");
  const int size = json.at("input_size").at(1);
  require_if_present(json, "input_size", {3, size, size});
  const double crop_pct = json.at("crop_pct");
  if (size < 1) throw std::invalid_argument("input_size is not positive");
  if (crop_pct < 0.01 || crop_pct > 1)
    throw std::invalid_argument("crop_pct is not from 0.01 to 1");
  return {.size = size,
          .crop_pct = crop_pct,
          .interpolation = parse_interpolation(json.at("interpolation")),
          .mean = json.at("mean"),
          .deviation = json.at("std")};
}

PretrainedResNet parse_config(const Json& json) {
  if (json.value("architecture", "") != "resnet18") {
    throw std::invalid_argument("its architecture is not timm's resnet18");
  }
  require_if_present(json, "global_pool", "avg");
  require_if_present(json, "model_args", Json::object());
  const int classes = positive_size(json, "num_classes");
  const auto names = json.value("label_names", std::vector<std::string>());
  if (!names.empty() && std::ssize(names) != classes) {
    throw std::invalid_argument("label_names does not have num_classes names");
  }
  return {ResNet18(classes), parse_preprocessing(json.at("pretrained_cfg")), names};
}

}  // namespace

std::filesystem::path find_resnet(const std::string& name) {
  return find_model(name, {"config.json", "model.safetensors"});
}

PretrainedResNet load_resnet(const std::filesystem::path& folder) {
  const PretrainedResNet resnet = read_json(folder / "config.json", parse_config);
  restore_weights(resnet.model.parameters, open_weights(folder), folder);
  return resnet;
}

std::vector<std::string> fetch_imagenet_names() {
  const std::filesystem::path folder = fetch_from_hub("microsoft/resnet-50", {"config.json"});
  return read_json(folder / "config.json", [](const Json& json) {
    std::vector<std::string> names(1000);
    for (size_t i = 0; i < names.size(); ++i) names[i] = json.at("id2label").at(std::to_string(i));
    return names;
  });
}

}  // namespace examples

#include "examples/vision/resnet_files.h"

#include <stdexcept>

#include "examples/common/fetch.h"
#include "examples/common/json_file.h"
#include "lull/models.h"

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
  const std::string model = model_name(name);
  if (std::filesystem::is_directory(model)) return model;
  if (std::filesystem::exists(model))
    throw_file_error(model, " is a file, but a model is a folder");
  lull::models::find_file(model, "config.json");
  return lull::models::find_file(model, "model.safetensors").parent_path();
}

PretrainedResNet load_resnet(const std::filesystem::path& folder) {
  const PretrainedResNet resnet = read_json(folder / "config.json", parse_config);
  const std::filesystem::path whole = folder / "model.safetensors",
                              index = whole.string() + ".index.json";
  const lull::NamedTensors weights = lull::load(!exists(whole) && exists(index) ? index : whole);
  try {
    resnet.model.parameters.restore(weights);
  } catch (const lull::Error& error) {
    throw_file_error("cannot use the weights in ", folder, " with its config.json: ", error.what());
  }
  return resnet;
}

std::vector<std::string> fetch_imagenet_names() {
  return read_json(lull::models::find_file("microsoft/resnet-50", "config.json"),
                   [](const Json& json) {
                     std::vector<std::string> names(1000);
                     for (size_t i = 0; i < names.size(); ++i)
                       names[i] = json.at("id2label").at(std::to_string(i));
                     return names;
                   });
}

}  // namespace examples

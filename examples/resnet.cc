// Classifies an image with ResNet-18.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/common/flags.h"
#include "examples/vision/preprocessing.h"
#include "examples/vision/resnet_files.h"
#include "lull/media.h"

namespace examples {
namespace {

// Empty if there are none to be had.
std::vector<std::string> class_names(const PretrainedResNet& resnet) try {
  const bool is_imagenet = resnet.label_names.empty() && resnet.model.fc.bias.size() == 1000;
  return is_imagenet ? fetch_imagenet_names() : resnet.label_names;
} catch (const lull::FileError& error) {
  std::fprintf(stderr, "resnet: the classes go without names: %s\n", error.what());
  return {};
}

void classify(const std::filesystem::path& file, const std::string& model, int64_t top) {
  const lull::Tensor image = lull::load_image(file, {.upright = false});  // As timm reads it.
  const PretrainedResNet resnet = load_resnet(find_resnet(model));
  const std::vector<std::string> names = class_names(resnet);

  const lull::NoGrad no_grad;
  const lull::Tensor batch = expand_dims(preprocess(image, resnet.preprocessing), 0);
  const lull::Tensor logits = resnet.model(batch, false)[0];
  const auto [probabilities, classes] = topk(softmax(logits), std::min(top, logits.size()));
  for (int64_t i = 0; i < classes.size(); ++i) {
    const int number = classes[i].item<int>();
    std::printf("%6.2f%%  %3d", 100 * probabilities[i].item(), number);
    if (!names.empty()) std::printf("  %s", names[number].c_str());
    std::putchar('\n');
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) try {
  examples::Flags flags(
      "resnet",
      "Prints the likeliest classes of an image: each one's probability, number and name.");
  std::filesystem::path image;
  std::string model = examples::default_resnet;
  int top = 5;
  flags.add("IMAGE", image, "a JPEG or PNG");
  flags.require("IMAGE");
  flags.add("--model", model, "a folder, or a model on Hugging Face, which is fetched once");
  flags.add("--top", top, 1, "how many classes to print");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  examples::classify(image, model, top);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "resnet: %s\n", error.what());
  return 1;
}

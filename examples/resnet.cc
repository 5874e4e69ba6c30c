// Classifies an image with ResNet-18.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/flags.h"
#include "examples/vision/image.h"
#include "examples/vision/preprocessing.h"
#include "examples/vision/resnet_files.h"
#include "lull/lull.h"

namespace examples {
namespace {

constexpr char usage[] = R"(Usage: resnet [--model NAME] [--top N] [--device D] IMAGE

Prints the likeliest classes of a JPEG or PNG: each one's probability, number and name.

  --model NAME  a folder, or a model on Hugging Face, which is fetched once into $LULL_CACHE or
                ~/.cache/lull (default: timm/resnet18.a1_in1k)
  --top N       how many classes to print (default: 5)
  --device D    cpu, cuda or cuda:N (default: a GPU if there is one)
  --help        print this text
)";

// Empty if there are none to be had.
std::vector<std::string> class_names(const PretrainedResNet& resnet) try {
  const bool is_imagenet = resnet.label_names.empty() && resnet.model.fc.bias.size() == 1000;
  return is_imagenet ? fetch_imagenet_names() : resnet.label_names;
} catch (const lull::FileError& error) {
  std::fprintf(stderr, "resnet: the classes go without names: %s\n", error.what());
  return {};
}

void classify(const Flags& flags) {
  if (flags.operands.empty()) throw std::invalid_argument("name an image; see --help");
  const int64_t top = integer_flag(flags, "--top", 5, 1);
  const lull::Defaults on(device_flag(flags));
  const Image image = read_image(users_path(flags.operands[0]));
  const PretrainedResNet resnet =
      load_resnet(find_resnet(text_flag(flags, "--model", default_resnet)));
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
  const examples::Flags flags =
      examples::parse_flags(argc, argv, {"--model", "--top", "--device"}, 1);
  if (flags.help) {
    std::fputs(examples::usage, stdout);
  } else {
    examples::classify(flags);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "resnet: %s\n", error.what());
  return 1;
}

// Times ResNet-18 on one new image after another. bench/peers/pretrained.py is PyTorch's side.
//
// Usage: resnet [--model NAME] [--images N]
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <vector>

#include "bench/report.h"
#include "examples/common/flags.h"
#include "examples/vision/resnet_files.h"
#include "lull/lull.h"

namespace {

// Stripes that differ from one image to the next, and that the peer can make too.
lull::Tensor make_image(int number) {
  std::vector<float> pixels(3 * 224 * 224);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = std::sin(i * (0.01 * (number + 1)));
  return lull::from_data(pixels, {1, 3, 224, 224});
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("resnet", "Times ResNet-18 on one image at a time.");
  std::string name = examples::default_resnet;
  int count = 64;
  flags.add("--model", name, "a folder, or a model on Hugging Face");
  flags.add("--images", count, 1, "how many to classify");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.given("--device") ? flags.device() : lull::Device::cpu());
  lull::Tensors images(count);
  for (size_t i = 0; i < images.size(); ++i) images[i] = make_image(i);
  const auto folder = examples::find_resnet(name);
  const examples::ResNet18 model = examples::load_resnet(folder).model;

  const lull::NoGrad no_grad;
  bench::Report report;
  for (const lull::Tensor& image : images) {
    std::vector<float> logits;
    report["ms"].push_back(bench::milliseconds_of([&] {
      const lull::Step step;
      logits = model(image, false).to_vector();
    }));
    report["logits"].insert(report["logits"].end(), logits.begin(), logits.end());
  }
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "resnet: " << error.what() << "\n";
  return 1;
}

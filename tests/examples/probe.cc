// Shows the tests what //examples:resnet computes on the way to its output.
//
//   probe MODEL IMAGE...   writes IMAGE.input and IMAGE.logits, as bare f32
#include <cstddef>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/vision/resnet_files.h"
#include "lull/media.h"

namespace examples {
namespace {

using Arguments = std::span<const std::string>;
using lull::Tensor;

void WriteFloats(const std::string& path, const Tensor& x) {
  const auto bytes = lull::as_span<std::byte>(x);
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void Classify(const std::string& folder, Arguments images) {
  const PretrainedResNet resnet = load_resnet(folder);
  for (const std::string& image : images) {
    const Tensor input =
        preprocess(lull::load_image(image, {.upright = false}), resnet.preprocessing);
    WriteFloats(image + ".input", input);
    WriteFloats(image + ".logits", resnet.model(expand_dims(input, 0), false));
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() < 3) throw std::invalid_argument("too few arguments");
  const lull::NoGrad no_grad;
  examples::Classify(words[1], examples::Arguments(words).subspan(2));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "probe: " << error.what() << "\n";
  return 1;
}

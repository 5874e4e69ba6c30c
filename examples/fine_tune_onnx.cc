// Teaches an imported image model the classes of Fashion-MNIST, and exports it again. The new file
// takes the grey images as they are stored, since the resizing is exported with it.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <stdexcept>

#include "examples/common/fetch.h"
#include "examples/common/flags.h"
#include "examples/vision/dataset.h"
#include "lull/onnx.h"

namespace {

using namespace lull;

struct Request {
  std::filesystem::path model, output, data;
  int steps = 100, side = 64;
};

constexpr int64_t kBatch = 32, kTestImages = 1000;

void fine_tune(const Request& request) {
  const onnx::Model backbone(request.model);
  const Shape declared = backbone.spec(backbone.inputs().at(0)).shape.value_or(Shape());
  if (backbone.inputs().size() != 1 || declared.rank() != 4 || declared[0] != unknown)
    throw std::invalid_argument(
        "the model must take [batch, channels, height, width], for any batch");
  const auto size = [&](int axis, int64_t otherwise) {
    return declared[axis] == unknown ? otherwise : declared[axis];
  };
  const auto features = [&](const Tensor& images) {
    const Tensor grey = (expand_dims(images, 1).to(f32) / 255 - 0.45) / 0.225;
    const Tensor large = interpolate(grey, {.size = {size(2, request.side), size(3, request.side)},
                                            .mode = Interpolation::linear});
    return flatten(backbone({{backbone.inputs()[0], repeat(large, size(1, 3), 1)}})
                       .at(backbone.outputs().at(0)),
                   1);
  };
  const auto folder = request.data.empty() ? examples::fetch_fashion_mnist() : request.data;
  const examples::Dataset train = examples::load_dataset(folder, "train"),
                          test = examples::load_dataset(folder, "t10k");
  const Tensor example = train.images[Slice{0, 1}];

  const Parameters parameters;
  const nn::Linear head(parameters / "head", features(example).size(1), 10);
  optim::Adam adam(parameters.trainable(), {.learning_rate = 1e-3});
  adam.add_group(backbone.parameters().unfreeze(), {.rate_scale = 0.02});
  Batches batches({train.images, train.labels}, {.batch_size = kBatch});
  ProgressBar progress(request.steps, {.stream = stdout});
  for (int i = 0; i < request.steps; ++i) {
    const Step step;
    const Tensors batch = batches.next();
    const Tensor loss = cross_entropy(head(features(batch[0])), batch[1]);
    adam.minimize(loss);
    progress.advance(1, {{"loss", loss.item()}});
  }

  const auto classify = [&](const NamedTensors& x) {
    return NamedTensors{{"logits", head(features(x.at("images")))}};
  };
  onnx::save(request.output, classify, {{"images", example}});
  const onnx::Model tuned(request.output);
  const int64_t count = std::min(kTestImages, test.size());
  double correct = 0;
  const Slice rows{0, count};
  for (const Tensors& batch :
       Batches({test.images[rows], test.labels[rows]}, {.batch_size = kBatch}))
    correct += sum(argmax(tuned({{"images", batch[0]}}).at("logits")) == batch[1]).item();
  std::printf("Test accuracy of the exported model: %.2f%%\n",
              100 * correct / static_cast<double>(count));
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("fine_tune_onnx", "Fine-tunes an ONNX image model, and exports it again.");
  Request request;
  flags.add("model", request.model, "an ONNX file that takes a batch of images");
  flags.add("output", request.output, "the ONNX file to write");
  flags.add("--steps", request.steps, 0, "batches to train on");
  flags.add("--side", request.side, 1, "the images' size, if the model leaves that open");
  flags.add("--data", request.data,
            "a folder with Fashion-MNIST's four IDX files (default: fetched once)");
  flags.require("model");
  flags.require("output");
  if (!flags.parse(argc, argv)) return 0;
  const Defaults on(flags.device());
  fine_tune(request);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune_onnx: %s\n", error.what());
  return 1;
}

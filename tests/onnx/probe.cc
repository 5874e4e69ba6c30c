// Serves the Python tests. Each line of its input is a command, with tabs between its words, and it
// answers "ok" or the error. Tensors go through safetensors files.
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "examples/vision/resnet_model.h"
#include "lull/models.h"
#include "lull/onnx.h"
#include "tests/differential/cases.h"

namespace {

using namespace lull;
using Network = std::function<Tensor(const Tensor&)>;
using Whole = std::function<NamedTensors(const NamedTensors&)>;

// The examples' networks, or the folder of a model of text.
Network NetworkOf(const std::string& kind, const std::string& folder) {
  const Parameters p;
  if (kind == "encoder")
    return [model = models::Encoder(folder)](const Tensor& x) { return model(x); };
  if (kind == "decoder")
    return [model = models::LanguageModel(folder)](const Tensor& x) { return model(x); };
  if (kind == "resnet")
    return [model = examples::ResNet18(10)](const Tensor& x) { return model(x, false); };
  if (kind == "mlp") {
    return [hidden = nn::Linear(p / "hidden", 784, 256),
            output = nn::Linear(p / "output", 256, 10)](const Tensor& x) {
      return output(relu(hidden(flatten(x, 1))));
    };
  }
  return [conv1 = nn::Conv2d(p / "conv1", 1, 32, 3, {.padding = 1}),
          conv2 = nn::Conv2d(p / "conv2", 32, 64, 3, {.padding = 1}),
          norm1 = nn::BatchNorm(p / "norm1", 32), norm2 = nn::BatchNorm(p / "norm2", 64),
          output = nn::Linear(p / "output", 64 * 7 * 7, 10)](const Tensor& x) {
    const Tensor y = relu(norm1(max_pool2d(conv1(x), 2), false));
    return output(flatten(relu(norm2(max_pool2d(conv2(y), 2), false)), 1));
  };
}

// The inputs are named by their places. Only the first may have a batch.
void ExportCase(const std::string& name, bool is_batched, const NamedTensors& given,
                const std::string& path) {
  const auto function = [&](const NamedTensors& inputs) {
    Tensors x;
    for (const auto& [place, value] : inputs) x.push_back(value);
    return NamedTensors{{"y", test::Cases().at(name)(x, Parameters())}};
  };
  onnx::ExportOptions options;
  for (const auto& [place, value] : given) {
    if (place != "0" || !is_batched) options.unbatched.push_back(place);
  }
  onnx::save(path, function, given, options);
}

// Each has its inputs' file and its outputs' first.
void Perform(const std::vector<std::string>& words) {
  const std::string& command = words.at(0);
  const NamedTensors inputs = load(words.at(1));
  NamedTensors outputs = inputs;
  if (command == "run" || command == "again") {
    const onnx::Model model(words.at(3));
    outputs = model(inputs);
    if (command == "again") onnx::save(words.at(4), model, inputs);
  } else if (command == "gradient") {
    const onnx::Model model(words.at(3));
    const Variables weights = model.parameters().unfreeze();
    backward(sum(sin(model(inputs).at(model.outputs()[0]))));
    outputs.clear();
    for (const Variable& weight : weights) {
      if (weight.grad().defined()) outputs[weight.name()] = weight.grad();
    }
  } else if (command == "export") {
    const Whole whole = [network = NetworkOf(words.at(4), words.at(5))](const NamedTensors& x) {
      return NamedTensors{{"y", network(x.at("x"))}};
    };
    onnx::save(words.at(3), whole, {{"x", inputs.at("x")[Slice{0, 2}]}});
    outputs = whole(inputs);
  } else if (command == "case") {
    ExportCase(words.at(4), words.at(5) == "batched", inputs, words.at(3));
    Tensors x;
    for (const auto& [place, value] : inputs) x.push_back(value);
    outputs = {{"y", test::Cases().at(words[4])(x, Parameters())}};
  }
  save(words.at(2), outputs,
       {.metadata = command == "load" ? load_metadata(words[1]) : Metadata()});
}

}  // namespace

int main() {
  for (std::string line; getline(std::cin, line);) {
    try {
      Perform(absl::StrSplit(line, '\t'));
      std::cout << "ok\n" << std::flush;
    } catch (const std::exception& error) {
      std::cout << absl::StrReplaceAll(error.what(), {{"\n", " "}}) << '\n' << std::flush;
    }
  }
}

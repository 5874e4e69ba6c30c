// Exports a function to an ONNX file, and runs that file.
#include <filesystem>
#include <iostream>

#include "lull/onnx.h"

int main() {
  const auto square = [](const lull::NamedTensors& in) {
    return lull::NamedTensors{{"y", in.at("x") * in.at("x")}};
  };
  lull::onnx::save("square.onnx", square, {{"x", lull::ones({1})}});
  const lull::onnx::Model model("square.onnx");
  std::cout << lull::sum(model({{"x", lull::ones({2}) * 3}}).at("y")).item() << '\n';
  std::filesystem::remove("square.onnx");
}

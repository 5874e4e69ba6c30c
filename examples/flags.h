// The example's command line.
#pragma once

#include <filesystem>
#include <optional>

namespace examples {

inline constexpr char usage[] = R"(Usage: fashion_mnist [--data DIR] [--epochs N]

Trains a 784-256-128-10 perceptron on Fashion-MNIST and prints its test accuracy.

  --data DIR  a folder with the four IDX files, gzipped or not, such as train-images-idx3-ubyte.gz
              (default: fetch them once into $LULL_CACHE or ~/.cache/lull)
  --epochs N  passes over the training set (default: 20)
  --help      print this text
)";

struct Flags {
  std::optional<std::filesystem::path> data;
  int epochs = 20;
  bool help = false;
};

// Takes "--name value" and "--name=value". Throws std::invalid_argument for anything else.
Flags parse_flags(int argc, const char* const* argv);

}  // namespace examples

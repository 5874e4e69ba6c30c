// Trains and tests a classifier of Fashion-MNIST.
#pragma once

#include <cstdint>
#include <functional>

#include "lull/lull.h"

namespace examples {

// From standardized images, [batch, 1, 28, 28], to logits, [batch, 10].
using Classifier = std::function<lull::Tensor(const lull::Tensor& images, bool training)>;

struct Recipe {
  const char* program;
  const char* summary;  // For --help.
  std::function<Classifier(const lull::Parameters&)> make_model;
  int epochs;                                                    // Unless --epochs is given.
  std::function<lull::optim::Schedule(int64_t steps)> schedule;  // Of Adam's learning rate.
};

// A whole program, whose last line is the test accuracy. Returns its exit status.
int train_and_test(const Recipe& recipe, int argc, const char* const* argv);

}  // namespace examples

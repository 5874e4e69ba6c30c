// Small classifiers, on the default device.
#pragma once

#include <cstdint>
#include <functional>
#include <ostream>
#include <span>

#include "lull/lull.h"

namespace lull::test {

struct Batch {
  Tensor inputs, labels;
};

struct Model {
  const char* name;
  Function (*build)(const Parameters&);
  // The same on every device.
  Batch (*batch)(int64_t size, uint64_t seed);

  friend void PrintTo(const Model& model, std::ostream* out) { *out << model.name; }
};
// An MLP, a CNN and a GPT.
std::span<const Model> Models();

// A model, with the same initial weights on every device, and its optimizer.
struct Trainer {
  explicit Trainer(const Model& model, bool autocast = false);
  // Returns the loss, unread.
  Tensor Train(const Batch& batch);

  bool autocast;
  Parameters parameters;
  Function logits;
  optim::AdamW optimizer;
};

}  // namespace lull::test

// ONNX models: the target //:onnx, and lull-onnx to pkg-config. lull.h does not include this.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lull/lull.h"

namespace lull::onnx {

// Calling it records ordinary ops, so it fuses, differentiates, maps and moves like any other code.
// Copies share their weights, and any thread may call them.
class Model {
 public:
  // Whatever is wrong with the file is a FileError, which lists all ops and attributes that lull
  // lacks.
  explicit Model(const std::string& path);

  // Each input must have its declared type, or for a float any float, and its declared sizes.
  NamedTensors operator()(const NamedTensors& inputs) const;
  // In the file's order. An input that has a default is left out, but may be given.
  const std::vector<std::string>& inputs() const;
  const std::vector<std::string>& outputs() const;
  // What the file declares of an input or an output. A size that may vary is `unknown`.
  Spec spec(const std::string& name) const;
  // Its weights, under the file's names: the floats that have axes. They are frozen until
  // set_trainable or unfreeze.
  Parameters parameters() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct ExportOptions {
  // The inputs whose first axis is no batch, and so keeps its size. A scalar needs no mention.
  std::vector<std::string> unbatched;
};
// Traces the function on inputs like the examples, for a batch of any size. The variables that it
// reads become weights. It is a ValueError if it depends on the batch's size, or on a value, or has
// an op that ONNX lacks.
void save(const std::string& path, const std::function<NamedTensors(const NamedTensors&)>& function,
          const NamedTensors& examples, const ExportOptions& options = {});

}  // namespace lull::onnx

// The rows' inputs and states. bench/peers/ops/ makes the same numbers from the same words.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/tensor.h"

namespace bench::ops {

// A row's inputs take the streams below these.
inline constexpr int kSeedStream = 4, kFirstStateStream = 5;

// x, evaluated.
lull::Tensor Stored(lull::Tensor x);

// A stored tensor, from a word of the form [fixed:][pos:][spd:][TYPE[<LIMIT]:]SHAPE, such as
// "i64<9:2x3". Floats lie in [-1, 1), or with "pos" in [0.5, 2.5). Integers lie in [0, LIMIT), or
// else from 1 to 100. Half of the booleans are true. "fixed" marks a float that gets no gradient,
// and "spd" symmetric matrices near the identity.
lull::Tensor Drawn(std::string_view word, lull::DType default_type, int stream);
// The same for floats of a given shape.
lull::Tensor DrawnFloats(const lull::Shape& shape, lull::DType type, int stream);

// From "bool", "u8", "f32" and so on.
lull::DType TypeNamed(std::string_view name);
bool IsFloat(lull::DType type);

// Gives the trainable variables drawn values in that type, and makes them constants.
void FillAndFreeze(const lull::Parameters& parameters, lull::DType type);

// A layer in x's type, with the same weights as the peer's.
template <class L>
L Layer(const lull::Tensor& x, auto... arguments) {
  const lull::Parameters parameters;
  L layer(parameters, arguments...);
  FillAndFreeze(parameters, x.dtype());
  return layer;
}

using Optimizer = std::shared_ptr<lull::optim::Optimizer>;

// So many weights like x, each with a gradient, under an optimizer.
class Training {
 public:
  Training(const lull::Tensor& x, int count, Optimizer (*make)(lull::Variables));

  // Each takes a step, and returns the first weight.
  lull::Tensor Apply();
  // These minimize the first weight's squared distance from its gradient, a fixed target.
  lull::Tensor Minimize();
  lull::Tensor BackwardAndStep();
  lull::Tensor MinimizeScaled();

 private:
  lull::Variables weights_;
  lull::Tensors gradients_;
  Optimizer optimizer_;
  lull::optim::LossScaler scaler_;
};
Optimizer MakeSgd(lull::Variables weights);
// With momentum, and a limit on the gradients' norm.
Optimizer MakeClippedSgd(lull::Variables weights);
Optimizer MakeAdam(lull::Variables weights);
Optimizer MakeAdamW(lull::Variables weights);
Optimizer MakeRmsProp(lull::Variables weights);

// A stored CSR matrix. Entry j of row r has values[r, j], at columns[r, j] in the j-th band.
lull::Tensor BandedCsr(const lull::Tensor& values, const lull::Tensor& columns, int64_t width);

// A path in a folder that goes when the process ends.
std::string TemporaryFile(std::string_view name);
// So many drawn tensors like x.
lull::NamedTensors Weights(const lull::Tensor& x, int count);
// These write a temporary file, and return its path.
std::string Saved(std::string_view name, const lull::NamedTensors& tensors);
std::string SavedArray(const lull::Tensor& x);
lull::Tensors ValuesOf(const lull::NamedTensors& tensors);

}  // namespace bench::ops

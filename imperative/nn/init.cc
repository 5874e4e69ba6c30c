#include <cmath>

#include "imperative/core/record.h"
#include "lull/nn.h"

namespace lull::init {

using namespace internal;

namespace {

struct Fans {
  double in, out;
};

Fans FansOf(const Shape& shape) {
  if (shape.rank() < 2)
    Fail<ShapeError>("a weight needs two axes or more, but the shape is ", shape);
  const auto window = static_cast<double>(kernels::Product(graph::Part(shape, 2, shape.rank())));
  return {static_cast<double>(shape[1]) * window, static_cast<double>(shape[0]) * window};
}

}  // namespace

Initializer zeros() {
  return [](const Shape& shape) { return lull::zeros(shape); };
}

Initializer ones() {
  return [](const Shape& shape) { return lull::ones(shape); };
}

Initializer normal(double deviation) {
  return [deviation](const Shape& shape) { return random::normal(shape) * deviation; };
}

Initializer glorot() {
  return [](const Shape& shape) {
    const Call call("init::glorot", Location());
    const auto [in, out] = FansOf(shape);
    return (2 * random::uniform(shape) - 1) * std::sqrt(6 / (in + out));
  };
}

Initializer kaiming() {
  return [](const Shape& shape) {
    const Call call("init::kaiming", Location());
    return random::normal(shape) * std::sqrt(2 / FansOf(shape).in);
  };
}

}  // namespace lull::init

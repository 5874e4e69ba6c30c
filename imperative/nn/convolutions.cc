#include "imperative/core/record.h"
#include "imperative/nn/initializers.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/ops/windows.h"
#include "lull/attention.h"
#include "lull/convolution.h"
#include "lull/nn.h"

namespace lull::nn {

using namespace internal;

namespace {

// The weight is [first, second / groups, window...].
ConvWeights GetWeights(const Parameters& parameters, int64_t first, int64_t second, Dims window,
                       int64_t biases, const ConvOptions& options, LinearOptions linear) {
  const int groups = options.groups;
  if (groups <= 0 || first % groups != 0 || second % groups != 0) {
    Fail<ValueError>(first, " and ", second, " channels do not divide into ", groups, " groups");
  }
  window.insert(window.begin(), {first, second / groups});
  const Shape shape = graph::ToShape(window);
  graph::CheckShape(shape);
  const Initializer uniform = UniformFor(kernels::Product(graph::Part(shape, 1, shape.rank())));
  return {LayerVariable(parameters, "weight", shape, uniform),
          linear.bias ? LayerVariable(parameters, "bias", {biases}, uniform) : Variable(), options};
}

}  // namespace

Conv1d::Conv1d(const Parameters& parameters, int64_t in, int64_t out, int size, ConvOptions sliding,
               LinearOptions linear, Location location) {
  const Call call("nn::Conv1d", location);
  CheckAtLeast("the size", size, 1);
  ConvWeights::operator=(GetWeights(parameters, out, in, {size}, out, sliding, linear));
}

Tensor Conv1d::operator()(Input x) const { return conv1d(x, weight, bias, options); }

Conv2d::Conv2d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
               ConvOptions sliding, LinearOptions linear, Location location) {
  const Call call("nn::Conv2d", location);
  CheckAtLeast("the size", size, 1);
  ConvWeights::operator=(
      GetWeights(parameters, out, in, {size.rows, size.columns}, out, sliding, linear));
}

Tensor Conv2d::operator()(Input x) const { return conv2d(x, weight, bias, options); }

ConvTranspose2d::ConvTranspose2d(const Parameters& parameters, int64_t in, int64_t out,
                                 PerAxis size, ConvOptions sliding, LinearOptions linear,
                                 Location location) {
  const Call call("nn::ConvTranspose2d", location);
  CheckAtLeast("the size", size, 1);
  ConvWeights::operator=(
      GetWeights(parameters, in, out, {size.rows, size.columns}, out, sliding, linear));
}

Tensor ConvTranspose2d::operator()(Input x) const {
  return conv_transpose2d(x, weight, bias, options);
}

}  // namespace lull::nn

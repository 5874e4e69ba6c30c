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
  ConvWeights::operator=(
      GetWeights(parameters, out, in, AlongAxes("the size", size, 1, 1), out, sliding, linear));
}

Tensor Conv1d::operator()(Input x) const { return conv1d(x, weight, bias, options); }

Conv2d::Conv2d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
               ConvOptions sliding, LinearOptions linear, Location location) {
  const Call call("nn::Conv2d", location);
  ConvWeights::operator=(
      GetWeights(parameters, out, in, AlongAxes("the size", size, 2, 1), out, sliding, linear));
}

Tensor Conv2d::operator()(Input x) const { return conv2d(x, weight, bias, options); }

ConvTranspose2d::ConvTranspose2d(const Parameters& parameters, int64_t in, int64_t out,
                                 PerAxis size, ConvOptions sliding, LinearOptions linear,
                                 Location location) {
  const Call call("nn::ConvTranspose2d", location);
  ConvWeights::operator=(
      GetWeights(parameters, in, out, AlongAxes("the size", size, 2, 1), out, sliding, linear));
}

Tensor ConvTranspose2d::operator()(Input x) const {
  return conv_transpose2d(x, weight, bias, options);
}

Conv3d::Conv3d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
               ConvOptions sliding, LinearOptions linear, Location location) {
  const Call call("nn::Conv3d", location);
  ConvWeights::operator=(
      GetWeights(parameters, out, in, AlongAxes("the size", size, 3, 1), out, sliding, linear));
}

Tensor Conv3d::operator()(Input x) const { return conv3d(x, weight, bias, options); }

ConvTranspose3d::ConvTranspose3d(const Parameters& parameters, int64_t in, int64_t out,
                                 PerAxis size, ConvOptions sliding, LinearOptions linear,
                                 Location location) {
  const Call call("nn::ConvTranspose3d", location);
  ConvWeights::operator=(
      GetWeights(parameters, in, out, AlongAxes("the size", size, 3, 1), out, sliding, linear));
}

Tensor ConvTranspose3d::operator()(Input x) const {
  return conv_transpose3d(x, weight, bias, options);
}

}  // namespace lull::nn

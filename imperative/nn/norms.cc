#include <vector>

#include "imperative/core/record.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/ops/normalization.h"
#include "lull/convolution.h"
#include "lull/nn.h"

namespace lull::nn {

using namespace internal;

namespace {

// x in its lane type, once it is seen to be [batch, channels, ...].
Tensor WithChannels(const Input& x, const Variable& weight) {
  const Shape& shape = ShapeOf(x);
  if (shape.rank() < 2 || !RequireEqual(shape[1], weight.shape()[0])) {
    Fail<ShapeError>("x must be [batch, ", weight.shape()[0], ", ...], but its shape is ", shape);
  }
  return Cast(x.tensor(), kernels::LaneOf(NormType(x, weight.dtype())));
}

// One value for each channel, in a form that broadcasts against x.
Tensor PerChannel(const Tensor& values, const Tensor& x) {
  const Shape ones = graph::ToShape(Dims(ShapeOf(x).rank() - 1, 1));
  return Reshape(Cast(values, DTypeOf(x)), graph::WithSize(ones, 0, ShapeOf(values)[0]));
}

// Moves a running statistic towards the batch's.
void Follow(const Variable& running, const Tensor& observed, double momentum) {
  const NoGrad no_grad;
  StateOf(running).Write([&](Node* current) {
    const Tensor old = Cast(Wrap(Handle(current)), DTypeOf(observed));
    const Tensor next = (1 - momentum) * old + momentum * flatten(observed);
    return Handle(NodeOf(Cast(next, current->type.dtype)));
  });
}

}  // namespace

LayerNorm::LayerNorm(const Parameters& parameters, int64_t width, NormOptions options,
                     Location location)
    : epsilon(options.epsilon) {
  const Call call("nn::LayerNorm", location);
  CheckEpsilon(epsilon);
  weight = LayerVariable(parameters, "weight", {width}, init::ones());
  bias = LayerVariable(parameters, "bias", {width}, init::zeros());
}

Tensor LayerNorm::operator()(Input x) const { return layer_norm(x, weight, bias, epsilon); }

RmsNorm::RmsNorm(const Parameters& parameters, int64_t width, NormOptions options,
                 Location location)
    : epsilon(options.epsilon) {
  const Call call("nn::RmsNorm", location);
  CheckEpsilon(epsilon);
  weight = LayerVariable(parameters, "weight", {width}, init::ones());
}

Tensor RmsNorm::operator()(Input x) const { return rms_norm(x, weight, epsilon); }

GroupNorm::GroupNorm(const Parameters& parameters, int64_t group_count, int64_t channels,
                     NormOptions options, Location location)
    : groups(group_count), epsilon(options.epsilon) {
  const Call call("nn::GroupNorm", location);
  CheckEpsilon(epsilon);
  if (groups <= 0 || channels % groups != 0) {
    Fail<ValueError>(channels, " channels do not divide into ", groups, " groups");
  }
  weight = LayerVariable(parameters, "weight", {channels}, init::ones());
  bias = LayerVariable(parameters, "bias", {channels}, init::zeros());
}

Tensor GroupNorm::operator()(Input x) const {
  const Call call("nn::GroupNorm", x);
  const Tensor wide = WithChannels(x, weight);
  const Shape& shape = ShapeOf(x);
  const Size members = graph::CountOf(graph::Part(shape, 1, shape.rank())) / groups;
  const Tensor grouped = Reshape(wide, {shape[0], groups, members.code()});
  const Tensor standard = Reshape(Standardize(grouped, 2, epsilon).value, shape);
  return Cast(standard * PerChannel(weight, wide) + PerChannel(bias, wide),
              NormType(x, weight.dtype()));
}

BatchNorm::BatchNorm(const Parameters& parameters, int64_t channels, BatchNormOptions options,
                     Location location)
    : epsilon(options.epsilon), momentum(options.momentum) {
  const Call call("nn::BatchNorm", location);
  CheckEpsilon(epsilon);
  if (!(momentum >= 0 && momentum <= 1)) {
    Fail<ValueError>("momentum must lie in [0, 1], but is ", momentum);
  }
  weight = LayerVariable(parameters, "weight", {channels}, init::ones());
  bias = LayerVariable(parameters, "bias", {channels}, init::zeros());
  running_mean =
      LayerVariable(parameters, "running_mean", {channels}, init::zeros(), /*trainable=*/false);
  running_var =
      LayerVariable(parameters, "running_var", {channels}, init::ones(), /*trainable=*/false);
  num_batches_tracked = LayerVariable(
      parameters, "num_batches_tracked", {}, [](const Shape& shape) { return zeros(shape, i64); },
      false);
}

Tensor BatchNorm::operator()(Input x, bool training) const {
  const Call call("nn::BatchNorm", x);
  const Tensor wide = WithChannels(x, weight);
  const Shape& shape = ShapeOf(x);
  Tensor scaled;
  if (training) {
    const Size count = graph::CountOf(graph::WithSize(shape, 1, 1));
    if (!RequireAtMost(2, count)) {
      Fail<ShapeError>("training needs two values or more in each channel, but the shape is ",
                       shape);
    }
    std::vector<int> axes = {0};
    for (int axis = 2; axis < shape.rank(); ++axis) axes.push_back(axis);
    const Standardized batch = Standardize(wide, axes, epsilon);
    scaled = batch.value * PerChannel(weight, wide);
    Follow(running_mean, batch.mean(), momentum);
    Follow(running_var, batch.variance(count - 1), momentum);
    Variable batches = num_batches_tracked;
    batches += 1;
  } else {
    // A variance that has overflowed shows as NaN, rather than as zeros.
    const Tensor variance = Cast(running_var, DTypeOf(wide));
    const Tensor scale = Cast(weight, DTypeOf(wide)) / sqrt(variance + epsilon) + 0 * variance;
    scaled = (wide - PerChannel(running_mean, wide)) * PerChannel(scale, wide);
  }
  return Cast(scaled + PerChannel(bias, wide), NormType(x, weight.dtype()));
}

}  // namespace lull::nn

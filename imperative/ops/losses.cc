// Softmax, and losses.
#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "imperative/ops/reducer.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

Tensor Delicate(const Input& x) { return Cast(x.tensor(), DelicateType(DTypeOf(x))); }

// Not max, which refuses an empty axis.
Tensor Peak(const Tensor& x, int axis) { return Reducer(x, axis).Run(Op::kMax, Detach(x)); }

// Less its largest element, which changes no softmax and keeps exp from overflowing.
Tensor Shifted(const Tensor& x, int axis) {
  return Apply(Op::kShift, {NodeOf(x), NodeOf(Peak(x, axis))},
               graph::Axis{AxisIn(ShapeOf(x), axis) - ShapeOf(x).rank()});
}

Tensor Reduce(const Tensor& losses, Reduction reduction, const Operand& count) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? sum(losses) : sum(losses) / count;
}

Tensor ElementwiseLoss(const Input& prediction, const Input& target, Reduction reduction,
                       Tensor (*loss)(const Tensor&, const Tensor&)) {
  if (!RequireEqual(ShapeOf(prediction), ShapeOf(target))) {
    Fail<ShapeError>("the shapes must be equal, but they are ", ShapeOf(prediction), " and ",
                     ShapeOf(target));
  }
  const DType dtype = DelicateType(FloatFor(Promote(DTypeOf(prediction), DTypeOf(target))));
  const DType lane = kernels::LaneOf(dtype);
  const Tensor losses = loss(Cast(prediction.tensor(), lane), Cast(target.tensor(), lane));
  return Cast(Reduce(losses, reduction, ScalarOf(graph::CountOf(ShapeOf(losses)), lane)), dtype);
}

Tensor HardLabelLoss(const Input& logits, const Input& labels, const CrossEntropyOptions& options) {
  const Tensor is_label = MatchLabels(labels.tensor(), ShapeOf(logits)[-1], options.ignore_index);
  const Tensor counts = labels != options.ignore_index;
  return InFloatLanes(Delicate(logits), [&](const Tensor& x) {
    const Tensor shifted = x - Peak(x, -1);
    const Tensor own = sum(where(is_label, shifted, 0), -1);
    const Tensor others = sum(where(is_label, 0, exp(shifted)), -1);
    const Tensor log_total = log(exp(own) + others);
    // The difference would cancel for a confident and right answer, as would its derivative.
    Tensor losses = where(own > -1, log1p(others * exp(-own)), log_total - own);
    if (const double smoothing = options.label_smoothing; smoothing > 0)
      losses = (1 - smoothing) * losses + smoothing * (log_total - mean(shifted, -1));
    return Reduce(where(counts, losses, 0), options.reduction, sum(Cast(counts, DTypeOf(x))));
  });
}

Tensor SoftLabelLoss(const Input& logits, const Input& labels, const CrossEntropyOptions& options) {
  const DType dtype = DelicateType(Promote(DTypeOf(logits), DTypeOf(labels)));
  const DType lane = kernels::LaneOf(dtype);
  const Tensor logs = log_softmax(Cast(logits.tensor(), lane));
  Tensor weights = Cast(labels.tensor(), lane);
  if (const double smoothing = options.label_smoothing; smoothing > 0)
    weights = (1 - smoothing) * weights + smoothing / ScalarOf(ShapeOf(logits)[-1], lane);
  const Tensor losses = sum(weights * where((weights == 0) & isinf(logs), 0, -logs), -1);
  return Cast(Reduce(losses, options.reduction, ScalarOf(graph::CountOf(ShapeOf(losses)), lane)),
              dtype);
}

}  // namespace

Tensor softmax(Input x, int axis) {
  const Call call("softmax", x);
  return InFloatLanes(Delicate(x), [axis](const Tensor& y) {
    const Tensor weights = exp(Shifted(y, axis));
    return weights * (1 / sum(weights, axis, /*keep_dims=*/true));
  });
}

Tensor log_softmax(Input x, int axis) {
  const Call call("log_softmax", x);
  return InFloatLanes(Delicate(x), [axis](const Tensor& y) {
    const Tensor shifted = Shifted(y, axis);
    return shifted - Reducer(y, axis).LogSumOfExp(shifted);
  });
}

Tensor cross_entropy(Input logits, Input labels, CrossEntropyOptions options) {
  const Call call("cross_entropy", logits);
  const Shape& shape = ShapeOf(logits);
  if (!IsFloat(DTypeOf(logits)))
    Fail<ShapeError>("logits must be floats, but they are ", DTypeOf(logits));
  if (DTypeOf(labels) == boolean)
    Fail<ShapeError>("labels must be integers or floats, but they are ", boolean);
  const bool is_soft = IsFloat(DTypeOf(labels));
  if (shape.rank() == 0 ||
      !RequireEqual(ShapeOf(labels), is_soft ? shape : graph::Part(shape, 0, shape.rank() - 1))) {
    Fail<ShapeError>(is_soft ? "labels must be integers, or floats of the logits' shape"
                             : "labels must have the logits' shape without its last axis",
                     ", but the logits are ", shape, " and the labels ", DTypeOf(labels), " ",
                     ShapeOf(labels));
  }
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) {
    Fail<ValueError>("label_smoothing must lie in [0, 1], but is ", smoothing);
  }
  return is_soft ? SoftLabelLoss(logits, labels, options) : HardLabelLoss(logits, labels, options);
}

Tensor mse_loss(Input prediction, Input target, Reduction reduction) {
  const Call call("mse_loss", prediction);
  return ElementwiseLoss(prediction, target, reduction,
                         [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Tensor binary_cross_entropy_with_logits(Input logits, Input target, Reduction reduction) {
  const Call call("binary_cross_entropy_with_logits", logits);
  return ElementwiseLoss(logits, target, reduction, [](const Tensor& x, const Tensor& y) {
    // softplus(x) - x y, arranged so that a confident and right answer does not cancel.
    const Tensor positive = x > 0;
    const Tensor miss = where(positive, 1 - y, -y);
    // An infinite logit that is right costs nothing, where the product would be NaN.
    return where(isinf(x) & (miss == 0), 0, x) * miss + log1p(exp(where(positive, -x, x)));
  });
}

}  // namespace lull

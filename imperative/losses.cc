// Softmax, and losses.
#include "imperative/autocast.h"
#include "imperative/lookup.h"
#include "imperative/promotion.h"
#include "imperative/record.h"

namespace lull {

using namespace internal;

namespace {

Tensor Delicate(const Input& x) { return Cast(x.tensor(), DelicateType(DTypeOf(x))); }

// Less its largest element, which changes no softmax and keeps exp from overflowing.
Tensor Shifted(const Tensor& x, int axis) {
  // Not max, which refuses an empty axis.
  return x - Apply(Op::kMax, {NodeOf(stop_gradient(x))}, int64_t{1} << AxisIn(ShapeOf(x), axis));
}

Tensor SumAlong(const Tensor& x, int axis) { return sum(x, axis, /*keep_dims=*/true); }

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

}  // namespace

Tensor softmax(Input x, int axis) {
  const Call call("softmax", x);
  return InFloatLanes(Delicate(x), [axis](const Tensor& y) {
    const Tensor weights = exp(Shifted(y, axis));
    return weights * (1 / SumAlong(weights, axis));
  });
}

Tensor log_softmax(Input x, int axis) {
  const Call call("log_softmax", x);
  return InFloatLanes(Delicate(x), [axis](const Tensor& y) {
    const Tensor shifted = Shifted(y, axis);
    return shifted - log(SumAlong(exp(shifted), axis));
  });
}

Tensor cross_entropy(Input logits, Input labels, CrossEntropyOptions options) {
  const Call call("cross_entropy", logits);
  const Shape& shape = ShapeOf(logits);
  if (!IsFloat(DTypeOf(logits)))
    Fail<ShapeError>("logits must be floats, but they are ", DTypeOf(logits));
  if (!IsInteger(DTypeOf(labels))) {
    Fail<ShapeError>("labels must be integers, but they are ", DTypeOf(labels),
                     "; for soft labels, take -sum(labels * log_softmax(logits), -1)");
  }
  if (shape.rank() == 0 ||
      !RequireEqual(ShapeOf(labels), graph::Part(shape, 0, shape.rank() - 1))) {
    Fail<ShapeError>(
        "labels must have the logits' shape without its last axis, but the logits are ", shape,
        " and the labels ", ShapeOf(labels));
  }
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) {
    Fail<ValueError>("label_smoothing must lie in [0, 1], but is ", smoothing);
  }
  const Tensor is_label = MatchLabels(labels.tensor(), shape[-1], options.ignore_index);
  const Tensor counts = labels != options.ignore_index;
  return InFloatLanes(Delicate(logits), [&](const Tensor& x) {
    const Tensor shifted = Shifted(x, -1);
    Tensor target = sum(where(is_label, shifted, 0), -1);
    if (smoothing > 0) target = (1 - smoothing) * target + smoothing * mean(shifted, -1);
    const Tensor losses = where(counts, log(sum(exp(shifted), -1)) - target, 0);
    return Reduce(losses, options.reduction, sum(Cast(counts, DTypeOf(x))));
  });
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

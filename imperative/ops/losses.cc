// Softmax, and losses.
#include "imperative/ops/losses.h"

#include <cmath>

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

Tensor ElementwiseLoss(const Input& prediction, const Input& target, Reduction reduction,
                       const auto& loss) {
  if (!RequireEqual(ShapeOf(prediction), ShapeOf(target))) {
    Fail<ShapeError>("the shapes must be equal, but they are ", ShapeOf(prediction), " and ",
                     ShapeOf(target));
  }
  const DType dtype = DelicateType(FloatFor(Promote(DTypeOf(prediction), DTypeOf(target))));
  const DType lane = kernels::LaneOf(dtype);
  const Tensor losses = loss(Cast(prediction.tensor(), lane), Cast(target.tensor(), lane));
  return Cast(ReduceLosses(losses, reduction, ScalarOf(graph::CountOf(ShapeOf(losses)), lane)),
              dtype);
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
    const bool is_weighted = options.weight.defined();
    const Tensor weights = is_weighted ? Cast(options.weight, DTypeOf(x)) : Tensor();
    const Tensor share =
        is_weighted ? sum(where(is_label, weights, 0), -1) : Cast(counts, DTypeOf(x));
    if (is_weighted) losses *= share;
    if (const double smoothing = options.label_smoothing; smoothing > 0) {
      const Tensor uniform = is_weighted ? log_total * mean(weights) - mean(shifted * weights, -1)
                                         : log_total - mean(shifted, -1);
      losses = (1 - smoothing) * losses + smoothing * uniform;
    }
    return ReduceLosses(where(counts, losses, 0), options.reduction,
                        sum(is_weighted ? where(counts, share, 0) : share));
  });
}

Tensor SoftLabelLoss(const Input& logits, const Input& labels, const CrossEntropyOptions& options) {
  const DType dtype = DelicateType(Promote(DTypeOf(logits), DTypeOf(labels)));
  const DType lane = kernels::LaneOf(dtype);
  const Tensor logs = log_softmax(Cast(logits.tensor(), lane));
  Tensor weights = Cast(labels.tensor(), lane);
  if (const double smoothing = options.label_smoothing; smoothing > 0)
    weights = (1 - smoothing) * weights + smoothing / ScalarOf(ShapeOf(logits)[-1], lane);
  if (options.weight.defined()) weights *= Cast(options.weight, lane);
  const Tensor losses = sum(weights * where((weights == 0) & isinf(logs), 0, -logs), -1);
  return Cast(
      ReduceLosses(losses, options.reduction, ScalarOf(graph::CountOf(ShapeOf(losses)), lane)),
      dtype);
}

}  // namespace

Tensor internal::ReduceLosses(const Tensor& losses, Reduction reduction, const Operand& count) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::batch_mean && ShapeOf(losses).rank() > 0)
    return sum(losses) / ScalarOf(ShapeOf(losses)[0], DTypeOf(losses));
  return reduction == Reduction::mean ? sum(losses) / count : sum(losses);
}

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
  if (options.weight.defined() && !RequireEqual(ShapeOf(options.weight), {shape[-1]})) {
    Fail<ShapeError>("the logits are ", shape, ", so the classes' weights cannot have shape ",
                     ShapeOf(options.weight));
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

Tensor huber_loss(Input prediction, Input target, HuberOptions options) {
  const Call call("huber_loss", prediction);
  const double delta = options.delta;
  if (!(delta > 0 && std::isfinite(delta)))
    Fail<ValueError>("delta must be positive and finite, but is ", delta);
  return ElementwiseLoss(
      prediction, target, options.reduction, [delta](const Tensor& x, const Tensor& y) {
        const Tensor miss = x - y;
        return where(abs(miss) < delta, 0.5 * square(miss), delta * (abs(miss) - 0.5 * delta));
      });
}

Tensor kl_div(Input log_probabilities, Input target, KlOptions options) {
  const Call call("kl_div", log_probabilities);
  return ElementwiseLoss(
      log_probabilities, target, options.reduction, [&](const Tensor& x, const Tensor& y) {
        const Tensor weight = options.log_target ? exp(y) : y;
        return where(weight == 0, 0, weight * ((options.log_target ? y : log(y)) - x));
      });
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

// Graves's forward recursion, as one scan over time. A target's states are its labels, with a blank
// before, between and after them.
#include <cmath>

#include "imperative/core/autocast.h"
#include "imperative/ops/lookup.h"
#include "imperative/ops/losses.h"
#include "lull/control_flow.h"

namespace lull {

using namespace internal;

namespace {

// In place of -inf, whose differences are NaN.
constexpr double kImpossible = -1e30;

// With blanks in place of those that do not count.
Tensor CheckedLabels(const Tensor& targets, const Tensor& counts, Size classes, int64_t blank) {
  const Tensor labels =
      CheckedNumbers(where(counts, targets, ScalarOf(blank, i64)), classes, "label", "classes");
  return Checked(labels, counts & (labels == blank), [](int64_t label, int64_t) {
    return graph::Text("a target holds the blank, ", label);
  });
}

// [2 * longest + 1, batch], so that a step from state to state moves whole rows.
Tensor StatesOf(const Tensor& labels, int64_t blank) {
  const Tensor pairs = stack({full(ShapeOf(labels), blank, i64), labels}, -1);
  return transpose(pad(flatten(pairs, 1), {{0, 0}, {0, 1}}, blank));
}

// For each state, what the one so far before it has.
Tensor Earlier(const Tensor& x, int64_t gap, HostNumber outside) {
  return SliceAxis(pad(x, {{gap, 0}, {0, 0}}, outside), 0, 0, ShapeOf(x)[0]);
}

Tensor CtcLosses(const Tensor& logs, const Tensor& states, const Tensor& times,
                 const Tensor& ends) {
  const Tensor may_skip = states != Earlier(states, 2, -1);  // Never from blank to blank.
  const Tensor places =
      states + IotaAlong(ShapeOf(states), 1, i64) * ScalarOf(ShapeOf(logs)[2], i64);
  // The sums grow with the time, and f32 would lose their differences, which are the gradient.
  const Tensor emitted = maximum(Cast(TakeChecked(logs, places, 1, 2), f64), kImpossible);
  const Tensor index = IotaAlong(ShapeOf(states), 0, i64);
  const auto advance = [&](const Tensors& items, const Tensors& before) {
    const Tensor &stays = before[0], steps = Earlier(stays, 1, kImpossible),
                 skips = where(may_skip, Earlier(stays, 2, kImpossible), kImpossible);
    const Tensor peak = Detach(maximum(maximum(stays, steps), skips));
    const Tensor total = log(exp(stays - peak) + exp(steps - peak) + exp(skips - peak)) + peak;
    return LoopResult{{}, {where(items[1] < times, maximum(total + items[0], kImpossible), stays)}};
  };
  const Tensor start = where(index == 0, zeros(ShapeOf(states), f64), kImpossible);
  const Tensor last =
      scan(advance, {emitted, IotaAlong({ShapeOf(logs)[0]}, 0, i64)}, {start}).states[0];
  return -logsumexp(where((index == ends) | (index == ends - 1), last, kImpossible), 0);
}

}  // namespace

Tensor ctc_loss(Input log_probabilities, Input targets, Input input_lengths, Input target_lengths,
                CtcOptions options) {
  const Call call("ctc_loss", log_probabilities);
  const Shape& shape = ShapeOf(log_probabilities);
  if (shape.rank() != 3 || ShapeOf(targets).rank() != 2 ||
      !RequireEqual(ShapeOf(targets)[0], shape[1]) ||
      !RequireEqual(ShapeOf(input_lengths), {shape[1]}) ||
      !RequireEqual(ShapeOf(target_lengths), {shape[1]})) {
    Fail<ShapeError>(
        "it needs [time, batch, classes], [batch, longest], [batch] and [batch], but "
        "the shapes are ",
        shape, ", ", ShapeOf(targets), ", ", ShapeOf(input_lengths), " and ",
        ShapeOf(target_lengths));
  }
  if (options.blank < 0 || !RequireAtMost(options.blank, Size(shape[2]) - 1))
    Fail<ValueError>("the blank is ", options.blank, ", but there are ", Size(shape[2]),
                     " classes");
  const Tensor times = CheckedLengths(input_lengths.tensor(), shape[0]);
  const Tensor lengths = CheckedLengths(target_lengths.tensor(), ShapeOf(targets)[1]);
  const Tensor counts = IotaAlong(ShapeOf(targets), 1, i64) < expand_dims(lengths, 1);
  const Tensor labels = CheckedLabels(targets.tensor(), counts, shape[2], options.blank);
  const Tensor given = Cast(log_probabilities.tensor(), DelicateType(DTypeOf(log_probabilities)));
  return InFloatLanes(given, [&](const Tensor& logs) {
    const Tensor all =
        Cast(CtcLosses(logs, StatesOf(labels, options.blank), times, 2 * lengths), DTypeOf(logs));
    const Tensor losses = where(all > -kImpossible / 2, options.zero_infinity ? 0 : HUGE_VAL, all);
    return ReduceLosses(
        options.reduction == Reduction::mean ? losses / maximum(lengths, 1) : losses,
        options.reduction, ScalarOf(shape[1], DTypeOf(logs)));
  });
}

}  // namespace lull

// Their classes are on axis 1.
#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

OpDefinition LikelihoodLoss(bool takes_logits) {
  const auto build = [takes_logits](Builder& node) -> Action {
    return [takes_logits, ignored = node.Int("ignore_index", INT64_MIN),
            reduction = node.Choice("reduction", {"mean", "sum", "none"})](const Inputs& x) {
      const Tensor logs = takes_logits ? log_softmax(x.tensor(0), 1) : x.tensor(0);
      const Tensor counts = x.tensor(1).to(i64) != ignored, given = where(counts, x.tensor(1), 0);
      // Out of range, where a lookup would count from the end.
      const Tensor labels = where(given < 0, x[0].size(1), given);
      const Tensor weights =
          where(counts, x[2].defined() ? take(x.tensor(2), labels) : ones({}, logs.dtype()), 0);
      const Tensor losses =
          where(counts, -squeeze(take_along_axis(logs, expand_dims(labels, 1), 1), 1) * weights, 0);
      return Values{reduction == 0   ? sum(losses) / sum(weights)
                    : reduction == 1 ? sum(losses)
                                     : losses,
                    logs};
    };
  };
  return {2, 3, build};
}

}  // namespace

void AddLosses(OpTable& ops) {
  ops.insert({
      {"NegativeLogLikelihoodLoss", LikelihoodLoss(/*takes_logits=*/false)},
      {"SoftmaxCrossEntropyLoss", LikelihoodLoss(/*takes_logits=*/true)},
  });
}

}  // namespace lull::onnx::detail

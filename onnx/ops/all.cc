#include <algorithm>
#include <numeric>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {

const OpTable& AllOps() {
  static const OpTable& table = *[] {
    auto* ops = new OpTable;
    for (const auto add :
         {AddElementwiseOps, AddActivations, AddShapeOps, AddCreationOps, AddIndexingOps,
          AddReductions, AddProducts, AddQuantizedOps, AddConvolutions, AddPools, AddNorms,
          AddAttentionOps, AddResamplingOps, AddRecurrentOps, AddLosses, AddSignalOps,
          AddDetectionOps, AddControlFlow, AddSequenceOps})
      add(*ops);
    return ops;
  }();
  return table;
}

Tensor AlongAxis(const Tensor& x, int axis, int rank) {
  if (Value(x).rank() != 1) return x;
  Ints shape(std::max(rank - axis, 1), 1);
  shape[0] = x.size(0);
  return reshape(x, shape);
}

Tensor Moved(const Tensor& x, int from, int to) {
  const Value value = x;
  Ints order(value.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + value.axis(from));
  order.insert(order.begin() + value.axis(to), value.axis(from));
  return transpose(x, order);
}

Ints AxesOf(const Value& x, const std::optional<Ints>& given) {
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!given) return axes;
  axes.clear();
  for (const int64_t axis : *given) {
    if (std::ranges::count(axes, x.axis(axis)) > 0)
      Fail<ShapeError>("axis ", axis, " is named twice");
    axes.push_back(x.axis(axis));
  }
  return axes;
}

Tensor SoftmaxAxis::Apply(Tensor (*op)(Input, int), const Value& x) const {
  const int own = x.axis(axis);
  if (!flattens || own == x.rank() - 1) return op(x.tensor(), own);
  return reshape(op(flatten(x.tensor(), own), own), x.open_shape());
}

}  // namespace lull::onnx::detail

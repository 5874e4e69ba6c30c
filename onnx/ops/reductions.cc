#include <algorithm>
#include <cmath>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

using Reducer = Tensor (*)(Input x, const Axes& axes, bool keep_dims);

// ONNX gives the extreme of nothing a value.
template <bool kIsMax>
Tensor Extreme(Input x, const Axes& axes, bool keep_dims) {
  const Tensor& y = x.tensor();
  if (std::ranges::count(Value(y).open_shape(), 0) == 0)
    return kIsMax ? max(y, axes, keep_dims) : min(y, axes, keep_dims);
  const Shape shape = sum(y, axes, keep_dims).shape();
  if (IsFloat(y.dtype())) return full(shape, kIsMax ? -HUGE_VAL : HUGE_VAL, y.dtype());
  const int64_t most = y.dtype() == boolean ? 1
                       : y.dtype() == u8    ? UINT8_MAX
                                            : INT64_MAX >> (64 - 8 * BytesOf(y.dtype()));
  return full(shape, !kIsMax ? most : y.dtype() <= u8 ? 0 : -most - 1, y.dtype());
}

Tensor Average(Input x, const Axes& axes, bool keep_dims) {
  return mean(IsFloat(x.tensor().dtype()) ? x.tensor() : x.tensor().to(f64), axes, keep_dims);
}

// Shapes are multiplied up and compared, one element at a time.
Value FoldedOnHost(const Value& x, HostFunction step, bool keep_dims) {
  if (step == nullptr || x.known() == nullptr || x.rank() != 1 || x.size(0) == 0) return {};
  Value total = Sliced(x, 0, 0, 1);
  for (int64_t i = 1; i < x.size(0) && total.defined(); ++i)
    total = OnHost({total, Sliced(x, 0, i, 1)}, x.dtype(), step);
  return keep_dims || !total.defined() ? total : Reshaped(total, {});
}

OpDefinition Reduce(Reducer reduce, HostFunction step = nullptr) {
  const auto build = [=](Builder& node) -> Action {
    return [=, attribute = node.List("axes"), keeps = node.Flag("keepdims", true),
            empty_means_none = node.Flag("noop_with_empty_axes")](const Inputs& x) {
      std::optional<Ints> given = ListFrom(attribute, x[1]).value_or(Ints());
      if (given->empty() && !empty_means_none) given.reset();
      const Ints axes = AxesOf(x[0], given);
      const Value known = axes.empty() ? Value() : FoldedOnHost(x[0], step, keeps);
      return known.defined() ? known : reduce(x.tensor(0), axes, keeps).to(x[0].dtype());
    };
  };
  return {1, 2, build};
}

OpDefinition PlaceOf(Tensor (*find)(Input, int)) {
  const auto build = [find](Builder& node) -> Action {
    return [find, given = node.Int("axis", 0), keeps = node.Flag("keepdims", true),
            is_last = node.Flag("select_last_index")](const Inputs& x) {
      const int axis = x[0].axis(given);
      const Tensor place = is_last ? x[0].size(axis) - 1 - find(flip(x.tensor(0), axis), axis)
                                   : find(x.tensor(0), axis);
      return keeps ? expand_dims(place, axis) : place;
    };
  };
  return {1, 1, build};
}

OpDefinition Running(Tensor (*accumulate)(Input, int), int identity) {
  const auto build = [=](Builder& node) -> Action {
    return
        [=, excludes = node.Flag("exclusive"), reverses = node.Flag("reverse")](const Inputs& x) {
          const int axis = x[0].axis(x[1].integer());
          Tensor y = reverses ? flip(x.tensor(0), axis) : x.tensor(0);
          if (excludes)
            y = where(AlongAxis(arange(y.size(axis)), axis, x[0].rank()) == 0, identity,
                      roll(y, 1, axis));
          y = accumulate(y, axis).to(x[0].dtype());
          return reverses ? flip(y, axis) : y;
        };
  };
  return {2, 2, build};
}

}  // namespace

void AddReductions(OpTable& ops) {
  using A = const Axes&;
  using E = const Exact*;
  ops.insert({
      {"ReduceSum", Reduce(sum, [](E e) { return e[0] + e[1]; })},
      {"ReduceProd", Reduce(prod, [](E e) { return e[0] * e[1]; })},
      {"ReduceMax", Reduce(Extreme<true>, Larger)},
      {"ReduceMin", Reduce(Extreme<false>, Smaller)},
      {"ReduceMean", Reduce(Average)},
      {"ReduceL2", Reduce(l2_norm)},
      {"ReduceLogSumExp", Reduce(logsumexp)},
      {"ReduceL1", Reduce([](Input x, A axes, bool keeps) { return sum(abs(x), axes, keeps); })},
      {"ReduceLogSum",
       Reduce([](Input x, A axes, bool keeps) { return log(sum(x, axes, keeps)); })},
      {"ReduceSumSquare",
       Reduce([](Input x, A axes, bool keeps) { return sum(square(x), axes, keeps); })},
      {"ArgMax", PlaceOf(argmax)},
      {"ArgMin", PlaceOf(argmin)},
      {"CumSum", Running(cumsum, 0)},
      {"CumProd", Running(cumprod, 1)},
  });
}

}  // namespace lull::onnx::detail

// The steps of reductions, and the forms of them that stay accurate and in range.
#pragma once

#include "imperative/core/record.h"

namespace lull::internal {

// The axes of one reduction. Its steps keep their dims, so that they broadcast against the input.
class Reducer {
 public:
  Reducer(const Input& x, const Axes& axes);

  bool covers(int axis) const { return axes_.contains(axis); }
  Size count() const { return count_; }

  Tensor Run(Op op, const Tensor& x) const { return Apply(op, {NodeOf(x)}, axes_); }
  Tensor Sum(const Tensor& x) const { return Run(Op::kSum, x); }
  Tensor Mean(const Tensor& x) const { return Sum(x) / ScalarOf(count_, DTypeOf(x)); }
  Tensor Finish(const Tensor& result, bool keep_dims) const {
    return keep_dims ? result : Reshape(result, graph::ToShape(kept_));
  }

  // The rest take f32 or f64.

  // A power of two whose product with x has squares that neither overflow nor vanish beside
  // `floor`. It is 1 for ordinary values, and has no derivative.
  Tensor SafeScale(const Tensor& x, double floor = 0) const;

  // A rounded mean may miss by more than the elements differ, so a second pass corrects it.
  struct Spread {
    Tensor scale;    // Undefined if there is none.
    Tensor origin;   // The rounded mean, which has no derivative.
    Tensor offsets;  // From there, times the scale.
    Tensor shift;    // Their mean.
    Tensor squares;  // The sum of those of `offsets - shift`.
  };
  // With a floor, it takes a SafeScale.
  Spread SpreadOf(const Tensor& x, std::optional<double> floor) const;

  // log(sum(exp(x))), where the largest x is 0. The others count even if they are far below that.
  Tensor LogSumOfExp(const Tensor& x) const;

 private:
  graph::AxisSet axes_;
  Size count_ = 1;
  Dims kept_;
};

}  // namespace lull::internal

// Goes through a stack of matrices.
#include "kernels/cpu/linalg/linalg.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

// The operands of the batch's elements, in order.
class BatchCursor {
 public:
  BatchCursor(const LinalgKernel& kernel, const Frame& frame, int64_t first)
      : kernel_(kernel),
        bytes_(SizeOf(kernel.dtype)),
        index_(kernel.batch.size()),
        at_{kernel.a.address.In(frame), kernel.b ? kernel.b->address.In(frame) : nullptr,
            kernel.out.In(frame) + first * kernel.out_elements * bytes_} {
    for (size_t axis = index_.size(); first > 0; first /= kernel.batch[axis]) {
      --axis;
      Move(axis, first % kernel.batch[axis]);
    }
  }

  LinalgOperands Next() {
    const LinalgOperands current = at_;
    at_.out += kernel_.out_elements * bytes_;
    for (size_t axis = index_.size(); axis-- > 0;) {
      const bool wraps = index_[axis] + 1 == kernel_.batch[axis];
      Move(axis, wraps ? -index_[axis] : 1);
      if (!wraps) break;
    }
    return current;
  }

 private:
  void Move(size_t axis, int64_t steps) {
    index_[axis] += steps;
    at_.a += steps * kernel_.a.strides[axis] * bytes_;
    if (kernel_.b) at_.b += steps * kernel_.b->strides[axis] * bytes_;
  }

  const LinalgKernel& kernel_;
  const int64_t bytes_;
  Dims index_;
  LinalgOperands at_;
};

// The product of the pivots has an exponent of its own, since it may leave the range on its way.
template <class T>
T Determinant(LinalgKernel::Routine routine, const Matrix& lu, int64_t n) {
  const auto* elements = reinterpret_cast<const T*>(lu.data);
  double product = 1;
  int exponent = 0;
  const auto in_range = [&](double x) {
    if (std::abs(x) > 0x1p-500 && std::abs(x) < 0x1p500) return x;
    int power = 0;
    x = std::frexp(x, &power);
    exponent += std::isfinite(x) ? power : 0;
    return x;
  };
  for (int64_t i = 0; i < n; ++i) {
    const T* column = elements + i * lu.column_stride;
    product = in_range(product * in_range(column[i * lu.row_stride]));
    const T scale = column[(n + LinalgKernel::kScales) * lu.row_stride];
    if (scale != 1) exponent -= std::ilogb(scale);
    if (std::signbit(column[(n + LinalgKernel::kSigns) * lu.row_stride])) product = -product;
  }
  if (exponent != 0 && std::isnormal(std::ldexp(product, exponent)))
    product = std::ldexp(product, std::exchange(exponent, 0));
  if (routine == LinalgKernel::kLogDeterminant)
    return static_cast<T>(std::log(std::abs(product)) + exponent * M_LN2);
  if (routine == LinalgKernel::kDeterminantSign)
    return static_cast<T>(product > 0 ? 1 : product < 0 ? -1 : product + 0.0);
  return static_cast<T>((exponent == 0 ? product : std::ldexp(product, exponent)) + 0.0);
}

template <class T>
Executable BindDeterminants(const LinalgKernel& kernel) {
  return OverRanges(Product(kernel.batch), 10 + 2 * static_cast<double>(kernel.rows),
                    [kernel](const Frame& frame, int64_t begin, int64_t end) {
                      Matrix lu = LayoutOf(kernel.a);
                      for (BatchCursor cursor(kernel, frame, begin); begin < end; ++begin) {
                        const LinalgOperands at = cursor.Next();
                        lu.data = const_cast<std::byte*>(at.a);
                        *reinterpret_cast<T*>(at.out) =
                            Determinant<T>(kernel.mode.routine, lu, kernel.rows);
                      }
                    });
}

// Roughly, for one matrix.
double MultiplyAdds(const LinalgKernel& kernel) {
  const auto m = static_cast<double>(kernel.rows), n = static_cast<double>(kernel.columns);
  const bool iterates =
      kernel.mode.routine == LinalgKernel::kEigh || kernel.mode.routine == LinalgKernel::kSvd;
  if (kernel.mode.routine == LinalgKernel::kSolve) return m * m * (m + n);
  return kernel.b ? m * m * n : m * n * n * (iterates ? 20 : 1);
}

}  // namespace

Executable BindKernel(const LinalgKernel& kernel) {
  if (kernel.mode.routine >= LinalgKernel::kDeterminant)
    return kernel.dtype == f32 ? BindDeterminants<float>(kernel) : BindDeterminants<double>(kernel);
  const int64_t count = Product(kernel.batch);
  if (std::max(kernel.rows, kernel.b ? 0 : kernel.columns) > LinalgKernel::kMaxSmallSide ||
      kernel.columns > LinalgKernel::kMaxSmallColumns) {
    return OverRanges(count, 500 + 0.05 * MultiplyAdds(kernel), LapackScratchBytes(kernel),
                      [kernel](const Frame& frame, int64_t begin, int64_t end, std::byte* scratch) {
                        for (BatchCursor cursor(kernel, frame, begin); begin < end; ++begin)
                          RunWithLapack(kernel, cursor.Next(), scratch);
                      });
  }
  const LaneMethod method = LaneMethodFor(kernel.dtype);
  return OverRanges(DivideRoundingUp(count, method.lanes), 30 + 3 * MultiplyAdds(kernel),
                    [=](const Frame& frame, int64_t begin, int64_t end) {
                      std::array<LinalgOperands, kMaxMatricesInLanes> operands;
                      BatchCursor cursor(kernel, frame, begin * method.lanes);
                      for (; begin < end; ++begin) {
                        const int64_t lanes = std::min(method.lanes, count - begin * method.lanes);
                        for (int64_t i = 0; i < lanes; ++i) operands[i] = cursor.Next();
                        method.run(kernel, operands.data(), lanes);
                      }
                    });
}

}  // namespace lull::kernels::cpu

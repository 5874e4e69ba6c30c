#include <mutex>

#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/complex_math.h"
#include "imperative/ops/quantized.h"
#include "imperative/ops/sparse_math.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

// a times the matrix b or its transpose, with a's leading axes as the rows of one product.
Tensor TimesMatrix(const Tensor& a, const Tensor& b, graph::Matmul matmul) {
  const Shape& shape = ShapeOf(a);
  if (shape.rank() == 2) return Apply(Op::kMatmul, {NodeOf(a), NodeOf(b)}, matmul);
  const int last = shape.rank() - 1;
  const Tensor rows = Reshape(a, {graph::CountOf(graph::Part(shape, 0, last)).code(), shape[last]});
  const Tensor product = Apply(Op::kMatmul, {NodeOf(rows), NodeOf(b)}, matmul);
  return Reshape(product, graph::WithSize(shape, last, ShapeOf(product)[1]));
}

bool IsQuantizedMatrix(const Tensor& x) {
  return QuantizedOf(NodeOf(x)) != nullptr && ShapeOf(x).rank() == 2;
}

// x times the matrix or its transpose, if that is quantized or a pending transpose of such a one.
Tensor TimesPacked(const Tensor& x, const Tensor& matrix, bool is_transposed,
                   const ProductTypes& types) {
  if (IsQuantizedMatrix(matrix)) return TimesQuantized(x, matrix, is_transposed, types);
  const Node* const view = NodeOf(matrix);
  if (view->op != Op::kTranspose || view->tracked ||
      view->attribute != Attribute(graph::Order(Dims{1, 0})))
    return {};
  std::unique_lock lock(graph::GraphMutex());
  const Tensor source = view->inputs.empty() ? matrix : Wrap(Handle(view->inputs[0]));
  lock.unlock();
  if (!IsQuantizedMatrix(source)) return {};
  // A transpose that has been computed is dense, and a flush must not change the result.
  return TimesQuantized(x, source, !is_transposed, types, /*may_round=*/false);
}

Tensor Multiply(const Input& a, const Input& b, std::optional<DType> result) {
  const Call call("matmul", a);
  const Shape& left = ShapeOf(a);
  const Shape& right = ShapeOf(b);
  if (left.rank() == 0 || right.rank() == 0) {
    Fail<ShapeError>("both sides need an axis, but the shapes are ", left, " and ", right);
  }
  if (!RequireEqual(left[-1], right[right.rank() == 1 ? -1 : -2])) {
    Fail<ShapeError>("the inner sizes must match, but the shapes are ", left, " and ", right);
  }
  const ProductTypes types(Promote(DTypeOf(a), DTypeOf(b)), result);
  const DType dtype = types.result;
  if (IsComplex(types.sums)) {
    const auto times = [](const Tensor& x, const Tensor& y) { return matmul(x, y); };
    return Cast(ComplexProduct(a, b, types.sums, times), dtype);
  }
  if (a.tensor().storage() == Storage::csr && right.rank() <= 2) {
    return Cast(CsrTimesDense(a.tensor(), types.Term(b.tensor())), dtype);
  }
  if (const Tensor product = TimesPacked(a.tensor(), b.tensor(), false, types); product.defined())
    return Cast(product, dtype);
  if (IsQuantizedMatrix(a.tensor())) {
    const auto turned = [&](const Tensor& x) {
      return right.rank() == 1 ? x : swapaxes(x, -1, -2);
    };
    return Cast(turned(TimesQuantized(turned(b.tensor()), a.tensor(), true, types)), dtype);
  }
  const Tensor y = types.Factor(b.tensor()), x = types.Factor(a.tensor());
  const graph::Matmul matmul{.dtype = types.Recorded(), .tf32 = types.InTf32(Tf32::all, x)};
  if (right.rank() == 1) return Cast(squeeze(TimesMatrix(x, expand_dims(y, 1), matmul), -1), dtype);
  if (right.rank() == 2) return Cast(TimesMatrix(x, y, matmul), dtype);
  if (left.rank() > 1) return Cast(Apply(Op::kMatmul, {NodeOf(x), NodeOf(y)}, matmul), dtype);
  return Cast(squeeze(Apply(Op::kMatmul, {NodeOf(expand_dims(x, 0)), NodeOf(y)}, matmul), -2),
              dtype);
}

}  // namespace

Tensor matmul(Input a, Input b) { return Multiply(a, b, std::nullopt); }

Tensor matmul(Input a, Input b, DType result) { return Multiply(a, b, result); }

Tensor linear(Input x, Input weight, const Tensor& bias, std::optional<DType> result) {
  const Call call("linear", x);
  const Shape& shape = ShapeOf(weight);
  if (shape.rank() != 2 || ShapeOf(x).rank() == 0 || !RequireEqual(ShapeOf(x)[-1], shape[1])) {
    Fail<ShapeError>("x must be [..., in] and the weight [out, in], but the shapes are ",
                     ShapeOf(x), " and ", shape);
  }
  DType dtype = Promote(DTypeOf(x), DTypeOf(weight));
  if (bias.defined()) {
    if (!RequireEqual(ShapeOf(bias), Shape{shape[0]})) {
      Fail<ShapeError>("the weight's shape is ", shape, ", so the bias cannot have shape ",
                       ShapeOf(bias));
    }
    dtype = Promote(dtype, DTypeOf(bias));
  }
  const ProductTypes types(dtype, result);
  if (IsComplex(types.sums)) {
    const Tensor whole = matmul(x, transpose(weight), types.sums);
    return Cast(bias.defined() ? whole + bias : whole, types.result);
  }
  Tensor product = TimesPacked(x.tensor(), weight.tensor(), /*is_transposed=*/true, types);
  if (!product.defined()) {
    product = TimesMatrix(types.Factor(x.tensor()), types.Factor(weight.tensor()),
                          {types.Recorded(bias.defined()), /*transposes_b=*/true,
                           types.InTf32(Tf32::all, x.tensor())});
  }
  return Cast(bias.defined() ? types.Biased(product, bias) : product, types.result);
}

}  // namespace lull

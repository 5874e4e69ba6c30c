#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

Action BuildGemm(Builder& node) {
  return [alpha = node.Float("alpha", 1), beta = node.Float("beta", 1),
          turns_a = node.Flag("transA"), turns_b = node.Flag("transB")](const Inputs& x) {
    if (x[0].rank() != 2 || x[1].rank() != 2) Fail<ShapeError>("it needs two matrices");
    const Tensor a = turns_a ? transpose(x.tensor(0)) : x.tensor(0);
    Tensor y = turns_b ? linear(a, x.tensor(1)) : matmul(a, x.tensor(1));
    const DType dtype = y.dtype();
    if (alpha != 1) y *= alpha;
    if (x[2].defined() && beta != 0) y += beta == 1 ? x.tensor(2) : beta * x.tensor(2);
    return y.to(dtype);
  };
}

Action BuildEinsum(Builder& node) {
  const Names texts = node.Texts("equation");
  if (texts.size() != 1) node.Refuse("without equation");
  return [texts](const Inputs& x) {
    Tensors operands(x.size());
    for (size_t i = 0; i < x.size(); ++i) operands[i] = x.tensor(i);
    return einsum(texts[0], operands).to(x[0].dtype());
  };
}

}  // namespace

void AddProducts(OpTable& ops) {
  ops.insert({
      {"MatMul", Plain(2, 2, [](const Inputs& x) { return matmul(x.tensor(0), x.tensor(1)); })},
      {"Gemm", {2, 3, BuildGemm}},
      {"Einsum", {1, kAnyNumber, BuildEinsum}},
      {"Det", Plain(1, 1, [](const Inputs& x) { return linalg::det(x.tensor(0)); })},
  });
}

}  // namespace lull::onnx::detail

// A CSR matrix times a dense one, and its two transposes. Each is linear in its two float operands.
#include <array>

#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::SparseKernel;

SparseKernel::Part SparseResult(Value y) { return y.Attr<SparseProduct>().result; }

// After the columns and the offsets come the parts other than the result, in order.
int OperandFor(int64_t part, int64_t result) {
  return static_cast<int>(2 + part - (part > result ? 1 : 0));
}

Value PartOf(Value y, int64_t part) {
  return part == SparseResult(y) ? y : y[OperandFor(part, SparseResult(y))];
}

Value PullSparseProduct(Value y, Value cotangent, int i) {
  const int64_t wanted = i - 2 + (i - 2 >= SparseResult(y) ? 1 : 0);
  std::array operands = {y[0], y[1], y, y};
  for (int64_t part = 0; part < 3; ++part) {
    if (part != wanted)
      operands[OperandFor(part, wanted)] = part == SparseResult(y) ? cotangent : PartOf(y, part);
  }
  return Emit(Op::kSparseProduct, y[i].type(), operands,
              SparseProduct{static_cast<SparseKernel::Part>(wanted)});
}

// Where only the dense side varies, the elements stand side by side in it.
Value BatchProduct(const Batch& x) {
  if (SparseResult(x.y) == SparseKernel::kValues || x.Varies(0) || x.Varies(1) || x.Varies(2))
    return BatchOneByOne(x);
  return x.RepeatFolded({x[0], x[1], x[2], Fold(x[3], 1)}, 1);
}

auto DescribeSparseProduct(Value y, Views x, const kernels::View& out) {
  const Shape dense = PartOf(y, SparseKernel::kDense).shape();
  SparseKernel kernel{.result = SparseResult(y),
                      .dtype = y.dtype(),
                      .rows = y[1].shape()[0] - 1,
                      .inner = dense[0],
                      .width = dense[1],
                      .capacity = y[0].shape()[0],
                      .columns = x[0]->address,
                      .offsets = x[1]->address};
  for (int part = 0; part < 3; ++part) {
    kernel.parts[part] =
        part == kernel.result ? out.address : x[OperandFor(part, kernel.result)]->address;
  }
  return kernel;
}

bool FitsSparseProduct(Value y) {
  const Shape product = {y[1].shape()[0] - 1, PartOf(y, SparseKernel::kDense).shape()[-1]};
  return PartOf(y, SparseKernel::kValues).shape() == y[0].shape() &&
         PartOf(y, SparseKernel::kProduct).shape() == product;
}

constexpr auto kSparseOps = std::to_array<OpRules>({
    {.op = Op::kSparseProduct,
     .name = "sparse_matmul",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<SparseProduct>,
     .is_pure = Always,
     .is_batchable = Never,
     .worth_keeping = true,
     .zero_without_terms = true,
     .fits = FitsSparseProduct,
     .pullback = PullSparseProduct,
     .batch = BatchProduct,
     .kernel = kKernel<DescribeSparseProduct>},
});

}  // namespace

std::span<const OpRules> SparseOps() { return kSparseOps; }

}  // namespace lull::graph

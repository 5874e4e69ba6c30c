// The rows of reductions, scans, sorting and searching.
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

Tensors Both(TopK top) { return {std::move(top.values), std::move(top.indices)}; }

// clang-format off
constexpr Row kRows[] = {
  {"sum all", "N", "f32 f64 bf16 i32 u8 bool backward", OP(sum(a)), "a.sum()", "a.sum()"},
  {"sum rows", "RxC", kNumbers, OP(sum(a, 1)), "a.sum(1)", "a.sum(1)"},
  {"sum columns", "RxC", kNumbers, OP(sum(a, 0)), "a.sum(0)", "a.sum(0)"},
  {"sum channels", "Bx32xHxH", "f32 backward", OP(sum(a, {0, 2, 3})), "a.sum((0, 2, 3))", "a.sum((0, 2, 3))"},
  {"prod", "pos:KxKx7", "f32 f64 backward", OP(prod(a, 2)), "a.prod(2)", "a.prod(2)"},
  {"prod integers", "KxKx7", "i32 u8", OP(prod(a, 2)), "a.prod(2)", "a.prod(2)"},
  {"cumsum all", "pos:N", "f64 i32 bool", OP(cumsum(a, 0)), "a.cumsum(0)", "a.cumsum(0)"},
  {"cumsum rows", "RxC", kNumbers, OP(cumsum(a, 1)), "a.cumsum(1)", "a.cumsum(1)"},
  {"cumsum columns", "RxC", "f32 f64 i64 backward", OP(cumsum(a, 0)), "a.cumsum(0)", "a.cumsum(0)"},
  {"cumprod", "pos:KxKx7", kFloats, OP(cumprod(a, 2)), "a.cumprod(2)", "a.cumprod(2)"},

  {"max all", "N", kNumbers, OP(max(a)), "a.amax()", "a.max()"},
  {"max rows", "RxC", kNumbers, OP(max(a, 1)), "a.amax(1)", "a.max(1)"},
  {"min columns", "RxC", kNumbers, OP(min(a, 0)), "a.amin(0)", "a.min(0)"},
  {"argmax all", "N", "f32 i64", OP(argmax(a)), "a.argmax()", "a.argmax()"},
  {"argmax rows", "RxC", kNumbersForward, OP(argmax(a, 1)), "a.argmax(1)", "a.argmax(1)"},
  {"argmin columns", "RxC", kNumbersForward, OP(argmin(a, 0)), "a.argmin(0)", "a.argmin(0)"},

  {"mean rows", "RxC", kFloats, OP(mean(a, 1)), "a.mean(1)", "a.mean(1)"},
  {"l2_norm rows", "RxC", kFloats, OP(l2_norm(a, 1)), "a.norm(dim=1)", "np.linalg.norm(a, axis=1)"},
  {"logsumexp rows", "RxC", kFloats, OP(logsumexp(a, 1)), "a.logsumexp(1)"},
  {"var rows", "RxC", kFloats, OP(var(a, 1)), "a.var(1, correction=0)", "a.var(1)"},
  {"stddev columns", "RxC", kFloats, OP(stddev(a, 0)), "a.std(0, correction=0)", "a.std(0)"},
  {"any_of rows", "RxC", "bool f32 u8", OP(any_of(a, 1)), "a.any(1).bool()", "a.any(1)"},
  {"all_of columns", "RxC", "bool f32 u8", OP(all_of(a, 0)), "a.all(0).bool()", "a.all(0)"},
  {"allclose", "N", kFloatsForward, OP(static_cast<double>(allclose(a, a))), "a.allclose(a)", "np.allclose(a, a)"},

  {"sort all", "KxK", "f32 f64 i64", OP(sort(flatten(a))), "a.flatten().sort().values", "np.sort(a, None)"},
  {"sort rows", "RxC", kNumbers, OP(sort(a)), "a.sort(stable=True).values", "np.sort(a)"},
  {"sort columns", "KxK", "f32", OP(sort(a, 0)), "a.sort(0).values", "np.sort(a, 0)"},
  {"argsort rows", "RxC", kNumbersForward, OP(argsort(a)), "a.argsort(stable=True)", "a.argsort(stable=True)"},
  {"topk", "RxC", "f32 f64 backward", OP(Both(topk(a, 2))), "tuple(a.topk(2))"},
  // These types have many ties, whose indices PyTorch gives in no fixed order.
  {"topk values", "RxC", "bf16 i32 u8", OP(topk(a, 3).values), "a.topk(3).values"},
  {"nonzero", "RxC", "bool f32 u8", OP(nonzero(a)), "a.nonzero().contiguous()", "dense(np.argwhere(a))"},
  {"unique", "KxK", "f32 f64 bf16 i64 u8", OP(unique(a)), "a.unique()", "np.unique(a)"},
  {"unique_all", "KxK", "f32 i64", OP(unique_all(a).inverse), "a.unique(return_inverse=True)[1]"},
  {"bincount", "i64<1000:N", "i64", OP(bincount(a)), "a.bincount()", "np.bincount(a)"},
};
// clang-format on

}  // namespace

Rows ReductionRows() { return kRows; }

}  // namespace bench::ops

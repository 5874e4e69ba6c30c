// The rows of ops that move elements. A peer copies where it has a view, since lull stores a result
// in row-major order.
#include "bench/ops/inputs.h"
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

constexpr Slice kAll;

// clang-format off
constexpr Row kRows[] = {
  {"broadcast_to", "C fixed:RxC", kWidths, OP(broadcast_to(a, b.shape())), "a.expand_as(b).contiguous()", "dense(np.broadcast_to(a, b.shape))"},
  {"transpose", "RxC", kWidths, OP(transpose(a)), "a.T.contiguous()", "dense(a.T)"},
  {"transpose to channels last", "Bx32xHxH", kWidths, OP(transpose(a, {0, 2, 3, 1})), "a.permute(0, 2, 3, 1).contiguous()", "dense(a.transpose(0, 2, 3, 1))"},
  {"swapaxes", "BxHx12xH", kWidths, OP(swapaxes(a, 1, 2)), "a.swapaxes(1, 2).contiguous()", "dense(a.swapaxes(1, 2))"},
  {"flip rows", "RxC", kWidths, OP(flip(a, 1)), "a.flip(1)", "dense(a[:, ::-1])"},
  {"flip columns", "RxC", "f32", OP(flip(a, 0)), "a.flip(0)", "dense(a[::-1])"},
  {"roll rows", "RxC", kWidths, OP(roll(a, 1, 1)), "a.roll(1, 1)", "np.roll(a, 1, 1)"},
  {"roll columns", "RxC", "f32 backward", OP(roll(a, -2, 0)), "a.roll(-2, 0)", "np.roll(a, -2, 0)"},
  {"tile", "KxK", kWidths, OP(tile(a, {2, 3})), "a.repeat(2, 3)", "np.tile(a, (2, 3))"},
  {"repeat", "KxK", kWidths, OP(repeat(a, 3, 1)), "a.repeat_interleave(3, 1)", "a.repeat(3, 1)"},
  {"tril", "BxKxK", kWidths, OP(tril(a)), "a.tril()", "np.tril(a)"},
  {"triu", "RxC", "f32 bool backward", OP(triu(a, 1)), "a.triu(1)", "np.triu(a, 1)"},
  {"concat rows", "RxC RxC", kWidths, OP(concat({a, b}, 1)), "torch.cat((a, b), 1)", "np.concatenate((a, b), 1)"},
  {"concat columns", "RxC RxC", "f32 backward", OP(concat({a, b})), "torch.cat((a, b))", "np.concatenate((a, b))"},
  {"stack first", "N N", "f32 backward", OP(stack({a, b})), "torch.stack((a, b))", "np.stack((a, b))"},
  {"stack last", "N N", kWidths, OP(stack({a, b}, -1)), "torch.stack((a, b), -1)", "np.stack((a, b), -1)"},
  {"split", "Kx3xK", kWidths, OP(split(a, 3, 1)), "[x.contiguous() for x in a.chunk(3, 1)]", "[dense(x) for x in np.split(a, 3, 1)]"},
  {"pad", "RxC", kWidths, OP(pad(a, {{1, 2}})), "F.pad(a, (1, 2, 1, 2))", "np.pad(a, (1, 2))"},
  {"pad reflect", "Bx32xHxH", "f32 backward", OP(pad(a, {{0, 0}, {0, 0}, {2, 2}, {2, 2}}, PadMode::reflect)), "F.pad(a, (2, 2, 2, 2), 'reflect')"},
  {"pad edge", "Bx32xHxH", "f32", OP(pad(a, {{0, 0}, {0, 0}, {2, 2}, {2, 2}}, PadMode::edge)), "F.pad(a, (2, 2, 2, 2), 'replicate')"},
  {"pad wrap", "Bx32xHxH", "f32", OP(pad(a, {{0, 0}, {0, 0}, {2, 2}, {2, 2}}, PadMode::wrap)), "F.pad(a, (2, 2, 2, 2), 'circular')"},
  {"split sizes", "Kx3xK", "f32 backward", OP(split(a, {1, 2}, 1)), "[x.contiguous() for x in a.split([1, 2], 1)]"},

  {"Tensor::operator[] block", "RxC", kWidths, OP(a[{Slice{1, -1}, Slice{1, {}}}]), "a[1:-1, 1:].contiguous()", "dense(a[1:-1, 1:])"},
  {"Tensor::operator[] step", "RxC", kWidths, OP(a[{kAll, Slice{{}, {}, 2}}]), "a[:, ::2].contiguous()", "dense(a[:, ::2])"},
  {"Tensor::operator[] column", "RxC", "f32 backward", OP(a[{kAll, 1}]), "a[:, 1].contiguous()", "dense(a[:, 1])"},
  {"Tensor::operator[] pairs", "RxC i64<R:N i64<C:N", "f32 backward", OP(a[{b, c}]), "a[b, c]", "a[b, c]"},
  {"take rows", "RxC i64<R:R", kWidths, OP(take(a, b)), "a.index_select(0, b)", "a.take(b, 0)"},
  {"take columns", "RxC i64<C:C", "f32 backward", OP(take(a, b, 1)), "a.index_select(1, b)", "a.take(b, 1)"},
  {"take elements", "N i64<N:N", kWidths, OP(take(a, b)), "a.gather(0, b)", "a.take(b)"},
  {"take_along_axis", "RxC i64<C:RxC", kWidths, OP(take_along_axis(a, b, 1)), "a.gather(1, b)", "np.take_along_axis(a, b, 1)"},
  {"scatter_along_axis sum", "RxC i64<C:RxC RxC", "f32 backward", OP(scatter_along_axis(a, b, c, 1, {ScatterReduce::sum})), "a.scatter_add(1, b, c)"},
  {"scatter_along_axis max", "RxC i64<C:RxC RxC", "f32 backward", OP(scatter_along_axis(a, b, c, 1, {ScatterReduce::max})), "a.scatter_reduce(1, b, c, 'amax')"},
  {"scatter_along_axis prod", "RxC i64<C:RxC RxC", "f32", OP(scatter_along_axis(a, b, c, 1, {ScatterReduce::prod})), "a.scatter_reduce(1, b, c, 'prod')"},
  {"scatter_add rows", "RxC i64<R:R RxC", kNumbers, OP(scatter_add(a, b, c)), "a.index_add(0, b, c)"},
  {"scatter_add elements", "N i64<N:N N", "f32 f64 i64 backward", OP(scatter_add(a, b, c)), "a.scatter_add(0, b, c)", "added_at(a.copy(), b, c)"},
  {"updated column", "RxC R", kWidths, OP(updated(a, {kAll, 1}, b)), "assigned(a.clone(), np.s_[:, 1], b)", "assigned(a.copy(), np.s_[:, 1], b)"},
  // The values are one row, since PyTorch does not say which of equal indices wins.
  {"updated rows", "RxC i64<R:R C", "f32", OP(updated(a, {b}, c)), "assigned(a.clone(), b, c)", "assigned(a.copy(), b, c)"},
  {"Variable::scatter_assign", "RxC i64<R:R C", kWidthsForward, WITH(Variable(a, false), (m.scatter_assign(b, c), m.value())), "m = a.clone(); assigned(m, b, c)", "m = a.copy(); assigned(m, b, c)"},
  {"Variable::scatter_add", "RxC i64<R:R RxC", "f32 f64 i32", WITH(Variable(a, false), (m.scatter_add(b, c), m.value())), "m = a.clone(); m.index_add_(0, b, c)"},
  {"Variable::assign", "N N", "f32", WITH(Variable(a, false), (m.assign(-b), m.value())), "m = a.clone(); torch.neg(b, out=m)", "m = a.copy(); np.negative(b, m)"},
  {"one_hot", "i64<C:R C", "f32", OP(one_hot(a, b.size())), "one_hot(a, len(b))"},

  {"csr times a vector", "fixed:Rx8 i64<25:Rx8 200", "f32 f64 backward", WITH(BandedCsr(a, b, 200), matmul(m, c)), "m = banded_csr(a, b, 200); m @ c"},
  {"csr times a matrix", "fixed:Kx8 i64<25:Kx8 200xK", "f32 f64 backward", WITH(BandedCsr(a, b, 200), matmul(m, c)), "m = banded_csr(a, b, 200); m @ c"},
  {"csr scaled", "Rx8 i64<25:Rx8", "f32 f64", WITH(BandedCsr(a, b, 200), parts(m * 3)[0]), "m = banded_csr(a, b, 200); (m * 3).values()"},
  {"csr added", "Kx8 i64<25:Kx8 i64<25:Kx8", "f32", WITH(std::pair(BandedCsr(a, b, 200), BandedCsr(a, c, 200)), m.first + m.second), "m, n = banded_csr(a, b, 200), banded_csr(a, c, 200); m + n"},
  {"row_sparse added to dense", "RxC Rx1", "f32", WITH(Stored(to_storage(a * (b > 0.8), Storage::row_sparse)), a + m), "m = (a * (b > 0.8)).to_sparse(1); a + m"},
  {"to_storage csr", "RxC", "f32 f64", WITH(Stored(relu(a - 0.8)), to_storage(m, Storage::csr)), "m = (a - 0.8).relu(); m.to_sparse_csr()"},
  {"to_storage row_sparse", "RxC Rx1", "f32", WITH(Stored(a * (b > 0.8)), to_storage(m, Storage::row_sparse)), "m = a * (b > 0.8); m.to_sparse(1)"},
  {"to_storage dense", "Kx8 i64<25:Kx8", "f32 f64", WITH(BandedCsr(a, b, 200), to_storage(m, Storage::dense)), "m = banded_csr(a, b, 200); m.to_dense()"},
};
// clang-format on

}  // namespace

Rows MovementRows() { return kRows; }

}  // namespace bench::ops

// cuBLASLt's fast kernels for tensor cores need each line of each matrix to start and end on a
// multiple of 16 bytes. The logits of a vocabulary of 50,257 do not.
#include "kernels/cuda/products/padded_product.h"

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {
namespace {

constexpr int64_t kPackBytes = 16;
// Copying an element takes as long as some hundreds of multiply-adds, so each must be in that many.
// The whole must outlast the extra launches.
constexpr int64_t kMinSide = 256;
constexpr double kMinWork = 1 << 30;
// For the copies of one block, and again for the operand that all blocks share. A block of the
// logits above still has enough tiles to fill a large GPU.
constexpr int64_t kBlockBytes = int64_t{256} << 20;

// A view with the axes [1, row, column], and the sizes that the library should see.
struct Matrix {
  bool is_transposed() const { return view.strides[2] != 1; }
  // These are as it lies in memory.
  int64_t leap() const { return view.strides[is_transposed() ? 2 : 1]; }
  Dims Stored(const Dims& dims) const { return is_transposed() ? LastTwoSwapped(dims) : dims; }

  bool Fits() const {
    return sizes == padded && leap() * SizeOf(view.dtype) % kPackBytes == 0 &&
           AlignmentOf(view.address, kPackBytes) >= kPackBytes;
  }

  View view;
  Dims sizes, padded;
};

struct Matrices {
  Matrix a, b, out;
};

Matrices MatricesOf(const Gemm& gemm) {
  const auto pad = [&](int64_t size, bool is_a_line) {
    const int64_t pack = is_a_line ? kPackBytes / SizeOf(gemm.a.dtype) : 1;
    return RoundUp(size, pack);
  };
  const int64_t m = pad(gemm.m, gemm.a.strides[2] != 1);
  const int64_t n = pad(gemm.n, true);
  const int64_t k = pad(gemm.k, gemm.a.strides[2] == 1 || gemm.b.strides[2] != 1);
  return {{gemm.a, {gemm.m, gemm.k}, {m, k}},
          {gemm.b, {gemm.k, gemm.n}, {k, n}},
          {gemm.out, {gemm.m, gemm.n}, {m, n}}};
}

// Fills what `from` lacks with zeros. A warp takes 256 neighbours, 32 at a time.
Generated Copy(const Matrix& from, const Matrix& to) {
  const Dims sizes = to.Stored(to.sizes);
  const int64_t pieces = DivideRoundingUp(sizes[1], 256);
  return KernelText("pad")
      .Type("T", WordName(SizeOf(to.view.dtype)))
      .Pointer("const T", "from", from.view.address)
      .Pointer("T", "to", to.view.address)
      .Numbers("from_sizes", from.Stored(from.sizes))
      .Numbers("to_sizes", sizes)
      .Number("from_leap", from.leap())
      .Number("to_leap", to.leap())
      .Number("pieces", pieces)
      .Finish(sizes[0] * pieces * 32, R"(
const i64 line = thread / 32 / pieces, first = (thread / 32 - line * pieces) * 256 + thread % 32;
if (line >= to_sizes[0]) return;
const i64 end = line < from_sizes[0] ? from_sizes[1] : 0;
T values[8];
#pragma unroll
for (int i = 0; i < 8; ++i) values[i] = first + 32 * i < end ? from[line * from_leap + first + 32 * i] : T(0);
#pragma unroll
for (int i = 0; i < 8; ++i) {
  if (first + 32 * i < to_sizes[1]) to[line * to_leap + first + 32 * i] = values[i];
})");
}

// Itself if it fits, and otherwise room in scratch memory.
Matrix Placed(const Matrix& matrix, Lowering& out) {
  if (matrix.Fits()) return matrix;
  const View dense =
      DenseScratch(Joined({1}, matrix.Stored(matrix.padded)), matrix.view.dtype, out);
  return {matrix.is_transposed() ? Transposed(dense) : dense, matrix.padded, matrix.padded};
}

Matrix Staged(const Matrix& operand, Lowering& out) {
  Matrix placed = Placed(operand, out);
  if (!operand.Fits()) out.launches.emplace_back(Copy(operand, placed));
  return placed;
}

Matrix Part(Matrix matrix, size_t axis, int64_t first, int64_t count) {
  matrix.view = From(matrix.view, axis + 1, first);
  for (Dims* dims : {&matrix.sizes, &matrix.padded})
    (*dims)[axis] = std::min(count, (*dims)[axis] - first);
  return matrix;
}

int64_t CopiedBytes(const Matrix& matrix) {
  return matrix.Fits() ? 0 : Product(matrix.padded) * SizeOf(matrix.view.dtype);
}

}  // namespace

// The blocks cut the output's longer axis. A cut through the sums would round them twice.
bool LowerPadded(const Gemm& gemm, Lowering& out) {
  const bool uses_tensor_cores =
      IsFloat(gemm.a.dtype) && (SizeOf(gemm.a.dtype) == 2 || (gemm.a.dtype == f32 && out.tf32));
  if (!uses_tensor_cores || gemm.add || gemm.batch[0] != 1 ||
      std::min({gemm.m, gemm.n, gemm.k}) < kMinSide ||
      static_cast<double>(gemm.m * gemm.n) * static_cast<double>(gemm.k) < kMinWork) {
    return false;
  }
  const auto [a, b, result] = MatricesOf(gemm);
  const size_t axis = gemm.m >= gemm.n ? 0 : 1;
  const Matrix& cut = axis == 0 ? a : b;
  const int64_t length = result.sizes[axis];
  const int64_t bytes_per_line = DivideRoundingUp(CopiedBytes(cut) + CopiedBytes(result), length);
  const int64_t shared_bytes = CopiedBytes(axis == 0 ? b : a);
  if (bytes_per_line + shared_bytes == 0 ||
      std::max(bytes_per_line * kMinSide, shared_bytes) > kBlockBytes) {
    return false;
  }
  const int64_t share = kBlockBytes / std::max<int64_t>(bytes_per_line, 1) / kMinSide * kMinSide;

  const Matrix shared = Staged(axis == 0 ? b : a, out);
  ScratchTurns turns(out);
  for (int64_t first = 0; first < length; first += share) {
    const Matrix own = Staged(Part(cut, axis, first, share), turns.Next());
    const Matrix to = Part(result, axis, first, share);
    const Matrix product = Placed(to, out);
    const Matrix& left = axis == 0 ? own : shared;
    const Matrix& right = axis == 0 ? shared : own;
    LowerGemm(
        {{1}, to.padded[0], to.padded[1], left.padded[1], left.view, right.view, product.view},
        out);
    if (!to.Fits()) out.launches.emplace_back(Copy(product, to));
  }
  LowerEpilogueOf(gemm, gemm.epilogue, out);
  return true;
}

}  // namespace lull::kernels::cuda

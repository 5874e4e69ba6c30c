// Many tiny products. Their matrices are transposed, so that each lane of a vector has one.
#include <algorithm>
#include <array>

#include "kernels/cpu/products/method.h"
#include "kernels/cpu/products/multiplier.h"
#include "kernels/ir/loop_nest.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kMatricesAtOnce = 64, kMaxTinyElements = 64;

// The elements from one matrix of the stack to the next, if each is dense and those steps are even.
std::optional<int64_t> StepOf(const View& view, const Dims& batch, int64_t rows, int64_t columns) {
  const ByteWalk walk(batch, view, 0, batch.size());
  const Matrix matrix = LayoutOf(view);
  const int64_t span = (rows - 1) * matrix.row_stride + (columns - 1) * matrix.column_stride + 1;
  if (walk.dims.size() > 1 || span != rows * columns || span > kMaxTinyElements)
    return std::nullopt;
  return walk.strides[0] / SizeOf(view.dtype);
}

}  // namespace

std::optional<Method> AcrossTheBatch(const MatmulKernel& kernel) {
  const int64_t matrices = Product(kernel.batch), m = kernel.m, n = kernel.n, k = kernel.k;
  if (matrices < 16 || m * n > kMaxTinyElements) return std::nullopt;
  const std::optional<int64_t> a_step = StepOf(kernel.a, kernel.batch, m, k),
                               b_step = StepOf(kernel.b, kernel.batch, k, n);
  if (!a_step || !b_step) return std::nullopt;

  const Multiplier multiplier(Form::kLanewise, kernel.a.dtype, kernel.b.dtype, kernel.dtype,
                              kMatricesAtOnce);
  const int64_t array_bytes = kMaxTinyElements * kMatricesAtOnce * SizeOf(kernel.dtype);
  const auto compute = [=, a_step = *a_step, b_step = *b_step](
                           const Frame& frame, const SumTile& tile, Workspace& workspace) {
    // Each has a row for each element of a matrix.
    const Matrix a{workspace.data, kernel.a.dtype, kMatricesAtOnce};
    const Matrix b{workspace.data + array_bytes, kernel.b.dtype, kMatricesAtOnce};
    const Matrix c{workspace.data + 2 * array_bytes, kernel.dtype, kMatricesAtOnce};
    const Matrix a_layout = LayoutOf(kernel.a), b_layout = LayoutOf(kernel.b);
    std::array<const std::byte*, kMaxTinyElements> pointers;
    for (int64_t i = 0; i < k * m; ++i)
      pointers[i] = a.At(i % m * a_layout.row_stride + i / m * a_layout.column_stride, 0).data;
    for (int64_t at = 0; at < tile.sizes.matrices; at += kMatricesAtOnce) {
      const int64_t count = std::min(kMatricesAtOnce, tile.sizes.matrices - at),
                    first = tile.first.matrices + at;
      Copy(a, Matrix{kernel.a.address.In(frame), a.dtype, 1, a_step}.At(0, first), m * k, count);
      Copy(b, Matrix{kernel.b.address.In(frame), b.dtype, 1, b_step}.At(0, first), k * n, count);
      for (int64_t j = 0; j < n; ++j) {
        const Matrix column{b.At(j * b_layout.column_stride, 0).data, b.dtype,
                            b_layout.row_stride * kMatricesAtOnce};
        multiplier.Multiply({pointers.data(), m, 1, k, m}, multiplier.InPlace(column, count),
                            {c.At(j, 0).data, c.dtype, n * kMatricesAtOnce}, /*add=*/false,
                            workspace.ahead);
      }
      Copy({tile.out.At(at * m, 0).data, c.dtype, m * n}, c.Transposed(), count, m * n);
    }
  };
  return Method{.dims = {matrices, m, n},
                .tiles = {.most = {8 * kMatricesAtOnce, m, n}, .multiples = {16, m, n}},
                .cost_ns = 0.1 * static_cast<double>(matrices * (m * k + k * n + m * n)),
                .worker_bytes = 3 * array_bytes,
                .compute = compute};
}

}  // namespace lull::kernels::cpu

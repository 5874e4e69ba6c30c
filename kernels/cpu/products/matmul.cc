#include <algorithm>

#include "kernels/cpu/products/gemm.h"
#include "kernels/cpu/products/method.h"

namespace lull::kernels::cpu {

Method MethodFor(const MatmulKernel& kernel) {
  if (kernel.quantized) return WithQuantizedWeights(kernel);
  if (std::optional<Method> method = AcrossTheBatch(kernel)) return *std::move(method);
  const int64_t matrices = Product(kernel.batch), m = kernel.m, n = kernel.n, k = kernel.k;
  const Gemm gemm({m, n, k, LayoutOf(kernel.a), LayoutOf(kernel.b), {nullptr, kernel.dtype, n}});
  Method method{
      .dims = {matrices, m, n}, .tiles = gemm.tiles(), .worker_bytes = gemm.scratch_bytes()};
  // A narrow product is bound by its loads instead.
  const double each_ns = gemm.ns_per_term() * static_cast<double>(k) * static_cast<double>(m + 4) *
                         static_cast<double>(n + 4);
  method.cost_ns = static_cast<double>(matrices) * each_ns;
  method.tiles.most.matrices =
      std::max<int64_t>(std::min<int64_t>(static_cast<int64_t>(8000 / each_ns), 8192 / (m * n)), 1);

  const Extents& most = method.tiles.most;
  const bool is_narrow = std::min(m, n) <= 8;
  const int64_t tiles = matrices * DivideRoundingUp(m, is_narrow ? most.rows : 64) *
                        DivideRoundingUp(n, is_narrow ? most.columns : 64);
  method.shares = SharesFor(tiles, k, gemm.least_share());
  method.compute = [=, shares = method.shares](const Frame& frame, const SumTile& tile,
                                               Workspace& workspace) {
    const auto edge = [&](int64_t share) {
      return share == shares ? k : k / 32 * share / shares * 32;
    };
    const int64_t first = shares == 1 ? 0 : edge(tile.share), terms = edge(tile.share + 1) - first;
    const auto [count, rows, columns] = tile.sizes;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = tile.first.matrices + i;
      gemm({.m = rows,
            .n = columns,
            .k = terms,
            .a = MatrixAt(kernel.a, frame, kernel.batch, index).At(tile.first.rows, first),
            .b = MatrixAt(kernel.b, frame, kernel.batch, index).At(first, tile.first.columns),
            .c = tile.out.At(i * rows, 0),
            .next_rows = m - tile.first.rows - rows,
            .next_columns = tile.first.rows + rows == m ? n - tile.first.columns - columns : 0,
            // In a chain, other rows of a come to lie at the same address.
            .a_version = tile.first.rows,
            .b_version = 0},
           workspace);
    }
  };
  return method;
}

}  // namespace lull::kernels::cpu

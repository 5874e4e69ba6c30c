// Products with a quantized matrix, which is read as it lies.
#include <algorithm>

#include "kernels/cpu/products/gemm.h"
#include "kernels/cpu/products/method.h"
#include "kernels/cpu/products/quantized_kernels.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

constexpr double kNsPerByteRead = 0.04;

QuantizedMatrix WeightsOf(const MatmulKernel& kernel, const Frame& frame) {
  const QuantizedOperand& b = *kernel.quantized;
  return {b.layout, kernel.b.address.In(frame), b.scales.address.In(frame), b.scales.dtype};
}

// In integers, a group at a time.
Method ByRoundedRows(const MatmulKernel& kernel) {
  constexpr int64_t kRowsBytes = 256 << 10, kWeightsBytes = 128 << 10, kSums = 16 << 10;
  const QuantizedLayout& layout = kernel.quantized->layout;
  const int64_t row_bytes = layout.groups() * layout.rounded_group_bytes();
  const int64_t rows = std::min(kernel.m, std::clamp<int64_t>(kRowsBytes / row_bytes, 32, 256));
  const int64_t columns =
      std::min(kWeightsBytes / layout.panel_bytes() * QuantizedLayout::kPanelRows, kSums / rows);
  const auto bytes = static_cast<double>(layout.panels() * layout.panel_bytes());
  const double ns_per_term = 0.2 / static_cast<double>(VectorBytes());
  return {.dims = {1, kernel.m, kernel.n},
          .tiles = {.most = {1, rows, std::max(columns, kRoundedColumns)},
                    .multiples = {1, kRoundedRows, kRoundedColumns},
                    .overheads = {0, 8, 0}},
          .cost_ns = kNsPerByteRead * bytes + ns_per_term * static_cast<double>(kernel.m) *
                                                  static_cast<double>(kernel.n * kernel.k),
          .compute = [=, multiply = RoundedMultiplierFor(layout.bits)](
                         const Frame& frame, const SumTile& tile, Workspace&) {
            multiply(kernel.a.address.In(frame) + tile.first.rows * row_bytes,
                     WeightsOf(kernel, frame).From(tile.first.columns), tile.out, tile.sizes.rows,
                     tile.sizes.columns);
          }};
}

// In floats, from blocks that are decoded into the cache.
Method ByDecodedBlocks(const MatmulKernel& kernel) {
  constexpr int64_t kColumns = 64, kTerms = 256, kRows = 512;
  const bool is_transposed = kernel.quantized->is_transposed;
  const int64_t k = kernel.k;
  // A block has the weights' rows innermost.
  const Matrix decoded{nullptr, f32, is_transposed ? kColumns : kTerms + 16};
  const Matrix block = is_transposed ? decoded : decoded.Transposed();
  const int64_t block_bytes = decoded.row_bytes() * (is_transposed ? kTerms : kColumns);
  const Gemm gemm({.m = kernel.m,
                   .n = std::min(kernel.n, kColumns),
                   .k = std::min(k, kTerms),
                   .a = LayoutOf(kernel.a),
                   .b = block,
                   .c = {nullptr, kernel.dtype, kernel.n},
                   .is_b_cached = true});
  const auto compute = [=](const Frame& frame, const SumTile& tile, Workspace& workspace) {
    const auto [matrices, rows, columns] = tile.sizes;
    const QuantizedMatrix weights = WeightsOf(kernel, frame);
    Matrix to = decoded, b = block;
    to.data = b.data = workspace.data;
    Workspace rest{workspace.data + block_bytes};
    for (int64_t at = 0; at < k; at += kTerms) {
      const int64_t terms = std::min(kTerms, k - at);
      const DType dtype = kernel.quantized->dtype;
      is_transposed ? Decode(weights.From(tile.first.columns), dtype, at, terms, columns, to)
                    : Decode(weights.From(at), dtype, tile.first.columns, columns, terms, to);
      gemm({.m = rows,
            .n = columns,
            .k = terms,
            .a = MatrixAt(kernel.a, frame, {}, 0).At(tile.first.rows, at),
            .b = b,
            .c = tile.out,
            .add = at > 0,
            .is_b_cached = true},
           rest);
    }
  };
  return {.dims = {1, kernel.m, kernel.n},
          .tiles = {.most = {1, kRows, kColumns},
                    .multiples = {1, 16, kColumns},
                    .overheads = {0, 16, 0}},
          .cost_ns = gemm.ns_per_term() * static_cast<double>(kernel.m + 8) *
                     static_cast<double>(kernel.n * k),
          .worker_bytes = block_bytes + gemm.scratch_bytes(),
          .compute = compute};
}

}  // namespace

Method WithQuantizedWeights(const MatmulKernel& kernel) {
  return kernel.a.dtype == u8 ? ByRoundedRows(kernel) : ByDecodedBlocks(kernel);
}

Executable BindKernel(const RoundGroupsKernel& kernel) {
  const QuantizedLayout& layout = kernel.layout;
  const int64_t row_bytes = layout.groups() * layout.rounded_group_bytes();
  return OverRanges(layout.rows, 0.15 * static_cast<double>(layout.length),
                    [=](const Frame& frame, int64_t begin, int64_t end) {
                      for (int64_t row = begin; row < end; ++row) {
                        RoundGroups(
                            kernel.layout,
                            Elements<float>(kernel.values, frame) + row * kernel.layout.length,
                            kernel.out.In(frame) + row * row_bytes);
                      }
                    });
}

}  // namespace lull::kernels::cpu

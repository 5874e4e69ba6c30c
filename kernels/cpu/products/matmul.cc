// Matrix products, cut into parts that run side by side on our arena.
#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/gemm.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// Parts start on a vector boundary.
constexpr int64_t kPartMultiple = 16;

// A oneDNN primitive takes about 0.8 ms to make, which is the time of eight parts this large. Below
// that, and for products too narrow to fill its tiles, the Highway kernel is about as fast.
constexpr double kMinDnnlMultiplyAdds = 8e6;
constexpr int64_t kMinDnnlSide = 16;
// With fewer, packing a panel takes about as long as using it, and the two should overlap.
constexpr int64_t kMinBlockedRows = 32;

// Each part takes `rows` by `columns` of one product.
struct Partition {
  int64_t rows, columns;
};

// Each part reads all of the operand that is not cut, so the longer side is cut first. Rows
// are favoured where b is cheap to pack, since the loops before and after share out rows too.
Partition Cut(const MatmulKernel& kernel, int workers) {
  const int64_t favour = kernel.b.strides.back() == 1 ? 4 : 1;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  int64_t parts = DivideRoundingUp(workers, Product(kernel.batch));
  for (int64_t factor = 2; parts > 1; ++factor) {
    for (; parts % factor == 0; parts /= factor) {
      (favour * kernel.m / row_parts >= kernel.n / column_parts ? row_parts : column_parts) *=
          factor;
    }
  }
  const auto share = [](int64_t size, int64_t count, int64_t multiple) {
    return std::min(size, DivideRoundingUp(size, count * multiple) * multiple);
  };
  const int64_t panel = kernel.packed ? PanelsOf(kernel.a.dtype).width : 1;
  return {share(kernel.m, row_parts, kPartMultiple),
          share(kernel.n, column_parts, std::max(kPartMultiple, panel))};
}

// A narrow product is bound by its loads instead.
double CostOf(const MatmulKernel& kernel) {
  return NsPerMultiplyAdd(kernel.a.dtype) * static_cast<double>(Product(kernel.batch)) *
         static_cast<double>(kernel.k) * static_cast<double>((kernel.m + 4) * (kernel.n + 4));
}

bool SuitsDnnl(const MatmulKernel& kernel, int64_t m, int64_t n) {
  return kernel.a.dtype == f32 && !kernel.packed && !kernel.sizes_vary &&
         static_cast<double>(m * n) * static_cast<double>(kernel.k) >= kMinDnnlMultiplyAdds &&
         std::min(m, n) >= kMinDnnlSide && (!kernel.bias || kernel.bias->strides[0] == 0);
}

// By the shape alone, so that a plan that is built again gives the same bits.
PreparedGemm Prepare(const MatmulKernel& kernel, int64_t m, int64_t n) {
  if (SuitsDnnl(kernel, m, n)) {
    const auto layout = [](const View& view) {
      return Matrix{nullptr, view.strides.end()[-2], view.strides.back()};
    };
    if (auto gemm =
            DnnlGemm({m, n, kernel.k, layout(kernel.a), layout(kernel.b), {nullptr, kernel.n, 1}},
                     kernel.bias.has_value())) {
      return *std::move(gemm);
    }
  }
  const DType dtype = kernel.a.dtype;
  if (dtype == f32 && (m >= kMinBlockedRows || kernel.packed) &&
      std::min(kernel.m, kernel.n) >= kMinPanelSide) {
    const auto run = [multiply = BlockedGemm()](Gemm gemm, const Matrix& bias, std::byte* scratch) {
      const bool is_row = bias.column_stride == 1;
      gemm.add = bias.data != nullptr && !is_row;
      if (gemm.add) Spread(f32, bias, gemm.m, gemm.n, gemm.c);
      multiply(gemm, is_row ? reinterpret_cast<const float*>(bias.data) : nullptr, scratch);
    };
    return {run, PackedBlockBytes(kernel.k, n)};
  }
  const auto run = [dtype, multiply = HighwayGemm(dtype)](Gemm gemm, const Matrix& bias,
                                                          std::byte*) {
    gemm.add = bias.data != nullptr;
    if (gemm.add) Spread(dtype, bias, gemm.m, gemm.n, gemm.c);
    multiply(gemm);
  };
  return {run, 0};
}

}  // namespace

std::optional<PackKernel> PackingFor(const MatmulKernel& kernel) {
  if (!kernel.batch.empty() || std::min(kernel.m, kernel.n) < kMinPanelSide) return std::nullopt;
  const Partition part = Cut(kernel, scheduler::WorkersFor(CostOf(kernel)));
  if (SuitsDnnl(kernel, part.rows, part.columns)) return std::nullopt;
  const Panels panels = PanelsOf(kernel.a.dtype);
  return PackKernel{
      .dims = {kernel.k, kernel.n},
      .weights = kernel.b,
      .bytes = DivideRoundingUp(kernel.n, panels.width) * panels.BytesOfOne(kernel.k)};
}

Executable BindKernel(const MatmulKernel& kernel) {
  const double cost_ns = CostOf(kernel);
  const int workers = scheduler::WorkersFor(cost_ns);
  const Partition part = Cut(kernel, workers);

  // Indexed by whether a part is the last down, and the last across, either of which may be short.
  std::array<std::array<PreparedGemm, 2>, 2> gemms;
  const std::array heights = {part.rows, (kernel.m - 1) % part.rows + 1};
  const std::array widths = {part.columns, (kernel.n - 1) % part.columns + 1};
  int64_t worker_bytes = 0;
  for (const int down : {0, 1}) {
    for (const int across : {0, 1}) {
      // Mostly the last part is like the first, and preparing it again would only cost time.
      const bool like_first = heights[down] == heights[0] && widths[across] == widths[0];
      gemms[down][across] = like_first && down + across > 0
                                ? gemms[0][0]
                                : Prepare(kernel, heights[down], widths[across]);
      worker_bytes = std::max(worker_bytes, WholeLines(gemms[down][across].scratch_bytes));
    }
  }

  const Panels panels = PanelsOf(kernel.a.dtype);
  const int64_t packed_column_bytes = panels.BytesOfOne(kernel.k) / panels.width;
  auto run = [=, gemms = std::move(gemms)](const Frame& frame, std::byte* scratch) {
    const int64_t per_row = DivideRoundingUp(kernel.n, part.columns);
    const int64_t per_product = per_row * DivideRoundingUp(kernel.m, part.rows);
    const auto run_part = [&](int64_t index, int worker) {
      const int64_t product = index / per_product;
      const int64_t row = index % per_product / per_row * part.rows;
      const int64_t column = index % per_row * part.columns;
      const int down = row + part.rows >= kernel.m ? 1 : 0;
      const int across = column + part.columns >= kernel.n ? 1 : 0;
      const int64_t offset = (product * kernel.m + row) * kernel.n + column;
      Gemm gemm{heights[down],
                widths[across],
                kernel.k,
                MatrixAt(kernel.a, frame, kernel.batch, product, row, 0),
                MatrixAt(kernel.b, frame, kernel.batch, product, 0, column),
                {kernel.out.In(frame) + offset * SizeOf(kernel.a.dtype), kernel.n, 1}};
      // A narrow last part too, so that neither packing nor the cut changes a bit.
      if (std::min(kernel.m, kernel.n) >= kMinPanelSide) gemm.panels = nullptr;
      if (kernel.packed) {
        const std::byte* packed = kernel.packed->In(frame);
        if (packed != nullptr) gemm.panels = packed + column * packed_column_bytes;
      }
      const Matrix bias =
          kernel.bias ? MatrixAt(*kernel.bias, frame, {}, 0, row, column) : Matrix{};
      gemms[down][across].run(gemm, bias, scratch + worker * worker_bytes);
    };
    scheduler::ParallelFor(Product(kernel.batch) * per_product, workers, std::cref(run_part));
  };
  return {std::move(run), cost_ns, workers * worker_bytes};
}

}  // namespace lull::kernels::cpu

// Matrix products: cut into parts that run on our arena, each through oneDNN on one thread.
#include <oneapi/dnnl/dnnl_threadpool.h>

#include <algorithm>
#include <new>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>
#include <string>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/isa.h"
#include "lull/errors.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

constexpr double kNsPerMultiplyAdd = 0.014;
// Parts start on a vector boundary.
constexpr int64_t kPartMultiple = 16;

class OneThread final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return 1; }
  bool get_in_parallel() const override { return false; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int n, const std::function<void(int, int)>& body) override {
    for (int i = 0; i < n; ++i) body(i, n);
  }
};

void DnnlGemm(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c] = gemm;
  const bool a_by_rows = a.column_stride == 1 && a.row_stride >= k;
  const bool b_by_rows = b.column_stride == 1 && b.row_stride >= n;
  OneThread pool;
  const dnnl_status_t status = dnnl_threadpool_interop_sgemm(
      a_by_rows ? 'N' : 'T', b_by_rows ? 'N' : 'T', m, n, k, 1, reinterpret_cast<float*>(a.data),
      a_by_rows ? a.row_stride : a.column_stride, reinterpret_cast<float*>(b.data),
      b_by_rows ? b.row_stride : b.column_stride, 0, reinterpret_cast<float*>(c.data), c.row_stride,
      &pool);
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  if (status != dnnl_success) {
    throw DeviceError("matmul: oneDNN failed with status " + std::to_string(status));
  }
}

// Each part takes `rows` by `columns` of one product.
struct Partition {
  int64_t rows, columns;
};

// Each part reads all of the operand that is not cut, so the longer side is cut first. Rows
// are favoured where b is cheap to pack, since the loops before and after share out rows too.
Partition Cut(const MatmulKernel& kernel, int lanes) {
  const int64_t favour = kernel.b.strides.back() == 1 ? 4 : 1;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  int64_t parts = DivideRoundingUp(lanes, Product(kernel.batch));
  for (int64_t factor = 2; parts > 1; ++factor) {
    for (; parts % factor == 0; parts /= factor) {
      (favour * kernel.m / row_parts >= kernel.n / column_parts ? row_parts : column_parts) *= factor;
    }
  }
  const auto share = [](int64_t size, int64_t count) {
    return std::min(size, DivideRoundingUp(size, count * kPartMultiple) * kPartMultiple);
  };
  return {share(kernel.m, row_parts), share(kernel.n, column_parts)};
}

Matrix MatrixAt(const View& view, const Frame& frame, const Dims& batch, int64_t index, int64_t row,
                int64_t column) {
  Matrix matrix{view.address.In(frame), view.strides[batch.size()], view.strides.back()};
  int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    offset += index % batch[axis] * view.strides[axis];
  }
  matrix.data += offset * SizeOf(view.dtype);
  return matrix;
}

}  // namespace

Executable BindKernel(const MatmulKernel& kernel) {
  ActiveIsa();  // Limits oneDNN before its first use.
  const bool single = kernel.a.dtype == f32;
  const GemmFunction multiply = single ? DnnlGemm : HighwayGemm(kernel.a.dtype);
  // A narrow product wastes most of each vector.
  const double cost_ns = kNsPerMultiplyAdd * (single ? 1 : 3) *
                         static_cast<double>(Product(kernel.batch) * kernel.k) *
                         static_cast<double>(std::max<int64_t>(kernel.m, 4)) *
                         static_cast<double>(std::max(kernel.n, kPartMultiple));
  const int lanes = scheduler::LanesFor(cost_ns);
  const Partition part = Cut(kernel, lanes);
  const auto run = [kernel, multiply, lanes, part](const Frame& frame, std::byte*) {
    const int64_t across = DivideRoundingUp(kernel.n, part.columns);
    const int64_t per_product = across * DivideRoundingUp(kernel.m, part.rows);
    const auto run_part = [&](int64_t index, int) {
      const int64_t product = index / per_product;
      const int64_t row = index % per_product / across * part.rows;
      const int64_t column = index % across * part.columns;
      const int64_t offset = (product * kernel.m + row) * kernel.n + column;
      multiply({std::min(part.rows, kernel.m - row),
                std::min(part.columns, kernel.n - column),
                kernel.k,
                MatrixAt(kernel.a, frame, kernel.batch, product, row, 0),
                MatrixAt(kernel.b, frame, kernel.batch, product, 0, column),
                {kernel.out.In(frame) + offset * SizeOf(kernel.a.dtype), kernel.n, 1}});
    };
    scheduler::ParallelFor(Product(kernel.batch) * per_product, lanes, std::cref(run_part));
  };
  return {run, cost_ns};
}

}  // namespace lull::kernels::cpu

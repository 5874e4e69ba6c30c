// A CSR matrix times a dense one. Nothing is added atomically, so each run gives the same bits.
#include <string>

#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/ir/loop_nest.h"

namespace lull::kernels::cuda {
namespace {

// The last row that starts at or before the entry.
constexpr std::string_view kRowText = R"(
INLINE i64 RowOf(const i64* offsets, i64 rows, i64 entry) {
  i64 low = 0;
  for (i64 high = rows; high - low > 1;) {
    const i64 middle = (low + high) / 2;
    if (offsets[middle] <= entry) low = middle; else high = middle;
  }
  return low;
}
)";

KernelText Start(const char* name, const SparseKernel& kernel, int64_t total) {
  KernelText text(name);
  text.Type("T", StoredName(kernel.dtype))
      .Constant("kBlock", kMaxBlockRows)
      .Define(kRowText)
      .Pointer("const i64", "columns", kernel.columns)
      .Pointer("const i64", "offsets", kernel.offsets)
      .Pointer("T", "values", kernel.parts[SparseKernel::kValues])
      .Pointer("T", "dense", kernel.parts[SparseKernel::kDense])
      .Pointer("T", "product", kernel.parts[SparseKernel::kProduct])
      .Number("rows", kernel.rows)
      .Number("width", kernel.width)
      .Number("total", total);
  return text;
}

void LowerProduct(const SparseKernel& kernel, Lowering& out) {
  const int64_t total = kernel.rows * kernel.width;
  out.launches.emplace_back(Start("sparse_product", kernel, total).Finish(total, R"(
if (thread >= total) return;
const i64 row = (u64)thread / (u64)width, column = thread - row * width, end = offsets[row + 1];
T sum = 0;
for (i64 first = offsets[row]; first < end; first += kBlock) {
  T part = 0;
  for (i64 i = first; i < Min(first + kBlock, end); ++i) {
    part = MultiplyAdd(values[i], dense[columns[i] * width + column], part);
  }
  sum = Add(sum, part);
}
product[thread] = sum;)"));
}

void LowerValues(const SparseKernel& kernel, Lowering& out) {
  out.launches.emplace_back(
      Start("sparse_values", kernel, kernel.capacity).Finish(kernel.capacity, R"(
if (thread >= total) return;
T sum = 0;
if (thread < offsets[rows]) {
  const T *left = product + RowOf(offsets, rows, thread) * width, *right = dense + columns[thread] * width;
  for (i64 column = 0; column < width; ++column) sum = MultiplyAdd(left[column], right[column], sum);
}
values[thread] = sum;)"));
}

// A row of terms for each entry, which a scatter adds up in order.
void LowerDense(const SparseKernel& kernel, Lowering& out) {
  const int64_t row_bytes = kernel.width * SizeOf(kernel.dtype);
  const Address terms = out.Scratch(kernel.capacity * row_bytes);
  const Address result = kernel.parts[SparseKernel::kDense];
  const int64_t total = std::max(kernel.capacity, kernel.inner) * kernel.width;
  out.launches.emplace_back(Start("sparse_terms", kernel, kernel.capacity * kernel.width)
                                .Pointer("T", "terms", terms)
                                .Number("size", kernel.inner * kernel.width)
                                .Finish(total, R"(
if (thread < size) dense[thread] = 0;
if (thread >= total) return;
const i64 entry = (u64)thread / (u64)width, column = thread - entry * width;
terms[thread] = entry < offsets[rows] ? Multiply(values[entry], product[RowOf(offsets, rows, entry) * width + column]) : (T)0;)"));
  Lower(ScatterKernel{.layout = {1, kernel.inner, row_bytes},
                      .dtype = kernel.dtype,
                      .merge = ScatterKernel::kAdd,
                      .count = kernel.capacity,
                      .base = result,
                      .indices = kernel.columns,
                      .values = terms,
                      .out = result},
        out);
}

}  // namespace

void Lower(const SparseKernel& kernel, Lowering& out) {
  if (kernel.result == SparseKernel::kProduct) return LowerProduct(kernel, out);
  kernel.result == SparseKernel::kValues ? LowerValues(kernel, out) : LowerDense(kernel, out);
}

}  // namespace lull::kernels::cuda

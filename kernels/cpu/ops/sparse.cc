// A CSR matrix times a dense one, a few vectors of a row at a time.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/ops/crowded_places.h"
#include "kernels/cpu/ranges.h"
#include "kernels/ir/loop_nest.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/sparse.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Arrays {
  Arrays(const SparseKernel& kernel, const Frame& frame)
      : columns(Elements<int64_t>(kernel.columns, frame)),
        offsets(Elements<int64_t>(kernel.offsets, frame)),
        values(Elements<T>(kernel.parts[SparseKernel::kValues], frame)),
        dense(Elements<T>(kernel.parts[SparseKernel::kDense], frame)),
        product(Elements<T>(kernel.parts[SparseKernel::kProduct], frame)),
        width(kernel.width) {}

  const int64_t *columns, *offsets;
  T *values, *dense, *product;
  int64_t width;
};

// Sums entries [first, end) into four whole vectors of a row, from that column on.
template <class T>
void SumFour(const Arrays<T>& a, int64_t first, int64_t end, int64_t column, bool adds, T* out) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  auto s0 = hn::Zero(d), s1 = s0, s2 = s0, s3 = s0;
  for (int64_t i = first; i < end; ++i) {
    const auto value = hn::Set(d, a.values[i]);
    const T* row = a.dense + a.columns[i] * a.width + column;
    s0 = hn::MulAdd(value, hn::LoadU(d, row), s0);
    s1 = hn::MulAdd(value, hn::LoadU(d, row + lanes), s1);
    s2 = hn::MulAdd(value, hn::LoadU(d, row + 2 * lanes), s2);
    s3 = hn::MulAdd(value, hn::LoadU(d, row + 3 * lanes), s3);
  }
  hn::StoreU(adds ? hn::Add(s0, hn::LoadU(d, out)) : s0, d, out);
  hn::StoreU(adds ? hn::Add(s1, hn::LoadU(d, out + lanes)) : s1, d, out + lanes);
  hn::StoreU(adds ? hn::Add(s2, hn::LoadU(d, out + 2 * lanes)) : s2, d, out + 2 * lanes);
  hn::StoreU(adds ? hn::Add(s3, hn::LoadU(d, out + 3 * lanes)) : s3, d, out + 3 * lanes);
}

// Does one vector of the row, or what it has left.
template <class T>
void SumOne(const Arrays<T>& a, int64_t first, int64_t end, int64_t column, bool adds, T* out) {
  const hn::ScalableTag<T> d;
  const size_t count = a.width - column;
  auto sum = hn::Zero(d);
  for (int64_t i = first; i < end; ++i) {
    sum = hn::MulAdd(hn::Set(d, a.values[i]),
                     hn::LoadN(d, a.dense + a.columns[i] * a.width + column, count), sum);
  }
  hn::StoreN(adds ? hn::Add(sum, hn::LoadN(d, out, count)) : sum, d, out, count);
}

// SumOne for a dense matrix of one column, which needs no mask.
template <class T>
HWY_INLINE void SumAlone(const Arrays<T>& a, int64_t first, int64_t end, bool adds, T* out) {
  const hn::CappedTag<T, 1> d;
  auto sum = hn::Zero(d);
  for (int64_t i = first; i < end; ++i)
    sum = hn::MulAdd(hn::LoadU(d, a.values + i), hn::LoadU(d, a.dense + a.columns[i]), sum);
  hn::StoreU(adds ? hn::Add(sum, hn::LoadU(d, out)) : sum, d, out);
}

// A long row goes in blocks, as any long sum does.
template <class T>
void ProductRows(const SparseKernel& kernel, const CrowdedPlaces* /*crowded*/, const Frame& frame,
                 int64_t begin, int64_t end) {
  const Arrays<T> a(kernel, frame);
  const auto lanes = static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>()));
  for (int64_t row = begin; row < end; ++row) {
    T* const out = a.product + row * a.width;
    int64_t first = a.offsets[row];
    do {
      const int64_t last = std::min(first + kMaxBlockRows, a.offsets[row + 1]);
      const bool adds = first != a.offsets[row];
      int64_t column = 0;
      if (a.width == 1) SumAlone(a, first, last, adds, out + column++);
      for (; column + 4 * lanes <= a.width; column += 4 * lanes)
        SumFour(a, first, last, column, adds, out + column);
      for (; column < a.width; column += lanes) SumOne(a, first, last, column, adds, out + column);
      first = last;
    } while (first < a.offsets[row + 1]);
  }
}

// Any entry may add to any row, so threads share out the columns, a cache line at a time.
template <class T>
void DenseLines(const SparseKernel& kernel, const CrowdedPlaces* crowded, const Frame& frame,
                int64_t begin, int64_t end) {
  const Arrays<T> a(kernel, frame);
  const hn::ScalableTag<T> d;
  const int64_t first = begin * (64 / sizeof(T));
  const int64_t last = std::min<int64_t>(end * (64 / sizeof(T)), a.width);
  for (int64_t row = 0; row < kernel.inner; ++row)
    std::fill(a.dense + row * a.width + first, a.dense + row * a.width + last, T{});
  for (int64_t row = 0; row < kernel.rows; ++row) {
    const T* const from = a.product + row * a.width;
    for (int64_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
      if (double* totals = crowded != nullptr ? crowded->TotalsAt(0, a.columns[i]) : nullptr) {
        for (int64_t column = first; column < last; ++column)
          totals[column] += a.values[i] * from[column];
        continue;
      }
      const auto value = hn::Set(d, a.values[i]);
      T* const to = a.dense + a.columns[i] * a.width;
      for (int64_t column = first; column < last; column += hn::Lanes(d)) {
        const size_t count = last - column;
        hn::StoreN(
            hn::MulAdd(value, hn::LoadN(d, from + column, count), hn::LoadN(d, to + column, count)),
            d, to + column, count);
      }
    }
  }
  if (crowded == nullptr) return;
  for (const int64_t row : crowded->indices()) {
    const double* totals = crowded->TotalsAt(0, row);
    for (int64_t column = first; column < last; ++column)
      a.dense[row * a.width + column] += static_cast<T>(totals[column]);
  }
}

template <class T>
void ValueRows(const SparseKernel& kernel, const CrowdedPlaces* /*crowded*/, const Frame& frame,
               int64_t begin, int64_t end) {
  const Arrays<T> a(kernel, frame);
  const hn::ScalableTag<T> d;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
      auto sum = hn::Zero(d);
      for (int64_t column = 0; column < a.width; column += hn::Lanes(d)) {
        const size_t count = a.width - column;
        sum = hn::MulAdd(hn::LoadN(d, a.product + row * a.width + column, count),
                         hn::LoadN(d, a.dense + a.columns[i] * a.width + column, count), sum);
      }
      a.values[i] = hn::ReduceSum(d, sum);
    }
  }
  if (end == kernel.rows) std::fill(a.values + a.offsets[end], a.values + kernel.capacity, T{});
}

using SparseFunction = void (*)(const SparseKernel&, const CrowdedPlaces*, const Frame&, int64_t,
                                int64_t);

template <class T>
SparseFunction FunctionFor(SparseKernel::Part result) {
  return result == SparseKernel::kProduct ? ProductRows<T>
         : result == SparseKernel::kDense ? DenseLines<T>
                                          : ValueRows<T>;
}

SparseFunction FindSparse(DType dtype, SparseKernel::Part result) {
  if (dtype == f32) return FunctionFor<float>(result);
  if (dtype == f64) return FunctionFor<double>(result);
  // Only a gradient needs the other two.
  return dtype == i32 ? ProductRows<int32_t> : ProductRows<int64_t>;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

Executable BindKernel(const SparseKernel& kernel) {
  const int64_t lines = DivideRoundingUp(kernel.width * SizeOf(kernel.dtype), 64);
  const int64_t items = kernel.result == SparseKernel::kDense ? lines : kernel.rows;
  const auto ns = static_cast<double>(2 * (kernel.capacity + kernel.rows) * lines);
  const CrowdedPlaces::Sizes sizes{1, kernel.inner, kernel.width, kernel.capacity};
  const bool scatters = kernel.result == SparseKernel::kDense && kernel.dtype == f32;
  const int64_t scratch_bytes = scatters ? CrowdedPlaces::ScratchBytes(sizes) : 0;
  const auto compute = LULL_DISPATCH(FindSparse)(kernel.dtype, kernel.result);
  const auto run = [=, workers = scheduler::WorkersFor(ns)](const Frame& frame,
                                                            std::byte* scratch) {
    std::optional<CrowdedPlaces> found;
    if (scratch_bytes > 0) {
      const int64_t entries = Elements<int64_t>(kernel.offsets, frame)[kernel.rows];
      found.emplace(sizes, std::span(Elements<int64_t>(kernel.columns, frame), entries), scratch);
    }
    const CrowdedPlaces* crowded = found && !found->indices().empty() ? &*found : nullptr;
    ForRanges(items, workers,
              [&](int64_t begin, int64_t end) { compute(kernel, crowded, frame, begin, end); });
  };
  return {run, ns, scratch_bytes};
}

}  // namespace lull::kernels::cpu
#endif

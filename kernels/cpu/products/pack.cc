#include "kernels/cpu/products/pack.h"

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/products/pack.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/products/load_wide-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {

// Highway has no single step from 16 bits or fewer to an f64.
template <class D, class From>
HWY_INLINE hn::Vec<D> LoadInSteps(D d, const From* from, int64_t count) {
  if constexpr (sizeof(hn::TFromD<D>) == 8 && sizeof(From) < 4) {
    using Between = std::conditional_t<sizeof(From) == 1, int32_t, float>;
    return hn::PromoteTo(d, LoadWide(hn::Rebind<Between, D>(), from, count));
  } else {
    return LoadWide(d, from, count);
  }
}

template <class From, class To>
void WidenRows(Plane to, Plane from, int64_t rows, int64_t columns) {
  const hn::ScalableTag<To> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (int64_t row = 0; row < rows; ++row) {
    const auto* in = reinterpret_cast<const From*>(from.data + row * from.row_stride);
    auto* out = reinterpret_cast<To*>(to.data + row * to.row_stride);
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes)
      hn::StoreU(LoadInSteps(d, in + at, kLanes), d, out + at);
    if (at < columns) hn::StoreN(LoadInSteps(d, in + at, columns - at), d, out + at, columns - at);
  }
}

template <class From, int kTerms>
void InterleaveRows(Plane to, const Matrix& from, int64_t rows, int64_t columns) {
  const hn::ScalableTag<int32_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t stride = from.row_stride;
  const auto* in = reinterpret_cast<const From*>(from.data);
  const auto interleave = [&](int64_t at, int64_t terms, int64_t count) HWY_ATTR {
    auto word = LoadWide(d, in + at, count);
    if constexpr (std::is_signed_v<From>) word = hn::And(word, hn::Set(d, 0xffff));
    for (int term = 1; term < kTerms && term < terms; ++term)
      word = hn::Or(
          word, hn::ShiftLeftSame(LoadWide(d, in + term * stride + at, count), 32 / kTerms * term));
    hn::StoreU(word, d, reinterpret_cast<int32_t*>(to.data) + at);
  };
  for (; rows > 0; rows -= kTerms, in += kTerms * stride, to.data += to.row_stride) {
    int64_t at = 0;
    for (; rows >= kTerms && at + kLanes <= columns; at += kLanes) interleave(at, kTerms, kLanes);
    for (; at < columns; at += kLanes) interleave(at, rows, columns - at);
  }
}

template <class T>
void AddMatrices(const Matrix& to, const Matrix& first, int64_t stride, int64_t count, int64_t rows,
                 int64_t columns) {
  const hn::ScalableTag<T> d;
  for (int64_t row = 0; row < rows; ++row) {
    const T* in = reinterpret_cast<T*>(first.data) + row * first.row_stride;
    T* out = reinterpret_cast<T*>(to.data) + row * to.row_stride;
    for (int64_t at = 0; at < columns; at += hn::MaxLanes(d)) {
      auto sum = hn::LoadN(d, in + at, columns - at);
      for (int64_t i = 1; i < count; ++i)
        sum = hn::Add(sum, hn::LoadN(d, in + i * stride + at, columns - at));
      hn::StoreN(sum, d, out + at, columns - at);
    }
  }
}

BlockCopier FindWidener(DType stored, DType lane, int64_t bytes) {
  const auto of_halves = [=]<class From>(From) -> BlockCopier {
    return lane == f32 ? WidenRows<From, float> : WidenRows<From, double>;
  };
  if (stored == f16) return of_halves(hwy::float16_t{});
  if (stored == bf16) return of_halves(hwy::bfloat16_t{});
  if (stored == f32) return WidenRows<float, double>;
  if (stored == i32) return lane == f64 ? WidenRows<int32_t, double> : WidenRows<int32_t, int64_t>;
  const auto of_bytes = [=]<class From>(From) -> BlockCopier {
    if (bytes == 2) return WidenRows<From, int16_t>;
    return VisitLane(lane, []<class To>(To) -> BlockCopier { return WidenRows<From, To>; });
  };
  return stored == i8 ? of_bytes(int8_t{}) : of_bytes(uint8_t{});
}

Interleaver FindInterleaver(DType stored, int64_t terms) {
  if (terms == 4) return InterleaveRows<uint8_t, 4>;
  if (stored == bf16) return InterleaveRows<uint16_t, 2>;
  return stored == i8 ? InterleaveRows<int8_t, 2> : InterleaveRows<uint8_t, 2>;
}

Adder FindMatrixAdder(DType lane) {
  return VisitLane(lane, []<class T>(T) -> Adder { return AddMatrices<T>; });
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

BlockCopier Widener(DType stored, DType lane, int64_t bytes) {
  return SizeOf(stored) == bytes ? BlockCopierFor(bytes)
                                 : LULL_DISPATCH(FindWidener)(stored, lane, bytes);
}

Interleaver InterleaverFor(DType stored, int64_t terms) {
  return LULL_DISPATCH(FindInterleaver)(stored, terms);
}

Adder AdderFor(DType lane) { return LULL_DISPATCH(FindMatrixAdder)(lane); }

}  // namespace lull::kernels::cpu
#endif

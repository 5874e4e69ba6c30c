#include "kernels/cpu/loops/copy_block.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops/block_code.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/copy_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Strides are in elements.
template <class T>
struct Matrix {
  explicit Matrix(Plane plane)
      : data(reinterpret_cast<T*>(plane.data)),
        down(plane.row_stride / int64_t{sizeof(T)}),
        across(plane.column_stride / int64_t{sizeof(T)}) {}

  T* At(int64_t row, int64_t column) const { return data + row * down + column * across; }

  T* data;
  int64_t down, across;
};

template <class T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// Whether a load or a store of part of a vector is as fast as a whole one.
constexpr bool kMasksLanes = HWY_TARGET <= HWY_AVX3;

// Calls whole(first) for vectors that cover at least one vector's worth. The last may overlap.
template <class T, class Whole>
HWY_INLINE void Cover(int64_t count, const Whole& whole) {
  for (int64_t at = 0; at < count - kLanes<T>; at += kLanes<T>) whole(at);
  whole(count - kLanes<T>);
}

// `from` holds kRows interleaved rows, forwards or backwards.
template <int kRows, class T>
void Deinterleave(Matrix<T> to, Matrix<T> from, int64_t columns) {
  const hn::ScalableTag<T> d;
  const bool backwards = from.across < 0;
  Cover<T>(columns, [&](int64_t column) HWY_ATTR {
    const T* first = from.At(0, backwards ? column + kLanes<T> - 1 : column);
    hn::Vec<decltype(d)> v[kRows];
    if constexpr (kRows == 2) hn::LoadInterleaved2(d, first, v[0], v[1]);
    if constexpr (kRows == 3) hn::LoadInterleaved3(d, first, v[0], v[1], v[2]);
    if constexpr (kRows == 4) hn::LoadInterleaved4(d, first, v[0], v[1], v[2], v[3]);
    for (int row = 0; row < kRows; ++row)
      hn::StoreU(backwards ? hn::Reverse(d, v[row]) : v[row], d, to.data + row * to.down + column);
  });
}

template <int kColumns, class T>
void Interleave(Matrix<T> to, Matrix<T> from, int64_t rows) {
  const hn::ScalableTag<T> d;
  Cover<T>(rows, [&](int64_t row) HWY_ATTR {
    hn::Vec<decltype(d)> v[kColumns];
    for (int i = 0; i < kColumns; ++i) v[i] = hn::LoadU(d, from.data + row + i * from.across);
    T* const out = to.data + row * kColumns;
    if constexpr (kColumns == 2) hn::StoreInterleaved2(v[0], v[1], d, out);
    if constexpr (kColumns == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, out);
    if constexpr (kColumns == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, out);
  });
}

// A square of vectors, or the part of one that lies within the matrix. Each round of interleaving
// moves one bit from an element's row number to its column number.
template <bool kIsWhole, class D, class T>
HWY_INLINE void TransposeSquare(D d, T* to, int64_t down, const T* from, int64_t across,
                                int64_t rows, int64_t columns) {
  constexpr int kSide = hn::MaxLanes(D());
  hn::Vec<D> v[kSide], w[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i)
    v[i] = kIsWhole      ? hn::LoadU(d, from + i * across)
           : i < columns ? hn::LoadN(d, from + i * across, rows)
                         : hn::Zero(d);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      w[2 * i] = hn::InterleaveWholeLower(d, v[i], v[i + kSide / 2]);
      w[2 * i + 1] = hn::InterleaveWholeUpper(d, v[i], v[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) v[i] = w[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    if constexpr (kIsWhole) {
      hn::StoreU(v[i], d, to + i * down);
    } else if (i < rows) {
      hn::StoreN(v[i], d, to + i * down, columns);
    }
  }
}

// The same for a whole square of 256-bit vectors, on which a shuffle across the halves costs two.
// Here the loads put the halves in their places.
template <class D, class T>
HWY_INLINE void TransposeByHalves(D d, T* to, int64_t down, const T* from, int64_t across) {
  const hn::Half<D> half;
  constexpr int kSide = hn::MaxLanes(half);
#pragma GCC unroll 2
  for (int first = 0; first < 2 * kSide; first += kSide) {
    hn::Vec<D> v[kSide], w[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide; ++i)
      v[i] = hn::Combine(d, hn::LoadU(half, from + (kSide + i) * across + first),
                         hn::LoadU(half, from + i * across + first));
#pragma GCC unroll 3
    for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 4
      for (int i = 0; i < kSide / 2; ++i) {
        w[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
        w[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kSide; ++i) v[i] = w[i];
    }
#pragma GCC unroll 8
    for (int i = 0; i < kSide; ++i) hn::StoreU(v[i], d, to + (first + i) * down);
  }
}

template <class T>
void CopyEach(Matrix<T> to, Matrix<T> from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    T* out = to.At(row, 0);
    const T* in = from.At(row, 0);
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i) out[i * to.across] = in[i * from.across];
  }
}

// `to` has contiguous rows, and `from` contiguous columns.
template <class T>
void Transpose(Matrix<T> to, Matrix<T> from, int64_t rows, int64_t columns) {
  if (rows <= 4 && std::abs(from.across) == rows && columns >= kLanes<T>)
    return (rows == 2   ? Deinterleave<2, T>
            : rows == 3 ? Deinterleave<3, T>
                        : Deinterleave<4, T>)(to, from, columns);
  if (columns <= 4 && to.down == columns && rows >= kLanes<T>)
    return (columns == 2   ? Interleave<2, T>
            : columns == 3 ? Interleave<3, T>
                           : Interleave<4, T>)(to, from, rows);
  const hn::CappedTag<T, 16> d;
  constexpr int64_t kSide = hn::MaxLanes(d);
  for (int64_t column = 0; column < columns; column += kSide) {
    for (int64_t row = 0; row < rows; row += kSide) {
      const int64_t height = std::min(kSide, rows - row), width = std::min(kSide, columns - column);
      Matrix<T> out = to, in = from;
      out.data = to.At(row, column);
      in.data = from.At(row, column);
      if (height == kSide && width == kSide) {
        if constexpr (HWY_TARGET == HWY_AVX2 && kSide * sizeof(T) == 32) {
          TransposeByHalves(d, out.data, to.down, in.data, from.across);
        } else {
          TransposeSquare<true>(d, out.data, to.down, in.data, from.across, kSide, kSide);
        }
      } else if constexpr (kMasksLanes) {
        TransposeSquare<false>(d, out.data, to.down, in.data, from.across, height, width);
      } else {
        CopyEach(out, in, height, width);
      }
    }
  }
}

template <class T>
void CopyBlock(Plane to_plane, Plane from_plane, int64_t rows, int64_t columns) {
  Matrix<T> to(to_plane), from(from_plane);
  if (rows > 1 && (columns == 1 || (to.across != 1 && to.down == 1))) {
    std::swap(to.down, to.across);
    std::swap(from.down, from.across);
    std::swap(rows, columns);
  }
  if (to.across != 1) return CopyEach(to, from, rows, columns);
  const bool repeats = from.across == 0 && columns <= 4;
  if ((std::abs(from.across) > 1 || repeats) && from.down == 1 && rows > 1 && columns > 1)
    return Transpose(to, from, rows, columns);
  const hn::ScalableTag<T> d;
  if (kMasksLanes && columns <= kLanes<T> && (from.across == 0 || from.across == 1)) {
    for (int64_t row = 0; row < rows && columns > 0; ++row)
      hn::StoreN(
          from.across == 0 ? hn::Set(d, *from.At(row, 0)) : hn::LoadN(d, from.At(row, 0), columns),
          d, to.At(row, 0), columns);
    return;
  }
  if (columns <= kLanes<T> || from.across < -1 || from.across > 2)
    return CopyEach(to, from, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    T* const out = to.At(row, 0);
    const T* const in = from.At(row, 0);
    const auto fill = [&](int64_t count, const auto& load) HWY_ATTR {
      Cover<T>(count, [&](int64_t at) HWY_ATTR { hn::StoreU(load(at), d, out + at); });
    };
    if (from.across == 1) {
      fill(columns, [&](int64_t at) HWY_ATTR { return hn::LoadU(d, in + at); });
    } else if (from.across == 0) {
      fill(columns, [value = *in, d](int64_t) HWY_ATTR { return hn::Set(d, value); });
    } else if (from.across == -1) {
      fill(columns, [&](int64_t at) HWY_ATTR {
        return hn::Reverse(d, hn::LoadU(d, in - at - (kLanes<T> - 1)));
      });
    } else {
      // Nothing need follow the last element.
      fill(columns - 1, [&](int64_t at) HWY_ATTR {
        return hn::ConcatEven(d, hn::LoadU(d, in + 2 * at + kLanes<T>), hn::LoadU(d, in + 2 * at));
      });
      out[columns - 1] = in[2 * (columns - 1)];
    }
  }
}

template <class T>
void WriteIndices(Plane to, Plane from, int64_t rows, int64_t columns) {
  const auto step = static_cast<T>(from.column_stride / int64_t{sizeof(T)});
  for (int64_t row = 0; row < rows; ++row) {
    T* const out = reinterpret_cast<T*>(to.data + row * to.row_stride);
    auto index = static_cast<T>(IndexAt(from.data + row * from.row_stride, sizeof(T)));
    for (int64_t i = 0; i < columns; ++i, index += step) out[i] = index;
  }
}

BlockCopier FindCopier(int64_t bytes) {
  return bytes == 1   ? CopyBlock<uint8_t>
         : bytes == 2 ? CopyBlock<uint16_t>
         : bytes == 4 ? CopyBlock<uint32_t>
                      : CopyBlock<uint64_t>;
}

BlockCopier FindIndexWriter(int64_t bytes) {
  return bytes == 4 ? WriteIndices<uint32_t> : WriteIndices<uint64_t>;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

BlockCopier BlockCopierFor(int64_t element_bytes) {
  return LULL_DISPATCH(FindCopier)(element_bytes);
}
BlockCopier IndexWriter(int64_t element_bytes) {
  return LULL_DISPATCH(FindIndexWriter)(element_bytes);
}

}  // namespace lull::kernels::cpu
#endif

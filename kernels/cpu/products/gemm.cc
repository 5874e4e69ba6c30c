// A panel of b is packed into the L1 cache, and a's rows go by it unpacked.
#include "kernels/cpu/products/gemm.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include "kernels/cpu/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/products/gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A tile of c is up to six rows by kVectors, which takes three quarters of the registers.
constexpr int kVectors = HWY_MAX_BYTES == 64 ? 4 : 2;
// So that a panel takes 32 KiB at most.
constexpr int64_t kMaxDepth = HWY_MAX_BYTES == 64 ? 128 : 256;
constexpr int64_t kCacheLine = 64;

template <class T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// Rows of contiguous bytes, whose cache lines are asked for one at a time. It fetches the next
// panel while this one is multiplied.
struct Lookahead {
  const std::byte* row = nullptr;
  int64_t stride = 0, row_bytes = 0, rows = 0, at = 0;

  void Step() {
    if (rows == 0) return;
    __builtin_prefetch(row + at, 0, 2);
    at += kCacheLine;
    if (at < row_bytes) return;
    at = 0;
    row += stride;
    --rows;
  }
};

// The part of b that one panel holds.
template <class T>
struct Panel {
  const T* source;
  int64_t row_stride, column_stride, depth, columns;

  Lookahead Lines() const {
    constexpr int64_t kSize = sizeof(T);
    const auto* bytes = reinterpret_cast<const std::byte*>(source);
    return column_stride == 1 ? Lookahead{bytes, row_stride * kSize, columns * kSize, depth}
                              : Lookahead{bytes, column_stride * kSize, depth * kSize, columns};
  }
};

// Transposes a square of vectors, of which `count` are read and `length` are written.
template <class T>
HWY_INLINE void PackSquare(const T* in, int64_t stride, int64_t count, int64_t length, T* out) {
  const hn::ScalableTag<T> d;
  std::array<hn::Vec<decltype(d)>, kLanes<T>> rows;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLanes<T>; ++i) {
    rows[i] = i < count ? hn::LoadN(d, in + i * stride, length) : hn::Zero(d);
  }
  HWY_UNROLL(4)
  for (int64_t round = 1; round < kLanes<T>; round *= 2) {
    const auto before = rows;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kLanes<T> / 2; ++i) {
      rows[2 * i] = hn::InterleaveWholeLower(d, before[i], before[i + kLanes<T> / 2]);
      rows[2 * i + 1] = hn::InterleaveWholeUpper(d, before[i], before[i + kLanes<T> / 2]);
    }
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLanes<T>; ++i) hn::Store(rows[i], d, out + i * kVectors * kLanes<T>);
}

template <class T>
HWY_NOINLINE void Pack(const Panel<T> panel, T* packed) {
  const hn::ScalableTag<T> d;
  static constexpr int64_t kWidth = kVectors * kLanes<T>;
  for (int64_t column = 0; column < panel.columns; column += kLanes<T>) {
    const int64_t count = std::min(kLanes<T>, panel.columns - column);
    const T* in = panel.source + column * panel.column_stride;
    T* out = packed + column;
    if (panel.column_stride == 1) {
      for (int64_t i = 0; i < panel.depth; ++i) {
        const T* row = in + i * panel.row_stride;
        hn::Store(count == kLanes<T> ? hn::LoadU(d, row) : hn::LoadN(d, row, count), d,
                  out + i * kWidth);
      }
      continue;
    }
    for (int64_t i = 0; i < panel.depth; i += kLanes<T>) {
      const int64_t length = std::min(kLanes<T>, panel.depth - i);
      if (count == kLanes<T> && length == kLanes<T>) {
        PackSquare(in + i, panel.column_stride, kLanes<T>, kLanes<T>, out + i * kWidth);
      } else {
        PackSquare(in + i, panel.column_stride, count, length, out + i * kWidth);
      }
    }
  }
}

// Panels side by side. Where rows are contiguous, it reads a few of them at a time, in full.
template <class T>
void PackBlock(const Panel<T>& block, int64_t panel_stride, T* packed) {
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  const int64_t rows = block.column_stride == 1 ? 8 : block.depth;
  for (int64_t at = 0; at < block.depth; at += rows) {
    for (int64_t column = 0; column < block.columns; column += kWidth) {
      Pack(Panel<T>{block.source + at * block.row_stride + column * block.column_stride,
                    block.row_stride, block.column_stride, std::min(rows, block.depth - at),
                    std::min(kWidth, block.columns - column)},
           packed + column / kWidth * panel_stride + at * kWidth);
    }
  }
}

// Some rows of a times a packed panel, into or onto c.
template <class T>
struct Tile {
  const T* a;
  int64_t a_row_stride, a_column_stride;
  const T* packed;
  int64_t depth, columns;
  T* c;
  int64_t c_row_stride;
  bool add;
  Lookahead next_panel;
};

template <class T, int kTileRows, int kTileVectors>
void MultiplyTile(Tile<T>& tile) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  V sums[kTileRows * kTileVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kTileRows * kTileVectors; ++i) {
    sums[i] = hn::Zero(d);
    __builtin_prefetch(tile.c + i / kTileVectors * tile.c_row_stride + i % kTileVectors * kLanes<T>,
                       1);
  }
  const T* a = tile.a;
  const T* b = tile.packed;
  const int64_t row_stride = tile.a_row_stride;
  const int64_t column_stride = tile.a_column_stride;
  const auto accumulate = [&]() HWY_ATTR {
    HWY_UNROLL(24)
    for (int i = 0; i < kTileRows * kTileVectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, a[i / kTileVectors * row_stride]),
                           hn::Load(d, b + i % kTileVectors * kLanes<T>), sums[i]);
    }
    a += column_stride;
    b += kVectors * kLanes<T>;
  };
  int64_t left = tile.depth;
  Lookahead ahead = tile.next_panel;
  for (; left >= 4; left -= 4) {
    ahead.Step();
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) accumulate();
  }
  for (; left > 0; --left) accumulate();
  tile.next_panel = ahead;

  T* const c = tile.c;
  const int64_t c_row_stride = tile.c_row_stride;
  const size_t last = tile.columns - (kTileVectors - 1) * kLanes<T>;
  const bool add = tile.add;
  HWY_UNROLL(24)
  for (int i = 0; i < kTileRows * kTileVectors; ++i) {
    T* out = c + i / kTileVectors * c_row_stride + i % kTileVectors * kLanes<T>;
    if (i % kTileVectors + 1 < kTileVectors) {
      hn::StoreU(add ? hn::Add(sums[i], hn::LoadU(d, out)) : sums[i], d, out);
    } else {
      hn::StoreN(add ? hn::Add(sums[i], hn::LoadN(d, out, last)) : sums[i], d, out, last);
    }
  }
}

// Runs a panel over all of the rows, in tiles of kHeight and then in lower ones.
template <class T, int kHeight>
void MultiplyRows(Tile<T>& tile, int64_t rows) {
  static constexpr auto kByWidth = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&MultiplyTile<T, kHeight, kIndex + 1>...};
  }(std::make_integer_sequence<int, kVectors>());
  for (; rows >= kHeight; rows -= kHeight) {
    kByWidth[(tile.columns - 1) / kLanes<T>](tile);
    tile.a += kHeight * tile.a_row_stride;
    tile.c += kHeight * tile.c_row_stride;
  }
  if constexpr (kHeight > 1) MultiplyRows<T, kHeight == 2 ? 1 : kHeight - 2>(tile, rows);
}

// Even blocks, so that none is too shallow to pay for its pass over c.
template <class T>
int64_t DepthFor(int64_t k) {
  return hwy::RoundUpTo(DivideRoundingUp(k, DivideRoundingUp(k, kMaxDepth)), kLanes<T>);
}

template <class T>
void MultiplyByPanels(const Gemm& gemm) {
  static constexpr int64_t kWidth = kVectors * kLanes<T>;
  const auto& [m, n, k, a, b, c, add, panels] = gemm;
  const int64_t depth = DepthFor<T>(k);
  const auto* packed = reinterpret_cast<const T*>(panels.value_or(nullptr));
  const auto panel_at = [&gemm, depth, packed](int64_t at, int64_t column) {
    const Matrix& from = gemm.b;
    if (packed != nullptr) {
      const int64_t offset = column * hwy::RoundUpTo(gemm.k, kWidth) + at * kWidth;
      return Panel<T>{packed + offset, kWidth, 1, std::min(depth, gemm.k - at),
                      std::min(kWidth, gemm.n - column)};
    }
    return Panel<T>{
        reinterpret_cast<T*>(from.data) + at * from.row_stride + column * from.column_stride,
        from.row_stride, from.column_stride, std::min(depth, gemm.k - at),
        std::min(kWidth, gemm.n - column)};
  };

  HWY_ALIGN std::array<T, kMaxDepth * kWidth> own;
  for (int64_t at = 0; at < k; at += depth) {
    for (int64_t column = 0; column < n; column += kWidth) {
      const Panel<T> panel = panel_at(at, column);
      if (packed == nullptr) Pack(panel, own.data());
      Tile<T> tile{.a = reinterpret_cast<T*>(a.data) + at * a.column_stride,
                   .a_row_stride = a.row_stride,
                   .a_column_stride = a.column_stride,
                   .packed = packed == nullptr ? own.data() : panel.source,
                   .depth = panel.depth,
                   .columns = panel.columns,
                   .c = reinterpret_cast<T*>(c.data) + column,
                   .c_row_stride = c.row_stride,
                   .add = add || at > 0};
      if (column + kWidth < n) {
        tile.next_panel = panel_at(at, column + kWidth).Lines();
      } else if (at + depth < k) {
        tile.next_panel = panel_at(at + depth, 0).Lines();
      }
      MultiplyRows<T, std::floating_point<T> ? 6 : 2>(tile, m);
    }
  }
}

// With many rows it is the other way round: a few rows of a stay in the L1 cache, and the panels of
// a block of b go by them from the L2 cache. The sums are the same, bit for bit.
constexpr int64_t kPanelWidth = kVectors * kLanes<float>;
constexpr int64_t kBlockColumns = (256 << 10) / sizeof(float) / kMaxDepth;
constexpr int kWholeHeight = 6;
constexpr int64_t kPackedRows = 8 * kWholeHeight;

// A whole tile, with strides that the compiler knows. Each row of it starts from that of `base`.
template <bool kPackedA>
HWY_NOINLINE void MultiplyWholeTile(const Tile<float>& tile, const float* base,
                                    int64_t base_stride) {
  const hn::ScalableTag<float> d;
  constexpr int kCount = kWholeHeight * kVectors;
  constexpr int64_t kStep = kPackedA ? kWholeHeight : 1;
  const int64_t stride = kPackedA ? 1 : tile.a_row_stride;
  hn::Vec<decltype(d)> sums[kCount];
  HWY_UNROLL(24)
  for (int i = 0; i < kCount; ++i) {
    sums[i] = hn::Zero(d);
    __builtin_prefetch(tile.c + i / kVectors * tile.c_row_stride + i % kVectors * kLanes<float>, 1);
  }
  const float* a = tile.a;
  const float* lower = a + 3 * stride;
  const float* b = tile.packed;
  const auto accumulate = [&](int count) HWY_ATTR {
    HWY_UNROLL(96)
    for (int i = 0; i < count * kCount; ++i) {
      const int row = i % kCount / kVectors;
      const float factor = (row < 3 ? a : lower)[row % 3 * stride + i / kCount * kStep];
      sums[i % kCount] =
          hn::MulAdd(hn::Set(d, factor),
                     hn::Load(d, b + i / kCount * kPanelWidth + i % kVectors * kLanes<float>),
                     sums[i % kCount]);
    }
    a += count * kStep;
    lower += count * kStep;
    b += count * kPanelWidth;
    asm("" : "+r"(a), "+r"(lower));  // Keeps the compiler from spilling a pointer for each row.
  };
  int64_t left = tile.depth;
  for (; left >= 4; left -= 4) accumulate(4);
  for (; left > 0; --left) accumulate(1);
  float* const c = tile.c;
  const int64_t c_stride = tile.c_row_stride;
  HWY_UNROLL(24)
  for (int i = 0; i < kCount; ++i) {
    const int64_t column = i % kVectors * kLanes<float>;
    hn::StoreU(base != nullptr
                   ? hn::Add(sums[i], hn::LoadU(d, base + i / kVectors * base_stride + column))
                   : sums[i],
               d, c + i / kVectors * c_stride + column);
  }
}

// Each tile's elements of a, which has contiguous columns, one column after another.
void PackRows(const float* a, int64_t column_stride, int64_t rows, int64_t depth, float* packed) {
  for (int64_t at = 0; at < depth; ++at, a += column_stride, packed += kWholeHeight) {
    for (int64_t row = 0; row < rows; row += kCacheLine / sizeof(float))
      __builtin_prefetch(a + 8 * column_stride + row);
    int64_t row = 0;
    for (; row + kWholeHeight <= rows; row += kWholeHeight)
      std::memcpy(packed + row * depth, a + row, kWholeHeight * sizeof(float));
    std::copy(a + row, a + rows, packed + row * depth);
  }
}

// Those rows times each panel of a block. `tile` is that of the first.
void MultiplyAcross(Tile<float> tile, int64_t rows, int64_t panel_stride, const float* bias) {
  for (int64_t left = tile.columns; left > 0; left -= kPanelWidth) {
    if (rows == kWholeHeight && left >= kPanelWidth) {
      (tile.a_column_stride == 1 ? MultiplyWholeTile<false>
                                 : MultiplyWholeTile<true>)(tile, tile.add ? tile.c : bias,
                                                            tile.add ? tile.c_row_stride : 0);
    } else {
      Tile<float> part = tile;
      part.columns = std::min(left, kPanelWidth);
      part.add |= bias != nullptr;
      for (int64_t row = 0; bias != nullptr && row < rows; ++row)
        std::copy_n(bias, part.columns, part.c + row * part.c_row_stride);
      MultiplyRows<float, kWholeHeight>(part, rows);
    }
    tile.packed += panel_stride;
    tile.c += kPanelWidth;
    if (bias != nullptr) bias += kPanelWidth;
  }
}

int64_t BlockBytes(int64_t k, int64_t n) {
  return DepthFor<float>(k) * std::min<int64_t>(kBlockColumns, hwy::RoundUpTo(n, kPanelWidth)) *
         SizeOf(f32);
}

void MultiplyByBlocks(const Gemm& gemm, const float* bias, std::byte* scratch) {
  const auto& [m, n, k, a, b, c, add, panels] = gemm;
  const auto* packed = reinterpret_cast<const float*>(panels.value_or(nullptr));
  HWY_ALIGN std::array<float, kPackedRows * kMaxDepth> own_rows;
  auto* const own_block = reinterpret_cast<float*>(scratch);
  const int64_t most = DepthFor<float>(k);
  const int64_t width =
      hwy::RoundUpTo(DivideRoundingUp(n, DivideRoundingUp(n, kBlockColumns)), kPanelWidth);
  const int64_t panel_stride =
      kPanelWidth * (packed != nullptr ? hwy::RoundUpTo(k, kPanelWidth) : most);
  for (int64_t first = 0; first < n; first += width) {
    const int64_t columns = std::min(width, n - first);
    for (int64_t at = 0; at < k; at += most) {
      const int64_t depth = std::min(most, k - at);
      const float* block = packed != nullptr
                               ? packed + first / kPanelWidth * panel_stride + at * kPanelWidth
                               : own_block;
      if (packed == nullptr) {
        PackBlock<float>(
            {reinterpret_cast<float*>(b.data) + at * b.row_stride + first * b.column_stride,
             b.row_stride, b.column_stride, depth, columns},
            panel_stride, own_block);
      }
      for (int64_t row = 0; row < m; row += kWholeHeight) {
        Tile<float> tile{
            .a = reinterpret_cast<float*>(a.data) + row * a.row_stride + at * a.column_stride,
            .a_row_stride = a.row_stride,
            .a_column_stride = a.column_stride,
            .packed = block,
            .depth = depth,
            .columns = columns,
            .c = reinterpret_cast<float*>(c.data) + row * c.row_stride + first,
            .c_row_stride = c.row_stride,
            .add = add || at > 0};
        if (a.column_stride != 1) {
          if (row % kPackedRows == 0)
            PackRows(tile.a, a.column_stride, std::min(kPackedRows, m - row), depth,
                     own_rows.data());
          tile.a = own_rows.data() + row % kPackedRows * depth;
          tile.a_column_stride = kWholeHeight;
        }
        MultiplyAcross(tile, std::min<int64_t>(kWholeHeight, m - row), panel_stride,
                       bias != nullptr && at == 0 ? bias + first : nullptr);
      }
    }
  }
}

// In blocks, each with four sums in flight.
template <class T>
T Dot(const T* a, const T* b, int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kStep = 4 * kLanes<T>;
  auto total = hn::Zero(d);
  int64_t at = 0;
  while (at + kStep <= count) {
    std::array sums = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (const int64_t end = std::min(count, at + kMaxDepth * kStep); at + kStep <= end;) {
      HWY_UNROLL(4)
      for (auto& sum : sums) {
        sum = hn::MulAdd(hn::LoadU(d, a + at), hn::LoadU(d, b + at), sum);
        at += kLanes<T>;
      }
    }
    total = hn::Add(total, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }
  for (; at < count; at += kLanes<T>) {
    total = hn::MulAdd(hn::LoadN(d, a + at, count - at), hn::LoadN(d, b + at, count - at), total);
  }
  return hn::ReduceSum(d, total);
}

// With only a few rows or columns, packing would cost more than it saves.
template <class T>
void MultiplyByDots(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c, add, panels] = gemm;
  for (int64_t outer = 0; outer < std::max(m, n); ++outer) {
    for (int64_t inner = 0; inner < std::min(m, n); ++inner) {
      const int64_t row = m > n ? outer : inner;
      const int64_t column = m > n ? inner : outer;
      T& out = reinterpret_cast<T*>(c.data)[row * c.row_stride + column];
      const T dot = Dot(reinterpret_cast<T*>(a.data) + row * a.row_stride,
                        reinterpret_cast<T*>(b.data) + column * b.column_stride, k);
      out = add ? hwy::AddWithWraparound(out, dot) : dot;
    }
  }
}

// Adds kRows rows of b, each times its factor, to the sums, and asks for as many further rows.
template <class T, int kRows>
HWY_INLINE void AddRows(const T* factors, int64_t factor_stride, const T* b, int64_t row_stride,
                        int64_t columns, T* sums) {
  const hn::ScalableTag<T> d;
  std::array<hn::Vec<decltype(d)>, kRows> spread;
  for (int i = 0; i < kRows; ++i) spread[i] = hn::Set(d, factors[i * factor_stride]);
  const auto add = [&](int64_t column, size_t count) HWY_ATTR {
    auto sum = hn::Load(d, sums + column);
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      __builtin_prefetch(b + (kRows + i) * row_stride + column, 0, 2);
      sum = hn::MulAdd(spread[i], hn::LoadN(d, b + i * row_stride + column, count), sum);
    }
    hn::Store(sum, d, sums + column);
  };
  int64_t column = 0;
  for (; column + kLanes<T> <= columns; column += kLanes<T>) add(column, kLanes<T>);
  if (column < columns) add(column, columns - column);
}

// One row times b, which is read just once, in the order of its memory.
template <class T>
void MultiplyByRows(const Gemm& gemm) {
  constexpr int kRows = 8;
  constexpr int64_t kMaxColumns = 2048;
  const hn::ScalableTag<T> d;
  const auto& [m, n, k, a, b, c, add, panels] = gemm;
  HWY_ALIGN std::array<T, kMaxColumns> sums;
  for (int64_t first = 0; first < n; first += kMaxColumns) {
    const int64_t columns = std::min(kMaxColumns, n - first);
    T* out = reinterpret_cast<T*>(c.data) + first;
    for (int64_t block = 0; block < k; block += kMaxDepth) {
      std::fill_n(sums.begin(), hwy::RoundUpTo(columns, kLanes<T>), 0);
      const int64_t end = std::min(k, block + kMaxDepth);
      for (int64_t at = block; at < end;) {
        const bool whole = at + kRows <= end;
        (whole ? AddRows<T, kRows>
               : AddRows<T, 1>)(reinterpret_cast<T*>(a.data) + at * a.column_stride,
                                a.column_stride,
                                reinterpret_cast<T*>(b.data) + at * b.row_stride + first,
                                b.row_stride, columns, sums.data());
        at += whole ? kRows : 1;
      }
      for (int64_t i = 0; i < columns; i += kLanes<T>) {
        const auto before = add || block > 0 ? hn::LoadN(d, out + i, columns - i) : hn::Zero(d);
        hn::StoreN(hn::Add(before, hn::Load(d, &sums[i])), d, out + i, columns - i);
      }
    }
  }
}

template <class T>
void Multiply(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c, add, panels] = gemm;
  if (panels) return MultiplyByPanels<T>(gemm);
  if (std::min(m, n) < kMinPanelSide && k >= 2 * kLanes<T> && a.column_stride == 1 &&
      b.row_stride == 1) {
    MultiplyByDots<T>(gemm);
  } else if (m == 1 && b.column_stride == 1) {
    MultiplyByRows<T>(gemm);
  } else if (n == 1 && c.row_stride == 1 && a.row_stride == 1) {
    // One column is also one row, the transposed product, which fills the vectors.
    MultiplyByRows<T>({1, m, k, Transposed(b), Transposed(a), c, add});
  } else {
    MultiplyByPanels<T>(gemm);
  }
}

template <class T>
void PackAll(const Matrix& b, int64_t k, int64_t n, std::byte* packed) {
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  PackBlock<T>({reinterpret_cast<T*>(b.data), b.row_stride, b.column_stride, k, n},
               kWidth * hwy::RoundUpTo(k, kWidth), reinterpret_cast<T*>(packed));
}

Panels FindPanels(DType dtype) {
  return VisitLane(dtype, []<class T>(T) {
    return Panels{kVectors * kLanes<T>, kVectors * kLanes<T> * sizeof(T), PackAll<T>};
  });
}

GemmFunction FindGemm(DType dtype) {
  if (dtype == f32) return Multiply<float>;
  if (dtype == f64) return Multiply<double>;
  return dtype == i32 ? Multiply<int32_t> : Multiply<int64_t>;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

void Spread(DType dtype, const Matrix& from, int64_t m, int64_t n, const Matrix& c) {
  VisitLane(dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < m; ++row) {
      const T* in = reinterpret_cast<T*>(from.data) + row * from.row_stride;
      T* out = reinterpret_cast<T*>(c.data) + row * c.row_stride;
      from.column_stride == 0 ? std::fill_n(out, n, *in) : std::copy_n(in, n, out);
    }
  });
}

BlockedGemmFunction BlockedGemm() { return LULL_DISPATCH(MultiplyByBlocks); }

int64_t PackedBlockBytes(int64_t k, int64_t n) { return LULL_DISPATCH(BlockBytes)(k, n); }

Panels PanelsOf(DType dtype) { return LULL_DISPATCH(FindPanels)(dtype); }

GemmFunction HighwayGemm(DType dtype) { return LULL_DISPATCH(FindGemm)(dtype); }

}  // namespace lull::kernels::cpu
#endif

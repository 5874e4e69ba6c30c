// No operand is kept packed. A block of b is packed as it is needed, where enough rows go by it to
// pay for that. With fewer rows, b is read once, where it lies.
#include "kernels/cpu/products/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "kernels/cpu/bind.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kRowsAtOnce = 96;
// So many rows take no longer than reading b from memory.
constexpr int64_t kFewRows = 8;
// They read so many rows of a large b side by side, which the processor can fetch ahead.
constexpr int64_t kStreams = 16;
// Up to so many rows are one tile, and packing b is a fair share of their work.
constexpr int64_t kSomeRows = 256;
// Where the terms come in blocks, each has so many bytes of a row.
constexpr int64_t kBlockRowBytes = 1024;
// A tile's sums. They stay in the L1 cache for the epilogue, unless b is packed again for each
// tile.
constexpr int64_t kSumsInL1 = 6 << 10, kSumsInL3 = 512 << 10;
// The bytes of each row that dots take at a time. Those of several rows must share the L1 cache.
constexpr int64_t kDotsOfOneRow = 16 << 10, kDotsOfRows = 2 << 10;
// Of a transposed result, at once.
constexpr int64_t kTransposedColumns = 256, kTransposedSums = 16 << 10;

MatrixProduct Transposed(const MatrixProduct& x) {
  return {x.n,
          x.m,
          x.k,
          x.b.Transposed(),
          x.a.Transposed(),
          x.c.Transposed(),
          x.add,
          false,
          x.next_columns,
          x.next_rows,
          x.b_version,
          x.a_version};
}

Form FormAlongColumns(const MatrixProduct& x) {
  if (x.b.column_stride != 1) return Form::kPanels;
  const bool is_compact = x.is_b_cached || x.k * std::abs(x.b.row_bytes()) <= 32 << 10;
  return x.m <= kFewRows || (x.b.dtype == x.c.dtype && (x.m <= 2 * kFewRows || is_compact))
             ? Form::kInPlace
             : Form::kPanels;
}

// Roughly, in the time of one multiply-add of vectors, with all that must be moved first.
double CostOf(const MatrixProduct& x, Form form, bool is_transposed) {
  constexpr double kCopy = 4, kTranspose = 12;  // For a vector.
  constexpr double kRow = 10;                   // To point at it, and its share of a call.
  const int64_t lanes = VectorBytes() / SizeOf(x.c.dtype);
  const Word word = FastestWord(form, x.a.dtype, x.b.dtype, x.c.dtype);
  const int64_t words = DivideRoundingUp(x.k, TermsOf(word));
  const auto vectors = [=](int64_t size) {
    return static_cast<double>(DivideRoundingUp(size, lanes));
  };
  // By squares of vectors, unless a few rows can be interleaved.
  const auto transposing = [&](int64_t rows, int64_t columns) {
    const auto [few, many] = std::minmax(rows, columns);
    return few == 1 ? 0
                    : kTranspose * vectors(many) *
                          (few <= 4 && many >= 64 ? static_cast<double>(few)
                                                  : vectors(few) * static_cast<double>(lanes));
  };
  const auto m = static_cast<double>(x.m), n = static_cast<double>(x.n);
  double cost = kRow * m + (is_transposed ? transposing(x.m, x.n) : 0);
  if (x.a.column_stride != 1 && !ReadsColumns(form, x.a, word, x.c.dtype))
    cost += transposing(x.m, words);
  // Dots pay for each sum, to add up its lanes.
  if (form == Form::kDots) return cost + m * n * (1.25 * vectors(words) + 6);
  const double loads = vectors(x.n) * static_cast<double>(words);
  if (form == Form::kPanels)
    cost += x.b.column_stride == 1 ? kCopy * loads : transposing(x.n, words);
  // One vector across is bound by its loads. With few sums at once, each waits for its last step.
  return cost + loads * std::max(x.n <= lanes ? 1.5 * m : m, 8 / std::min(vectors(x.n), 4.0));
}

}  // namespace

Gemm::Way Gemm::CheapestWay(const MatrixProduct& whole) {
  Way best{};
  double least = std::numeric_limits<double>::infinity();
  for (const bool is_transposed : {false, true}) {
    const MatrixProduct x = is_transposed ? Transposed(whole) : whole;
    for (const Form form : {FormAlongColumns(x), Form::kDots}) {
      if (form == Form::kDots && (x.b.row_stride != 1 || x.k < 32 || x.m > kRowsAtOnce)) continue;
      const double cost = CostOf(x, form, is_transposed) * (is_transposed ? 1.05 : 1);
      if (cost < least) std::tie(least, best) = std::pair(cost, Way{form, is_transposed});
    }
  }
  return best;
}

Gemm::Gemm(const MatrixProduct& whole, Way way)
    : is_transposed_(way.is_transposed),
      whole_(is_transposed_ ? Transposed(whole) : whole),
      multiplier_(way.form, whole_.a.dtype, whole_.b.dtype, whole.c.dtype, whole_.n),
      packs_a_(!multiplier_.Reads(whole_.a, whole_.k)),
      fetches_a_(whole_.m * whole_.k * SizeOf(whole_.a.dtype) > PanelBudget() / 2),
      block_terms_(whole_.k),
      block_columns_(whole_.n) {
  const int64_t n = whole_.n, k = whole_.k, width = multiplier_.width();
  const int64_t rows = std::min(whole_.m, kRowsAtOnce);
  switch (multiplier_.form()) {
    case Form::kDots:
      block_terms_ = EvenPiece(k, PanelBudget() / 2 / rows / multiplier_.term_bytes(), 64);
      break;
    case Form::kInPlace:
      block_terms_ =
          k * n * SizeOf(whole_.b.dtype) > PanelBudget() && n > width && !whole_.is_b_cached
              ? kStreams
              : EvenPiece(k, kMaxChain);
      break;
    default:
      // Each block of columns packs a again, so those should then be wide.
      const int64_t panels = DivideRoundingUp(std::min<int64_t>(n, packs_a_ ? 256 : 128), width);
      if (panels * multiplier_.PanelBytes(k) > PanelBudget() ||
          (packs_a_ && rows * multiplier_.RowBytes(k) > PanelBudget() / 2))
        block_terms_ = EvenPiece(k, kBlockRowBytes / multiplier_.term_bytes(), 64);
      const int64_t panel_bytes = multiplier_.PanelBytes(block_terms_);
      // With few rows, small blocks leave little to fetch before the work can start.
      const int64_t budget = PanelBudget() / (whole_.m <= kFewRows                 ? 16
                                              : whole_.m <= kSomeRows && !packs_a_ ? 8
                                                                                   : 1);
      block_columns_ =
          std::min(RoundUp(n, width), std::max<int64_t>(budget / panel_bytes, 1) * width);
      b_bytes_ = WholeLines(block_columns_ / width * panel_bytes);
  }
  // A part with an odd number of terms may need it, where the whole does not.
  if (!multiplier_.Reads(whole_.a, 1) || packs_a_)
    a_bytes_ = rows * multiplier_.RowBytes(std::min(block_terms_ + 64, k));
}

int64_t Gemm::least_share() const {
  const int64_t row_bytes = whole_.n * SizeOf(whole_.b.dtype);
  if (multiplier_.form() == Form::kDots) return 16 << 10;
  return whole_.m <= kFewRows ? std::max<int64_t>((256 << 10) / row_bytes, 128) : 1024;
}

TileWishes Gemm::tiles() const {
  const int64_t m = whole_.m, k = whole_.k, width = multiplier_.width();
  TileWishes wishes{.multiples = {1, multiplier_.height(), width}};
  Extents& most = wishes.most;
  if (multiplier_.form() == Form::kDots) {
    wishes.multiples = {1, m <= kFewRows ? m : multiplier_.height(), 16};
    wishes.overheads.rows = m;
    // About 128 KiB of b, and enough columns to pay for packing a.
    most = {1, m, std::clamp<int64_t>((128 << 10) / (k * SizeOf(whole_.b.dtype)), 128, 4096)};
  } else if (multiplier_.form() == Form::kInPlace && m <= 2 * kFewRows) {
    wishes.multiples.rows = m;
    most = {1, m, kSumsInL1 / m};
  } else {
    most.columns = std::min<int64_t>(block_columns_, 1024);
    most.rows = block_terms_ < k ? kSumsInL3 / most.columns
                : m <= kSomeRows && multiplier_.form() == Form::kPanels && most.columns < whole_.n
                    ? m
                    : std::max(kSumsInL1 / std::min(most.columns, whole_.n),
                               k > 128 ? kRowsAtOnce : 4 * multiplier_.height());
    wishes.overheads = {0, block_terms_ < k || m <= most.rows ? 16 : 0, packs_a_ ? 8 : 2};
  }
  if (!is_transposed_) return wishes;
  if (m > 16 && multiplier_.form() != Form::kDots) wishes.multiples.rows = 16;
  for (Extents* each : {&most, &wishes.multiples, &wishes.overheads})
    std::swap(each->rows, each->columns);
  return wishes;
}

int64_t Gemm::scratch_bytes() const {
  const int64_t sums = std::min(whole_.m * RoundUp(whole_.n, 16), kTransposedSums);
  return b_bytes_ + a_bytes_ + (is_transposed_ ? WholeLines(sums * SizeOf(whole_.c.dtype)) : 0);
}

void Gemm::operator()(const MatrixProduct& part, Workspace& workspace) const {
  if (!(is_transposed_ ? part.a_version : part.b_version)) workspace.contents = {};
  if (is_transposed_) return MultiplyTransposed(Transposed(part), workspace);
  multiplier_.form() == Form::kDots ? MultiplyByDots(part, workspace)
                                    : MultiplyByBlocks(part, workspace);
}

void Gemm::MultiplyTransposed(const MatrixProduct& part, Workspace& workspace) const {
  const auto multiply =
      multiplier_.form() == Form::kDots ? &Gemm::MultiplyByDots : &Gemm::MultiplyByBlocks;
  if (part.c.column_stride == 1) return (this->*multiply)(part, workspace);
  const int64_t width = std::min(RoundUp(part.n, 16), kTransposedColumns),
                height = EvenPiece(part.m, kTransposedSums / width / 16 * 16, 16);
  for (int64_t column = 0; column < part.n; column += width) {
    for (int64_t row = 0; row < part.m; row += height) {
      MatrixProduct piece = part;
      piece.m = std::min(height, part.m - row);
      piece.n = std::min(width, part.n - column);
      piece.a = part.a.At(row, 0);
      piece.b = part.b.At(0, column);
      piece.c = {workspace.data + b_bytes_ + a_bytes_, part.c.dtype, width};
      piece.next_rows += part.m - row - piece.m;
      piece.next_columns += part.n - column - piece.n;
      if (part.add) Copy(piece.c, part.c.At(row, column), piece.m, piece.n);
      (this->*multiply)(piece, workspace);
      Copy(part.c.At(row, column), piece.c, piece.m, piece.n);
    }
  }
}

// Blocks run down the rows, then along the terms, then across the columns. The next part is below
// this one if it can be.
void Gemm::FetchNext(const MatrixProduct& part, const Block& end, const Block& size,
                     Lookahead& ahead) const {
  const int64_t at = end.terms - size.terms;
  if (end.rows < part.m) {
    if (fetches_a_)
      ahead.Set(Lookahead::kLeft, part.a.At(end.rows, at), std::min(size.rows, part.m - end.rows),
                size.terms);
    return;
  }
  Block next{0, end.columns - size.columns, end.terms};
  if (end.terms == part.k) next = {0, end.columns, 0};
  if (next.columns == part.n && part.next_rows > 0) next = {part.m, 0, 0};
  const int64_t terms = std::min(block_terms_, part.k - next.terms);
  if (fetches_a_ && (next.rows > 0 || next.terms != at || part.m > size.rows))
    ahead.Set(Lookahead::kLeft, part.a.At(next.rows, next.terms),
              std::min(size.rows, part.m + part.next_rows - next.rows), terms);
  if (!whole_.is_b_cached && (next.terms != at || next.columns != end.columns - size.columns))
    ahead.Set(Lookahead::kRight, part.b.At(next.terms, next.columns), terms,
              std::min(size.columns, part.n + part.next_columns - next.columns));
}

void Gemm::MultiplyByBlocks(const MatrixProduct& part, Workspace& workspace) const {
  const auto& [m, n, k, a, b, c, add, is_b_cached, next_rows, next_columns, a_version, b_version] =
      part;
  const bool packs_b = multiplier_.form() == Form::kPanels;
  const int64_t width = EvenPiece(n, block_columns_, multiplier_.width());
  const int64_t height = EvenPiece(m, kRowsAtOnce, std::gcd(kRowsAtOnce, multiplier_.height()));
  std::array<const std::byte*, kRowsAtOnce> pointers;
  for (int64_t column = 0; column < n; column += width) {
    const int64_t columns = std::min(width, n - column);
    for (int64_t at = 0; at < k; at += block_terms_) {
      const int64_t terms = std::min(block_terms_, k - at);
      const Matrix block = b.At(at, column);
      const Panels panels = packs_b ? multiplier_.Packed(workspace.data, terms, columns)
                                    : multiplier_.InPlace(block, columns);
      if (packs_b && !workspace.Claim({block.data, {terms, columns, b_version.value_or(-1)}}))
        multiplier_.PackPanels(workspace.data, panels.panel_stride, block, terms, columns);
      for (int64_t row = 0; row < m; row += height) {
        const int64_t rows = std::min(height, m - row);
        FetchNext(part, {row + rows, column + columns, at + terms}, {height, columns, terms},
                  workspace.ahead);
        Plane from = a.At(row, at).plane();
        const bool is_read = multiplier_.Reads(a, terms);
        if (!is_read) {
          from = {workspace.data + b_bytes_, multiplier_.RowBytes(terms)};
          multiplier_.PackRows(from, a.At(row, at), rows, terms);
        }
        for (int64_t i = 0; i < rows; ++i) pointers[i] = from.data + i * from.row_stride;
        multiplier_.Multiply({.pointers = pointers.data(),
                              .rows = rows,
                              .terms = terms,
                              .term_stride = is_read ? a.column_stride : 1},
                             panels, c.At(row, column), add || at > 0, workspace.ahead);
      }
    }
  }
}

void Gemm::MultiplyByDots(const MatrixProduct& part, Workspace& workspace) const {
  const auto& [m, n, k, a, b, c, add, is_b_cached, next_rows, next_columns, a_version, b_version] =
      part;
  std::array<const std::byte*, kRowsAtOnce> pointers;
  for (int64_t at = 0, terms = 0; at < k; at += terms) {
    terms = k - at < block_terms_ + 64 ? k - at : block_terms_;
    Plane from = a.At(0, at).plane();
    if (packs_a_) {
      from = {workspace.data, multiplier_.RowBytes(terms)};
      multiplier_.PackRows(from, a.At(0, at), m, terms);
    }
    for (int64_t i = 0; i < m; ++i) pointers[i] = from.data + i * from.row_stride;
    multiplier_.MultiplyByDots(
        {pointers.data(), m, terms}, multiplier_.InPlace(b.At(at, 0), n), c, add || at > 0,
        (whole_.m == 1 ? kDotsOfOneRow : kDotsOfRows) / multiplier_.term_bytes(), workspace.ahead);
  }
}

}  // namespace lull::kernels::cpu

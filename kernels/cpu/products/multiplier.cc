#include "kernels/cpu/products/multiplier.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace lull::kernels::cpu {
namespace {

// What passes through the stack on its way to being packed.
constexpr int64_t kStagedSide = 16, kStagedTerms = 256;

// Dots fetch one block of b while they multiply the one before.
constexpr int64_t kDotBlockBytes = 16 << 10;

MicroKernelSpec SpecFor(Form form, DType a, DType b, DType lane, int64_t columns, int64_t terms) {
  Word word = FastestWord(form, a, b, lane);
  if (terms % TermsOf(word) != 0) word = Word::kLane;
  // What has been packed has lost its stored type, so those products share their code.
  const bool keeps_signs = word == Word::kByteQuad;
  return {form,
          word,
          lane,
          keeps_signs || form == Form::kLanewise ? a : lane,
          keeps_signs || form != Form::kPanels ? b : lane,
          form == Form::kDots
              ? 1
              : PanelVectors(DivideRoundingUp(columns * SizeOf(lane), VectorBytes()))};
}

// A tile's Fetch that asks only for the tile itself.
Fetch NoFetch(const MicroTile& tile) {
  return {.at = reinterpret_cast<uintptr_t>(&tile), .row_end = UINTPTR_MAX, .step = 0};
}

// Calls visit(first, rows, the groups from there on) for groups of rows that differ by one at most,
// so that none is too low to keep the processor busy.
void ForRowGroups(int64_t rows, int64_t height, const auto& visit) {
  if (rows <= height) return visit(0, rows, 1);
  const int64_t groups = DivideRoundingUp(rows, height), least = rows / groups,
                higher = rows % groups;
  for (int64_t group = 0; group < groups; ++group)
    visit(group * least + std::min(group, higher), least + (group < higher ? 1 : 0),
          groups - group);
}

}  // namespace

int64_t PanelBudget() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 128 << 10, 1 << 20);
  return bytes;
}

bool ReadsColumns(Form form, const Matrix& a, Word word, DType lane) {
  return form != Form::kDots && word == Word::kLane && a.dtype == lane && a.column_stride > 0 &&
         a.plane().column_stride <= 512;
}

Multiplier::Multiplier(Form form, DType a, DType b, DType lane, int64_t columns, int64_t terms)
    : spec_(SpecFor(form, a, b, lane, columns, terms)),
      kernels_(&MicroKernelsFor(spec_)),
      terms_(TermsOf(spec_.word)),
      lanes_(VectorBytes() / SizeOf(lane)),
      width_(form == Form::kDots ? kDotColumns : spec_.vectors * lanes_),
      most_step_(int64_t{64} * LinesFetched(spec_)),
      widen_a_(Widener(a, lane, term_bytes())),
      widen_b_(Widener(b, lane, term_bytes())),
      copy_words_(BlockCopierFor(SizeOf(lane))),
      interleave_(InterleaverFor(b, terms_)) {}

double Multiplier::ns_per_term() const {
  return (spec_.lane == f32 || terms_ > 1 ? 0.014 : 0.035) / static_cast<double>(terms_);
}

void Multiplier::PackRows(Plane to, const Matrix& a, int64_t rows, int64_t terms) const {
  to.column_stride = term_bytes();
  if (a.column_stride == 1 || SizeOf(a.dtype) == term_bytes()) {
    widen_a_(to, a.plane(), rows, terms);
  } else {
    alignas(64) std::array<std::byte, kStagedSide * kStagedTerms * 4> stage;
    const Matrix staged{stage.data(), a.dtype, kStagedTerms};
    for (int64_t row = 0; row < rows; row += kStagedSide) {
      for (int64_t at = 0; at < terms; at += kStagedTerms) {
        const int64_t height = std::min(kStagedSide, rows - row),
                      count = std::min(kStagedTerms, terms - at);
        Copy(staged, a.At(row, at), height, count);
        widen_a_({to.data + row * to.row_stride + at * term_bytes(), to.row_stride}, staged.plane(),
                 height, count);
      }
    }
  }
  FillLastWords(to, rows, terms);
}

void Multiplier::FillLastWords(Plane rows, int64_t count, int64_t terms) const {
  const int64_t missing = RoundUp(terms, terms_) - terms;
  for (int64_t row = 0; missing > 0 && row < count; ++row)
    std::memset(rows.data + row * rows.row_stride + terms * term_bytes(), 0,
                missing * term_bytes());
}

// One panel from contiguous columns, whose words need only be transposed.
void Multiplier::PackColumns(Plane to, const Matrix& b, int64_t terms, int64_t columns) const {
  const int64_t word_bytes = SizeOf(spec_.lane);
  if (SizeOf(b.dtype) == term_bytes() && (terms | b.column_stride) % terms_ == 0 &&
      reinterpret_cast<uintptr_t>(b.data) % word_bytes == 0)
    return copy_words_(to, {b.data, word_bytes, b.plane().column_stride}, terms / terms_, columns);
  alignas(64) std::array<std::byte, kStagedSide * kStagedTerms * 8> stage;
  const Plane staged{stage.data(), kStagedTerms * word_bytes, term_bytes()};
  for (int64_t column = 0; column < columns; column += kStagedSide) {
    for (int64_t at = 0; at < terms; at += kStagedTerms) {
      const int64_t count = std::min(kStagedSide, columns - column),
                    length = std::min(kStagedTerms, terms - at);
      const int64_t words = DivideRoundingUp(length, terms_);
      for (int64_t i = 0; i < count; ++i)
        std::memset(&stage[i * staged.row_stride + (words - 1) * word_bytes], 0, 4);
      widen_b_(staged, b.At(at, column).Transposed().plane(), count, length);
      copy_words_(
          {to.data + at / terms_ * to.row_stride + column * word_bytes, to.row_stride, word_bytes},
          {stage.data(), word_bytes, staged.row_stride}, words, count);
    }
  }
}

void Multiplier::PackPanels(std::byte* to, int64_t panel_stride, const Matrix& b, int64_t terms,
                            int64_t columns) const {
  const bool by_rows = b.column_stride == 1;
  // Contiguous rows are read a few at a time, in full.
  const int64_t step = by_rows && columns > width_ ? 16 : terms;
  for (int64_t at = 0; at < terms; at += step) {
    Plane panel{to + PanelBytes(at), PanelBytes(1), SizeOf(spec_.lane)};
    for (int64_t column = 0; column < columns; column += width_, panel.data += panel_stride) {
      const int64_t rows = std::min(step, terms - at), count = std::min(width_, columns - column);
      const Matrix from = b.At(at, column);
      if (!by_rows) {
        PackColumns(panel, from, rows, count);
      } else {
        terms_ > 1 ? interleave_(panel, from, rows, count)
                   : widen_b_(panel, from.plane(), rows, count);
      }
    }
  }
}

Panels Multiplier::InPlace(const Matrix& b, int64_t columns) const {
  const Plane plane = b.plane();
  return {b.data, columns, form() == Form::kDots ? plane.column_stride : plane.row_stride,
          width_ * plane.column_stride};
}

void Multiplier::Multiply(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                          Lookahead& ahead) const {
  if (kernels_->has_excess) return MultiplySignedBytes(a, b, c, add, ahead);
  MultiplyAlongColumns(a, b, c, add, nullptr, ahead);
}

void Multiplier::MultiplyAlongColumns(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                                      const int32_t* excess, Lookahead& ahead) const {
  const int64_t word_bytes = SizeOf(spec_.lane), words = DivideRoundingUp(a.terms, terms_);
  const int64_t depth = EvenPiece(words, kMaxChain);
  const int64_t together =
      a.segments == 1 ? 1 : EvenPiece(a.segments, std::max<int64_t>(kMaxChain / words, 1));
  const int64_t whole = b.columns / width_, rest = b.columns - whole * width_;
  const int64_t rest_vectors = DivideRoundingUp(rest, lanes_);
  MicroTile tile;
  tile.segment_stride = a.segment_stride * int64_t{sizeof(std::byte*)};
  tile.a_step = a.term_stride * word_bytes;
  tile.b_stride = b.word_stride;
  tile.panel_stride = b.panel_stride;
  tile.c_stride = c.row_bytes();
  tile.spec = &spec_;
  tile.ahead = NoFetch(tile);
  // Of a group of rows.
  const int64_t steps =
      (whole + (rest > 0 ? 1 : 0)) * a.segments * DivideRoundingUp(words, WordsPerStep(spec_));
  ForRowGroups(a.rows, height(), [&](int64_t row, int64_t rows, int64_t groups_left) {
    for (int64_t segment = 0; segment < a.segments; segment += together) {
      for (int64_t at = 0; at < words; at += depth) {
        const auto call = [&](int64_t first, int64_t panels, int64_t columns, int64_t vectors) {
          tile.a = a.pointers + segment * a.segment_stride + row;
          tile.rows = rows;
          tile.segments = std::min(together, a.segments - segment);
          tile.depth = std::min(depth, words - at);
          tile.a_offset = a.offset + (form() == Form::kLanewise ? first * width_ * SizeOf(spec_.a)
                                                                : at * tile.a_step);
          tile.b = b.data + (segment * words + at) * b.word_stride + first * b.panel_stride;
          tile.panels = panels;
          tile.columns = columns;
          tile.c = c.data + row * tile.c_stride + first * width_ * word_bytes;
          tile.add = add || segment + at > 0 ? 1 : 0;
          tile.excess = excess != nullptr && segment + at == 0 ? excess + first * width_ : nullptr;
          if (tile.ahead.step == 0) ahead.Take(tile.ahead, groups_left * steps, most_step_);
          kernels_->kernels[rows - 1][vectors](tile);
        };
        if (whole > 0) call(0, whole, width_, 0);
        if (rest > 0) call(whole, 1, rest, rest_vectors);
      }
    }
  });
  ahead.GiveBack(tile.ahead);
}

// The excess of each sum is what a row of zeros gives.
void Multiplier::MultiplySignedBytes(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                                     Lookahead& ahead) const {
  static constexpr std::array<std::byte, 4 * kMaxChain> kZeros{};
  const std::byte* const zeros = kZeros.data();
  alignas(64) std::array<int32_t, 1536> excess;  // Whole panels of any width.
  const Matrix row{reinterpret_cast<std::byte*>(excess.data()), i32, 0};
  const int64_t terms = a.segments * RoundUp(a.terms, terms_);
  Lookahead nothing;
  for (int64_t column = 0; column < b.columns; column += std::ssize(excess)) {
    Panels part = b;
    part.data += column / width_ * b.panel_stride;
    part.columns = std::min(std::ssize(excess), b.columns - column);
    for (int64_t at = 0; at < terms; at += std::ssize(kZeros)) {
      Panels piece = part;
      piece.data += PanelBytes(at);
      MultiplyAlongColumns({&zeros, 1, std::min(std::ssize(kZeros), terms - at)}, piece, row,
                           at > 0, nullptr, nothing);
    }
    MultiplyAlongColumns(a, part, c.At(0, column), add, excess.data(), ahead);
  }
}

// The last piece of a sum may be shorter than a vector, and is then filled up with zeros.
void Multiplier::MultiplyShortDots(const RowTable& a, const Panels& b, const Matrix& c,
                                   bool add) const {
  std::array<std::byte, 64> row{}, column{};
  const std::byte* const pointer = row.data();
  Lookahead nothing;
  for (int64_t i = 0; i < a.rows; ++i) {
    std::memcpy(row.data(), a.pointers[i] + a.offset, a.terms * term_bytes());
    for (int64_t j = 0; j < b.columns; ++j) {
      std::memcpy(column.data(), b.data + j * b.word_stride, a.terms * SizeOf(spec_.b));
      MultiplyByDots({&pointer, 1, lanes_ * terms_}, {column.data(), 1}, c.At(i, j), add, 64,
                     nothing);
    }
  }
}

// A piece of a few rows stays in the L1 cache while a block of columns goes by, and the next block
// is fetched.
void Multiplier::MultiplyByDots(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                                int64_t depth, Lookahead& ahead) const {
  const int64_t per_vector = lanes_ * terms_, b_bytes = SizeOf(spec_.b);
  if (a.terms < per_vector) return MultiplyShortDots(a, b, c, add);
  depth = EvenPiece(a.terms, std::min(depth, kMaxChain * lanes_), 64);
  const int64_t most =
      kDotColumns * std::max<int64_t>(kDotBlockBytes / (depth * b_bytes * kDotColumns), 1);
  const Matrix columns{const_cast<std::byte*>(b.data), spec_.b, b.word_stride / b_bytes};
  MicroTile tile;
  tile.b_stride = b.word_stride;
  tile.c_stride = c.row_bytes();
  tile.spec = &spec_;
  for (int64_t column = 0, count = 0; column < b.columns; column += count) {
    const bool is_whole = b.columns - column >= kDotColumns;
    tile.columns = is_whole ? kDotColumns : 1;
    tile.panel_stride = tile.columns * b.word_stride;
    const int64_t panels =
        is_whole ? std::min(most, b.columns - column) / kDotColumns : b.columns - column;
    count = panels * tile.columns;
    for (int64_t at = 0; at < a.terms; at += tile.depth) {
      // The last piece takes what would be less than a vector.
      const bool is_last = a.terms - at < depth + per_vector;
      tile.depth = is_last ? a.terms - at : depth;
      ahead.Set(Lookahead::kRight,
                is_last ? columns.At(column + count, 0) : columns.At(column, at + depth), most,
                std::min(depth, a.terms - (is_last ? 0 : at + depth)));
      tile.ahead = NoFetch(tile);
      const int64_t steps = panels * (tile.depth / per_vector);
      ForRowGroups(a.rows, height(), [&](int64_t row, int64_t rows, int64_t groups_left) {
        tile.a = a.pointers + row;
        tile.rows = rows;
        tile.a_offset = a.offset + at * term_bytes();
        tile.b = columns.At(column, at).data;
        tile.panels = panels;
        tile.c = c.At(row, column).data;
        tile.add = add || at > 0 ? 1 : 0;
        if (tile.ahead.step == 0) ahead.Take(tile.ahead, groups_left * steps, most_step_);
        kernels_->kernels[rows - 1][is_whole ? 0 : 1](tile);
      });
    }
  }
}

}  // namespace lull::kernels::cpu

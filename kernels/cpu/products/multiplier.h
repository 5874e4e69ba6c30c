// Multiplies blocks that lie in the caches, by one family of micro-kernels, and packs them for it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/products/lookahead.h"
#include "kernels/cpu/products/matrix.h"
#include "kernels/cpu/products/micro_kernel.h"
#include "kernels/cpu/products/pack.h"

namespace lull::kernels::cpu {

// The left operand, as for a MicroTile. A matrix has one segment, and a convolution one for each
// tap.
struct RowTable {
  const std::byte* const* pointers;
  int64_t rows;
  int64_t terms;                             // In each segment.
  int64_t segments = 1, segment_stride = 0;  // In pointers.
  int64_t offset = 0;                        // In bytes.
  int64_t term_stride = 1;
};

// The right operand. Strides are in bytes.
struct Panels {
  const std::byte* data;
  int64_t columns, word_stride, panel_stride;
};

// The bytes of packed panels that may stay in a core's own cache.
int64_t PanelBudget();

// Whether a left operand that lies transposed can be read so. Columns that are a multiple of a
// page apart would share a few sets of the caches.
bool ReadsColumns(Form form, const Matrix& a, Word word, DType lane);

class Multiplier {
 public:
  // For sums of that lane type, in so many columns. A word holds only a divisor of `terms`, unless
  // that is 0.
  Multiplier(Form form, DType a, DType b, DType lane, int64_t columns, int64_t terms = 0);

  Form form() const { return spec_.form; }
  int64_t height() const { return kernels_->height; }
  int64_t width() const { return width_; }  // Of a panel.
  int64_t term_bytes() const { return SizeOf(spec_.lane) / terms_; }
  double ns_per_term() const;

  // Whether a's rows can be read where they lie, with so many terms.
  bool Reads(const Matrix& a, int64_t terms) const {
    if (a.column_stride != 1) return ReadsColumns(spec_.form, a, spec_.word, spec_.lane);
    return SizeOf(a.dtype) == term_bytes() && (terms % terms_ == 0 || form() == Form::kDots);
  }
  int64_t RowBytes(int64_t terms) const { return OddLines(terms * term_bytes()); }
  int64_t PanelBytes(int64_t terms) const { return RoundUp(terms, terms_) * term_bytes() * width_; }
  BlockCopier a_widener() const { return widen_a_; }

  void PackRows(Plane to, const Matrix& a, int64_t rows, int64_t terms) const;
  // With zeros, after so many terms of each packed row.
  void FillLastWords(Plane rows, int64_t count, int64_t terms) const;
  void PackPanels(std::byte* to, int64_t panel_stride, const Matrix& b, int64_t terms,
                  int64_t columns) const;
  Panels Packed(const std::byte* data, int64_t terms, int64_t columns) const {
    return {data, columns, PanelBytes(1), PanelBytes(terms)};
  }
  // For any form but kPanels.
  Panels InPlace(const Matrix& b, int64_t columns) const;

  // c's rows are contiguous. No sum's bits depend on the rows and columns beside it. The first is
  // for any form but kDots. The second takes so many terms at a time.
  void Multiply(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                Lookahead& ahead) const;
  void MultiplyByDots(const RowTable& a, const Panels& b, const Matrix& c, bool add, int64_t depth,
                      Lookahead& ahead) const;

 private:
  void MultiplyAlongColumns(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                            const int32_t* excess, Lookahead& ahead) const;
  void MultiplySignedBytes(const RowTable& a, const Panels& b, const Matrix& c, bool add,
                           Lookahead& ahead) const;
  void MultiplyShortDots(const RowTable& a, const Panels& b, const Matrix& c, bool add) const;
  void PackColumns(Plane to, const Matrix& b, int64_t terms, int64_t columns) const;

  MicroKernelSpec spec_;
  const MicroKernels* kernels_;
  int64_t terms_, lanes_, width_;  // Of a word, a vector and a panel.
  int64_t most_step_;              // Of a Fetch.
  BlockCopier widen_a_, widen_b_, copy_words_;
  Interleaver interleave_;
};

}  // namespace lull::kernels::cpu

// How a quantized matrix lies in memory. Each weight is (its number - zero) * its group's scale.
//
// The numbers are u8 [panels, groups, words, 16 rows, 4], so that one vector holds four terms of
// each of 16 rows, as a dot product of bytes wants them. With 4 bits, a word has four terms in its
// low nibbles, and the next four in its high ones. The scales are [panels, groups, 16 rows].
#pragma once

#include <cstdint>

#include "kernels/ir/dtype.h"

namespace lull::kernels {

struct QuantizedLayout {
  static constexpr int64_t kPanelRows = 16, kWordBytes = 4 * kPanelRows;
  // A group is padded to a multiple of so many terms.
  static constexpr int64_t kChunk = 8;

  int64_t zero() const { return int64_t{1} << (bits - 1); }
  int64_t panels() const { return DivideRoundingUp(rows, kPanelRows); }
  int64_t groups() const { return DivideRoundingUp(length, group); }
  int64_t padded_group() const { return RoundUp(group, kChunk); }
  int64_t words() const { return padded_group() * bits / 32; }
  int64_t panel_bytes() const { return groups() * words() * kWordBytes; }
  // A group of the other operand, once that is rounded: an i8 for each term, an f32 scale, and
  // -zero times the sum of the terms as an i32.
  int64_t rounded_group_bytes() const { return padded_group() + 8; }

  int64_t rows, length, group, bits;
};

// The sum over a longer group could overflow an i32.
inline constexpr int64_t kMaxRoundedGroup = 1 << 16;

}  // namespace lull::kernels

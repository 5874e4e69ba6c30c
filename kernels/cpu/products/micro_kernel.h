// The innermost loops of every product. Each keeps a few rows by a few vectors of sums in
// registers.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "lull/types.h"

namespace lull::kernels::cpu {

enum class Form : uint8_t {
  kPanels,    // c[i, j] += a[i, k] b[k, j], where b has been packed. Vectors run along j.
  kInPlace,   // The same, with b's rows where they lie, in their stored type.
  kDots,      // c[i, j] += a[i, k] b[j, k], with b in its stored type. Vectors run along k.
  kLanewise,  // c[i, j] += a[k, i][j] b[k, j], both in their stored types. Vectors run along j.
};

// What one lane multiplies in one step: a word of each operand.
enum class Word : uint8_t {
  kLane,      // One number of the sums' type.
  kBf16Pair,  // It flushes denormals.
  kI16Pair,
  kByteQuad,  // Not of two unsigned operands.
};

constexpr int64_t TermsOf(Word word) {
  return word == Word::kLane ? 1 : word == Word::kByteQuad ? 4 : 2;
}

struct MicroKernelSpec {
  Form form;
  Word word;
  DType lane;   // The type of the sums.
  DType a, b;   // As they are stored.
  int vectors;  // Across a panel.

  auto operator<=>(const MicroKernelSpec&) const = default;
};

// A walk over rows of memory, which asks for a few cache lines at each step of a kernel's loop. It
// has ended once its step is 0. Its addresses need not be valid.
struct Fetch {
  uintptr_t at, row_end;
  int64_t rows, row_bytes, row_stride, step;
};

// A call's arguments, which it may change. Strides and offsets are in bytes.
struct MicroTile {
  // The sum runs over some segments. For each, a table has a pointer to each row of a.
  const std::byte* const* a;
  int64_t rows, segments, segment_stride, a_offset;
  int64_t a_step;  // From word to word. Above 0, and more than a word only for kLane.
  int64_t depth;   // A segment's words. For kDots it is the terms, at least a vector of them.
  // b's words follow on through the segments. For kDots the stride is from column to column.
  const std::byte* b;
  int64_t b_stride;
  int64_t panels, panel_stride, columns;  // So many panels, of so many columns each.
  std::byte* c;
  int64_t c_stride;
  int64_t add;  // Onto c.
  // Two signed bytes may be multiplied as (a + 128) b. This row, if there is one, is then
  // subtracted.
  const int32_t* excess;
  Fetch ahead;
  const MicroKernelSpec* spec;
};

using MicroKernel = void (*)(MicroTile& tile);

inline constexpr int kMaxMicroRows = 32, kMaxMicroVectors = 4;
// A lane adds so many words in one call, and its rounding error grows with that. A few rows of them
// also stay in the L1 cache while the panels go by.
inline constexpr int64_t kMaxChain = 384;
// kDots takes a panel of so many columns, or of one.
inline constexpr int64_t kDotColumns = 4;

class MachineCode;

struct MicroKernels {
  int64_t height = 0;       // The most rows of a call.
  bool has_excess = false;  // See MicroTile.
  // By the rows less one. The first kernel is for whole panels, and each other for the narrower
  // ones that have that many vectors.
  std::array<std::array<MicroKernel, 1 + kMaxMicroVectors>, kMaxMicroRows> kernels{};
  std::shared_ptr<const MachineCode> code;
};

int64_t VectorBytes();
// How many to put across a panel, where a row has so many.
int PanelVectors(int64_t vectors);
// A narrow kernel's loop takes several words at each step.
constexpr int WordsPerStep(const MicroKernelSpec& spec) {
  return spec.form == Form::kPanels || spec.form == Form::kInPlace ? kMaxMicroVectors / spec.vectors
                                                                   : 1;
}
// The cache lines that a kernel asks for at each step: as many as it reads of b where that lies.
int LinesFetched(const MicroKernelSpec& spec);
// The word of the processor's dot products for those types, or else kLane.
Word FastestWord(Form form, DType a, DType b, DType lane);
// Generated at the first call, and kept. There are a few hundred specs in all.
const MicroKernels& MicroKernelsFor(const MicroKernelSpec& spec);

// For kLane, with any rows and columns, where code cannot be generated.
MicroKernel PortableKernel(Form form, DType lane);

}  // namespace lull::kernels::cpu

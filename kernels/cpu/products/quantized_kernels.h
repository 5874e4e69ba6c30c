// The innermost loops over a quantized matrix.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/products/matrix.h"
#include "kernels/ir/quantized.h"

namespace lull::kernels::cpu {

struct QuantizedMatrix {
  // From a row on that starts a panel.
  QuantizedMatrix From(int64_t row) const {
    return {layout, numbers + row / QuantizedLayout::kPanelRows * layout.panel_bytes(),
            scales + row * layout.groups() * SizeOf(scale_type), scale_type};
  }

  QuantizedLayout layout;
  const std::byte *numbers, *scales;
  DType scale_type;
};

// Tiles of such multiples fill the registers.
inline constexpr int64_t kRoundedRows = 4, kRoundedColumns = 3 * QuantizedLayout::kPanelRows;

// out[i, j] = row i of the rounded matrix times row j of the weights, in f32.
using RoundedMultiplier = void (*)(const std::byte* rounded, const QuantizedMatrix& weights,
                                   const Matrix& out, int64_t rows, int64_t columns);
RoundedMultiplier RoundedMultiplierFor(int64_t bits);

// out[t, j] = term `first + t` of row j, rounded to that type, as an f32. It fills whole panels.
void Decode(const QuantizedMatrix& weights, DType dtype, int64_t first, int64_t terms, int64_t rows,
            const Matrix& out);

// One row of a RoundGroupsKernel.
void RoundGroups(const QuantizedLayout& layout, const float* row, std::byte* out);

}  // namespace lull::kernels::cpu

// The two ways to run a LinalgKernel's routine.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/products/matrix.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Where one element of the batch lies.
struct LinalgOperands {
  const std::byte *a, *b;
  std::byte* out;
};

inline constexpr int64_t kMaxMatricesInLanes = 16;

// Pivots are chosen by size, which says little where rows have units of their own. As LAPACK's
// expert drivers do, an LU scales them if their largest elements differ by more than this factor.
inline constexpr int kMaxRatioOfRows = 16;

// For small matrices: each in one lane of the vectors, so no result depends on its neighbours.
struct LaneMethod {
  int64_t lanes;
  void (*run)(const LinalgKernel& kernel, const LinalgOperands* operands, int64_t count);
};
LaneMethod LaneMethodFor(DType dtype);

// For the others: one at a time.
int64_t LapackScratchBytes(const LinalgKernel& kernel);
void RunWithLapack(const LinalgKernel& kernel, LinalgOperands operands, std::byte* scratch);

}  // namespace lull::kernels::cpu

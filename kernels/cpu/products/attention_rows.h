// What attention does to a block of rows between its matrix products: masks, the softmax, dropout,
// and their derivatives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/loops/block_code.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

inline DType SumTypeOf(const AttentionKernel& kernel) {
  return (kernel.cotangent ? kernel.gradients[0] : kernel.out).dtype;
}

class AttentionRows {
 public:
  enum Array : uint8_t {
    // An element for each score.
    kScores,  // q k^T, which becomes the weights, after dropout.
    kPulled,  // The weights' cotangent, which becomes that of q k^T.
    kDraws,
    kMask,
    kVisible,  // The causal mask.
    // One for each row, as scratch memory.
    kTop,
    kTotal,
    kDot,
    // One in all.
    kScale,
    kProbability,
    kArrayCount,
  };
  // Where each array's first row starts, and the bytes to its next. Unused ones stay null.
  struct Arrays {
    std::array<std::byte*, kArrayCount> pointers{};
    std::array<int64_t, kArrayCount> row_strides{};
  };

  AttentionRows(const AttentionKernel& kernel, bool jit);
  void Run(const Arrays& arrays, int64_t rows, int64_t columns) const;

 private:
  DType dtype_;
  std::array<int64_t, kArrayCount> column_strides_{};
  std::vector<BlockCode> passes_;
};

}  // namespace lull::kernels::cpu

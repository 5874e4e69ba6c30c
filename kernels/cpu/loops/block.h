// The unit of work of both consumers of the vector IR: a loop's two innermost axes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lull::kernels::cpu {

// The arrays have an entry for each operand, and strides are in bytes. No block is empty.
// Code takes only operands that are contiguous along a row, or have one element for it.
struct Block {
  std::byte** pointers;  // A consumer may advance these.
  const int64_t* row_strides;
  const int64_t* column_strides;
  int64_t rows, columns;
};

}  // namespace lull::kernels::cpu

// Copies that put a block of an operand into the words that a micro-kernel reads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/loops/copy_block.h"
#include "kernels/cpu/products/matrix.h"

namespace lull::kernels::cpu {

// Copies contiguous rows of a stored type. Where the bytes of an element grow, it is widened to
// that lane type, or from 1 to 2 bytes to a 16-bit integer.
BlockCopier Widener(DType stored, DType lane, int64_t bytes);

// Makes each `terms` rows of `from` into a row of 32-bit words. Zeros fill up the last.
using Interleaver = void (*)(Plane to, const Matrix& from, int64_t rows, int64_t columns);
Interleaver InterleaverFor(DType stored, int64_t terms);

// Adds so many dense matrices, which lie `stride` elements apart, in their order.
using Adder = void (*)(const Matrix& to, const Matrix& first, int64_t stride, int64_t count,
                       int64_t rows, int64_t columns);
Adder AdderFor(DType lane);

}  // namespace lull::kernels::cpu

#include "kernels/cpu/products/lookahead.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lull::kernels::cpu {
namespace {

Fetch LinesOf(const Matrix& block, int64_t rows, int64_t columns) {
  if (block.column_stride != 1) std::swap(rows, columns);
  const int64_t stride = (block.column_stride == 1 ? block : block.Transposed()).row_bytes();
  int64_t bytes = columns * SizeOf(block.dtype);
  if (stride == bytes || stride == 0) bytes += (std::exchange(rows, 1) - 1) * stride;
  if ((reinterpret_cast<intptr_t>(block.data) | stride) % 64 != 0) bytes += 63;
  const auto first = reinterpret_cast<uintptr_t>(block.data);
  return {first, first + bytes, rows, bytes, stride, 0};
}

}  // namespace

void Lookahead::Set(int slot, const Matrix& block, int64_t rows, int64_t columns) {
  waiting_ &= ~(1U << slot);
  if (rows <= 0 || columns <= 0) return;
  blocks_[slot] = LinesOf(block, rows, columns);
  waiting_ |= 1U << slot;
}

void Lookahead::Take(Fetch& fetch, int64_t steps, int64_t most_step) {
  if (waiting_ == 0) return;
  int64_t bytes = 0;
  for (unsigned left = waiting_; left != 0; left &= left - 1) {
    const Fetch& block = blocks_[std::countr_zero(left)];
    bytes += (block.rows - 1) * block.row_bytes + static_cast<int64_t>(block.row_end - block.at);
  }
  taken_ = std::countr_zero(waiting_);
  waiting_ &= waiting_ - 1;
  fetch = blocks_[taken_];
  fetch.step = std::min(DivideRoundingUp(bytes, steps), most_step);
}

void Lookahead::GiveBack(const Fetch& fetch) {
  if (fetch.step == 0) return;
  blocks_[taken_] = fetch;
  waiting_ |= 1U << taken_;
}

}  // namespace lull::kernels::cpu

// Memory that micro-kernels fetch while they multiply, since it will be needed next.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/products/matrix.h"
#include "kernels/cpu/products/micro_kernel.h"

namespace lull::kernels::cpu {

class Lookahead {
 public:
  // In the order in which they are fetched. An epilogue has a few.
  enum Slot : uint8_t { kRight, kLeft, kEpilogue, kSlots = kEpilogue + 3 };

  void Set(int slot, const Matrix& block, int64_t rows, int64_t columns);
  // Gives a call the first block that is left, at a pace that ends them all within so many steps.
  void Take(Fetch& fetch, int64_t steps, int64_t most_step);
  // What the calls did not reach.
  void GiveBack(const Fetch& fetch);

 private:
  std::array<Fetch, kSlots> blocks_;
  unsigned waiting_ = 0;  // A bit for each slot.
  int taken_ = 0;
};

}  // namespace lull::kernels::cpu

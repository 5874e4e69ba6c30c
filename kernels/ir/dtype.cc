#include "kernels/ir/dtype.h"

#include <cstring>

namespace lull::kernels {

uint64_t ElementBits(DType dtype, double value) {
  if (dtype == boolean) return value != 0 ? 1 : 0;
  return VisitStored(dtype, [value]<class T>(T) {
    const auto element =
        static_cast<T>(static_cast<LaneType<T>>(sizeof(T) == 2 ? RoundedToOdd(value) : value));
    uint64_t bits = 0;
    std::memcpy(&bits, &element, sizeof element);
    return bits;
  });
}

}  // namespace lull::kernels

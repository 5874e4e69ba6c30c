// What the kernels that move elements share.
#pragma once

#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ops/rows.h"

namespace lull::kernels::cpu {

inline double CopyNs(int64_t bytes) { return 2 + 0.1 * static_cast<double>(bytes); }

// Inlines the sizes of single elements, for which a call would cost more than the copy.
inline void Copy(std::byte* to, const std::byte* from, int64_t bytes) {
  switch (bytes) {
    case 4: std::memcpy(to, from, 4); break;
    case 8: std::memcpy(to, from, 8); break;
    default: std::memcpy(to, from, bytes);
  }
}

inline RowWriter WriterOf(DType dtype, bool add, int64_t bytes) {
  return add ? RowAdder(dtype) : bytes <= 8 ? Copy : RowCopier();
}

inline void StartFrom(const Address& base, std::byte* out, const Frame& frame, int64_t begin,
                      int64_t end) {
  if (base.In(frame) != out) Copy(out + begin, base.In(frame) + begin, end - begin);
}

}  // namespace lull::kernels::cpu

// What the kernels that move elements share.
#pragma once

#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ops/rows.h"

namespace lull::kernels::cpu {

inline double CopyNs(int64_t bytes) { return 2 + 0.1 * static_cast<double>(bytes); }

// Inlines short runs, for which a call would cost more than the copy. Two moves may overlap.
inline void Copy(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto ends = [=](size_t size) {
    std::memcpy(to, from, size);
    std::memcpy(to + bytes - size, from + bytes - size, size);
  };
  if (bytes < 4 || bytes > 32) return void(std::memcpy(to, from, bytes));
  bytes < 8 ? ends(4) : bytes < 16 ? ends(8) : ends(16);
}

inline RowWriter WriterOf(DType dtype, bool add, int64_t bytes) {
  return add ? RowAdder(dtype) : bytes <= 32 ? Copy : RowCopier();
}

inline void StartFrom(const Address& base, std::byte* out, const Frame& frame, int64_t begin,
                      int64_t end) {
  if (base.In(frame) != out) RowCopier()(out + begin, base.In(frame) + begin, end - begin);
}

}  // namespace lull::kernels::cpu

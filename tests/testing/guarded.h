#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>

#include "lull/lull.h"

namespace lull::test {

// A borrowed copy of x that faults on a write, and on a read before its start or past its end.
inline Tensor Guarded(const Tensor& x, bool at_end) {
  const Span bytes = as_span<std::byte>(x);
  const size_t page = sysconf(_SC_PAGESIZE), inner = (bytes.size() / page + 1) * page;
  auto* block = static_cast<std::byte*>(
      mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(block + page, inner, PROT_WRITE);
  std::byte* data = block + page + (at_end ? inner - bytes.size() : 0);
  std::ranges::copy(bytes, data);
  mprotect(block + page, inner, PROT_READ);
  return borrow(data, x.shape(), x.dtype(), [=] { munmap(block, inner + 2 * page); });
}
}  // namespace lull::test

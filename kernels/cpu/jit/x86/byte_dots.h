// AVX-512's dot product of bytes, for code that Highway compiles for AVX-512 without it.
#pragma once

namespace lull::kernels::cpu {

bool HasByteDots();

}  // namespace lull::kernels::cpu

// Adds to each i32 of `sums` the products of its four unsigned and four signed bytes.
#define LULL_ADD_BYTE_DOTS(sums, unsigned_bytes, signed_bytes) \
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes))

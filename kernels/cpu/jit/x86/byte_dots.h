// What products of bytes need of x86 beyond Highway, which compiles for AVX-512 without their dots.
#pragma once

namespace lull::kernels::cpu {

bool HasByteDots();

}  // namespace lull::kernels::cpu

// Adds to each i32 of `sums` the products of its four unsigned and four signed bytes.
#define LULL_ADD_BYTE_DOTS(sums, unsigned_bytes, signed_bytes) \
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes))

// Hides a vector's value from the optimizer.
#define LULL_PIN_IN_REGISTER(vector) asm("" : "+v"(vector))

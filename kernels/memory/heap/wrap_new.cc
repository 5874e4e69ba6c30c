// The linker sends liblull.so's own calls of operator new through these. The program's operator new
// still allocates, and the program's own calls are not affected.
#include <cstddef>
#include <new>

#include "kernels/memory/reserve.h"
#include "lull/errors.h"

namespace lull::kernels {
namespace {

// Copying an exception allocates nothing, and making one does.
const MemoryError& out_of_memory = *new MemoryError("the system is out of memory");

template <class Allocate>
void* WithReserve(const Allocate& allocate) {
  for (bool is_last = false;;) {
    try {
      return allocate();
    } catch (const std::bad_alloc&) {
      if (is_last) throw MemoryError(out_of_memory);
      // Another thread may have just spent it.
      is_last = !SpendReserve();
    }
  }
}

}  // namespace

void* RealNew(size_t bytes) asm("__real__Znwm");
void* RealNewArray(size_t bytes) asm("__real__Znam");
void* RealNewAligned(size_t bytes, std::align_val_t to) asm("__real__ZnwmSt11align_val_t");

void* New(size_t bytes) asm("__wrap__Znwm");
void* NewArray(size_t bytes) asm("__wrap__Znam");
void* NewAligned(size_t bytes, std::align_val_t to) asm("__wrap__ZnwmSt11align_val_t");

void* New(size_t bytes) {
  return WithReserve([&] { return RealNew(bytes); });
}

void* NewArray(size_t bytes) {
  return WithReserve([&] { return RealNewArray(bytes); });
}

void* NewAligned(size_t bytes, std::align_val_t to) {
  return WithReserve([&] { return RealNewAligned(bytes, to); });
}

}  // namespace lull::kernels

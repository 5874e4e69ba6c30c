// The heap runs out at each allocation of a training step in turn.
#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <vector>

#include "tests/testing/testing.h"

namespace {

// After so many more allocations the heap is full: it gives out only what is freed from then on.
constexpr int64_t kNever = INT64_MAX;
constinit std::atomic<int64_t> allocations_left = kNever, freed_bytes = 0;

void* Allocate(size_t bytes, size_t alignment) {
  const auto size = static_cast<int64_t>((bytes + alignment) / alignment * alignment);
  if (--allocations_left < 0 && (freed_bytes -= size) < 0) {
    freed_bytes += size;
    return nullptr;
  }
  return std::aligned_alloc(alignment, size);
}

void* OrThrow(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void Free(void* block) {
  if (allocations_left < 0) freed_bytes += static_cast<int64_t>(malloc_usable_size(block));
  std::free(block);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return OrThrow(Allocate(bytes, 16)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return Allocate(bytes, 16); }
void* operator new(size_t bytes, std::align_val_t to) {
  return OrThrow(Allocate(bytes, size_t(to)));
}
void operator delete(void* block) noexcept { Free(block); }
void operator delete(void* block, size_t) noexcept { Free(block); }
void operator delete(void* block, std::align_val_t) noexcept { Free(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { Free(block); }

// For lull's buffers.
extern "C" int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  return (*block = Allocate(bytes, alignment)) != nullptr ? 0 : ENOMEM;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace lull::test {
namespace {

struct Model {
  Model() { eval({images, labels, w, v}); }

  void Train() {
    const Step step;
    adam.minimize(cross_entropy(linear(relu(linear(images, w)), v), labels));
  }
  std::vector<Values> State() const {
    std::vector<Values> state = {Read(w).data, Read(v).data};
    for (const auto& [name, value] : adam.state()) state.push_back(Read(value).data);
    return state;
  }

  // Large enough for several threads.
  Tensor images = Stored({16, 256}, 1), labels = ToTensor(Sample({16}, i64, 0, 10, 2), i64);
  Variable w{Stored({128, 256}, 3) / 16}, v{Stored({10, 128}, 4) / 8};
  optim::Adam adam{{w, v}};
};

// Returns how many of the steps threw.
int64_t RunOutAtEachAllocation(bool with_caches) {
  Model model;
  Model unharmed;
  for (int i = 0; i < 2; ++i) model.Train(), unharmed.Train();
  int64_t thrown = 0;
  for (int64_t allowed = 0;; ++allowed) {
    SCOPED_TRACE(allowed);
    const std::vector<Values> before = model.State();
    const Memory in_use = memory();
    if (!with_caches) clear_caches();
    bool threw = false;
    freed_bytes = 0;
    allocations_left = allowed;
    try {
      model.Train();
    } catch (const MemoryError&) {
      threw = true;
    }
    const bool ran_out = allocations_left.exchange(kNever) < 0;
    if (threw) {
      ++thrown;
      EXPECT_TRUE(model.State() == before);
      EXPECT_EQ(memory().nodes, in_use.nodes);
      EXPECT_EQ(memory().bytes, in_use.bytes);
      model.Train();
    }
    unharmed.Train();
    EXPECT_TRUE(model.State() == unharmed.State());
    if (!ran_out || testing::Test::HasFailure()) return thrown;
  }
}

TEST(OutOfMemory, AStepWithAPlanEitherThrowsAndChangesNothingOrIsWhole) {
  EXPECT_GT(RunOutAtEachAllocation(/*with_caches=*/true), 20);
}

TEST(OutOfMemory, AndSoDoesOneThatMustPlanAndCompile) {
  EXPECT_GT(RunOutAtEachAllocation(/*with_caches=*/false), 500);
}

}  // namespace
}  // namespace lull::test

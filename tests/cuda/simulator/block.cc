// Threads are plain calls on one fiber, until one has to wait for others and so keeps that fiber.
#include "tests/cuda/simulator/block.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <vector>

#include "tests/cuda/simulator/numbers.h"
#include "tests/cuda/simulator/rules.h"

// swapcontext would make a system call each time.
extern "C" void SwitchStacks(void** from, void* to);
asm(R"(
.pushsection .text
.hidden SwitchStacks
.globl SwitchStacks
SwitchStacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection
)");

namespace lull::simulator {
namespace {

constexpr int kWarpThreads = 32;
constexpr int64_t kStackBytes = 256 << 10, kSharedBytes = 48 << 10, kGuardBytes = 64 << 10;

enum class Status : uint8_t { kNew, kAtShuffle, kAtBarrier, kFinished };

struct Thread {
  Status status;
  int site, source;
  uint64_t given, received;
  void* stack;  // Null until it has waited.
};

struct Block {
  Host host;
  const Code* code;
  const void* parameters;
  unsigned flip;                              // Turns a place in the order into a thread's number.
  std::array<Thread, kBlockThreads> threads;  // In that order.
  int place, end_of_warp;
  void* scheduler;
  std::vector<char*> stacks, shared_ends;
  std::vector<const void*> shared_keys;
};

Block& block = *new Block{};

// The end of that much memory, between guards.
char* Guarded(int64_t bytes) {
  auto* const start = static_cast<char*>(
      mmap(nullptr, bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Require(mprotect(start + kGuardBytes, bytes, PROT_READ | PROT_WRITE) == 0,
          "the host has no room");
  return start + kGuardBytes + bytes;
}

[[noreturn]] void RunThreads() {
  while (true) {
    block.host.thread.x = block.place ^ block.flip;
    block.code->run(block.parameters);
    block.threads[block.place].status = Status::kFinished;
    const int next = block.place + 1;
    if (next == block.end_of_warp || block.threads[next].status != Status::kNew) {
      void* unused = nullptr;
      SwitchStacks(&unused, block.scheduler);
    }
    block.place = next;
  }
}

// As SwitchStacks would have left it. The offset keeps the stacks out of each other's cache sets.
void* NewFiber(int place) {
  void** const top = reinterpret_cast<void**>(block.stacks[place] - 320 * (place % 64));
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(&RunThreads);
  return top - 8;
}

Thread& Wait(Status status, int site) {
  Thread& thread = block.threads[block.place];
  thread.status = status;
  thread.site = site;
  SwitchStacks(&thread.stack, block.scheduler);
  return thread;
}

uint64_t Shuffle(int site, unsigned mask, uint64_t value, int lane) {
  Require(mask == ~0U && lane >= 0 && lane < kWarpThreads, block.code->name,
          " shuffles in part of a warp, or outside it");
  block.threads[block.place].given = value;
  block.threads[block.place].source = static_cast<int>((lane ^ block.flip) % kWarpThreads);
  return Wait(Status::kAtShuffle, site).received;
}

void* Shared(const void* key, uint64_t bytes) {
  const size_t i = std::ranges::find(block.shared_keys, key) - block.shared_keys.begin();
  if (i == block.shared_keys.size()) {
    Require(bytes <= kSharedBytes, block.code->name, " has too much shared memory");
    block.shared_keys.push_back(key);
    if (i == block.shared_ends.size()) block.shared_ends.push_back(Guarded(kSharedBytes));
    Poison(block.shared_ends[i] - bytes, static_cast<int64_t>(bytes));
  }
  return block.shared_ends[i] - bytes;
}

// Whether the threads wait in that way, which all must do at one place if any does.
bool AllWait(std::span<const Thread> threads, Status status) {
  if (std::ranges::count(threads, status, &Thread::status) == 0) return false;
  for (const Thread& thread : threads) {
    Require(thread.status == status && thread.site == threads[0].site, block.code->name,
            " has a divergent ", status == Status::kAtBarrier ? "barrier" : "shuffle");
  }
  return true;
}

void RunWarp(int first) {
  const std::span warp(&block.threads[first], kWarpThreads);
  block.end_of_warp = first + kWarpThreads;
  while (true) {
    for (block.place = first; block.place < block.end_of_warp; ++block.place) {
      void* const stack = block.threads[block.place].stack;
      block.host.thread.x = block.place ^ block.flip;
      SwitchStacks(&block.scheduler, stack != nullptr ? stack : NewFiber(block.place));
    }
    if (!AllWait(warp, Status::kAtShuffle)) return;
    for (Thread& thread : warp) thread.received = warp[thread.source].given;
  }
}

void RunBlock() {
  block.threads.fill({});
  block.shared_keys.clear();
  do {
    for (int first = 0; first < kBlockThreads; first += kWarpThreads) RunWarp(first);
  } while (AllWait(block.threads, Status::kAtBarrier));
}

}  // namespace

void RunGrid(const Code& code, unsigned blocks, std::span<const char> parameters, int64_t turn) {
  Require(parameters.size() == code.parameter_bytes, code.name, " takes ", code.parameter_bytes,
          " bytes of parameters, and got ", parameters.size());
  while (block.stacks.size() < kBlockThreads) block.stacks.push_back(Guarded(kStackBytes));
  block.host = {
      .block_size = {kBlockThreads, 1, 1},
      .grid_size = {blocks, 1, 1},
      .barrier = [](int site) { Wait(Status::kAtBarrier, site); },
      .shuffle = Shuffle,
      .shared = Shared,
      .widen = [](uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); },
      .narrow = [](float x) { return std::bit_cast<uint16_t>(static_cast<_Float16>(x)); }};
  *code.host = &block.host;
  block.code = &code;
  block.parameters = parameters.data();
  for (unsigned i = 0; i < blocks; ++i) {
    block.host.block.x = turn % 2 == 0 ? i : blocks - 1 - i;
    block.flip = (turn + block.host.block.x) % 2 == 0 ? 0 : kBlockThreads - 1;
    RunBlock();
  }
}

}  // namespace lull::simulator

// An allocation opens at its first fault, so a wait costs only what its work touches.
#include "tests/cuda/simulator/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <map>
#include <thread>
#include <vector>

#include "tests/cuda/simulator/numbers.h"
#include "tests/cuda/simulator/rules.h"

namespace lull::simulator {
namespace {

constexpr int64_t kPage = 4096, kAlignment = 256;
constexpr int64_t kGuardBytes = 16 * kPage;
constexpr int64_t kRegionBytes = int64_t{1} << 40;

struct Allocation {
  int device;
  char *pages, *start, *end_of_pages;
  int64_t bytes;
  bool poisoned = false, open = false;
};

struct Memory {
  char* region = nullptr;
  int64_t used = kGuardBytes;
  std::map<const char*, Allocation> allocations;  // By their first page.
  std::map<int, int64_t> bytes_in_use;
  std::vector<Allocation*> opened;
  std::array<char, kPage> poison;

  std::atomic<std::thread::id> worker;
  int device = 0;
  const char* what = nullptr;
  std::array<struct sigaction, NSIG> earlier_actions;
};

Memory& memory = *new Memory;

int64_t RoundUp(int64_t bytes, int64_t step) { return (bytes + step - 1) / step * step; }

Allocation* Find(const void* address) {
  const auto* at = static_cast<const char*>(address);
  auto after = memory.allocations.upper_bound(at);
  if (after == memory.allocations.begin()) return nullptr;
  Allocation& allocation = (--after)->second;
  return at < allocation.end_of_pages ? &allocation : nullptr;
}

void Protect(const Allocation& allocation, int access) {
  Require(mprotect(allocation.pages, allocation.end_of_pages - allocation.pages, access) == 0,
          "the host has no more mappings");
}

void Unprotect(Allocation& allocation) {
  Protect(allocation, PROT_READ | PROT_WRITE);
  allocation.open = true;
  for (char* page = allocation.pages; !allocation.poisoned && page < allocation.end_of_pages;
       page += kPage) {
    std::memcpy(page, memory.poison.data(), kPage);
  }
  allocation.poisoned = true;
}

// No guard page can cover what shares a page with the allocation.
void CheckMargins(const Allocation& allocation) {
  for (const auto& [first, end] :
       {std::pair(allocation.pages, allocation.start),
        {allocation.start + allocation.bytes, allocation.end_of_pages}}) {
    Require(std::equal(first, end, memory.poison.data() + (first - allocation.pages) % 2),
            "a write went out of bounds, beside an allocation of ", allocation.bytes, " bytes");
  }
}

// These signals come from the faulting instruction itself, which is never in the allocator.
void OnTrap(int signal, siginfo_t* info, void* /*context*/) {
  const auto* address = static_cast<const char*>(info->si_addr);
  if (memory.worker != std::this_thread::get_id()) {
    Require(signal != SIGSEGV || address < memory.region || address >= memory.region + kRegionBytes,
            "the host touched device memory, or pinned memory that is freed or out of bounds");
    sigaction(signal, &memory.earlier_actions[signal], nullptr);
    return;
  }
  Require(signal != SIGILL, memory.what, " made a misaligned access");
  Require(signal != SIGFPE, memory.what, " divided an integer by zero");
  const Allocation* allocation = Find(address);
  Require(allocation != nullptr && !allocation->open, memory.what,
          " touched memory that is freed or out of bounds, at ", info->si_addr);
  Require(allocation->device == memory.device, memory.what, " on device ", memory.device,
          " touched the memory of device ", allocation->device);
  Open(address);
}

void Start() {
  void* const region =
      mmap(nullptr, kRegionBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require(region != MAP_FAILED, "the host has no room for the devices' addresses");
  memory.region = static_cast<char*>(region);
  Poison(memory.poison.data(), kPage);
  struct sigaction action = {};
  action.sa_sigaction = OnTrap;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : {SIGSEGV, SIGILL, SIGFPE}) {
    sigaction(signal, &action, &memory.earlier_actions[signal]);
  }
}

}  // namespace

void* Allocate(int device, int64_t bytes) {
  if (memory.region == nullptr) Start();
  if (bytes > kRegionBytes - memory.used - 2 * kGuardBytes) return nullptr;
  char* const pages = memory.region + memory.used;
  char* const end = pages + RoundUp(bytes, kPage);
  memory.used = end + kGuardBytes - memory.region;
  memory.bytes_in_use[device] += bytes;
  Allocation& allocation = memory.allocations[pages];
  allocation = {device, pages, end - RoundUp(bytes, kAlignment), end, bytes};
  if (device == kPinned) Unprotect(allocation);
  return allocation.start;
}

void Free(const char* call, int device, const void* start) {
  const Allocation* allocation = Find(start);
  Require(allocation != nullptr && allocation->start == start && allocation->device == device, call,
          ": that is no live allocation of this device");
  if (device == kPinned) CheckMargins(*allocation);
  Protect(*allocation, PROT_NONE);
  madvise(allocation->pages, allocation->end_of_pages - allocation->pages, MADV_DONTNEED);
  memory.bytes_in_use[device] -= allocation->bytes;
  memory.allocations.erase(memory.allocations.find(allocation->pages));
}

int64_t BytesInUse(int device) { return memory.bytes_in_use[device]; }

bool Holds(int device, const void* start, int64_t bytes) {
  const Allocation* allocation = Find(start);
  return allocation != nullptr && allocation->device == device && start >= allocation->start &&
         static_cast<const char*>(start) + bytes <= allocation->start + allocation->bytes;
}

void StartWork(int device, const char* what) {
  if (memory.region == nullptr) Start();
  if (device != memory.device) CloseMemory();
  memory.device = device;
  memory.what = what;
  memory.worker = std::this_thread::get_id();
}

void Open(const void* address) {
  Allocation* allocation = Find(address);
  Require(allocation != nullptr, memory.what, " touched memory that is freed");
  if (allocation->open) return;
  Unprotect(*allocation);
  memory.opened.push_back(allocation);
}

void CloseMemory() {
  for (Allocation* allocation : memory.opened) {
    CheckMargins(*allocation);
    Protect(*allocation, PROT_NONE);
    allocation->open = false;
  }
  memory.opened.clear();
  memory.worker = std::thread::id();
}

}  // namespace lull::simulator

#include "kernels/cpu/jit/jit.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "kernels/cpu/bind.h"
#include "kernels/memory/bounded_cache.h"

namespace lull::kernels::cpu {
namespace {

// Each takes a page or a few.
constexpr size_t kMaxCachedLoops = 4096;

struct CodeCache {
  std::mutex mutex;
  BoundedCache<std::pair<VectorCode, std::vector<RowAccess>>, std::shared_ptr<const MachineCode>>
      entries{kMaxCachedLoops};
  int64_t compiled = 0;
};

CodeCache& Cache() {
  static CodeCache& cache = *new CodeCache;
  return cache;
}

// A loop this large flushes its own results from the cache, so its stores need not read their lines
// first. With one axis, and tiles of whole vectors, each store is aligned.
bool ShouldStream(const LoopNest& loop) {
  constexpr int64_t kMinBytes = int64_t{32} << 20;
  int64_t bytes_per_element = 0;
  for (const View& operand : loop.operands) {
    bytes_per_element += operand.strides[0] != 0 ? SizeOf(operand.dtype) : 0;
  }
  return loop.may_stream && loop.dims.size() == 1 &&
         loop.dims[0] * static_cast<double>(bytes_per_element) >= kMinBytes;
}

}  // namespace

std::shared_ptr<const MachineCode> MachineCode::Load(std::span<const uint8_t> bytes) {
  void* pages = mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  const std::shared_ptr<const MachineCode> code(new MachineCode(pages, bytes.size()));
  std::memcpy(pages, bytes.data(), bytes.size());
  return mprotect(pages, bytes.size(), PROT_READ | PROT_EXEC) == 0 ? code : nullptr;
}

MachineCode::~MachineCode() { munmap(pages_, size_); }

std::shared_ptr<const MachineCode> Compile(const LoopNest& loop) {
  const auto can_emit = [](const VectorInstruction& each) { return CanEmitX86(each, ActiveIsa()); };
  if (!std::ranges::all_of(loop.code, can_emit)) return nullptr;
  std::vector<RowAccess> access;
  access.reserve(loop.operands.size());
  for (const View& operand : loop.operands)
    access.push_back(operand.strides.back() == 0 ? RowAccess::kPerRow : RowAccess::kContiguous);
  if (loop.dims.back() == 1)
    std::ranges::replace(access, RowAccess::kContiguous, RowAccess::kSingle);
  if (ShouldStream(loop)) {
    for (const VectorInstruction& instruction : loop.code) {
      if (instruction.opcode == Opcode::kStore)
        access[instruction.immediate] = RowAccess::kStreamed;
    }
  }
  const std::pair key(loop.code, std::move(access));

  CodeCache& cache = Cache();
  std::unique_lock lock(cache.mutex);
  if (const auto* found = cache.entries.Find(key)) return *found;
  lock.unlock();  // A plan's loops are compiled side by side.
  const auto code = MachineCode::Load(EmitX86(key.first, key.second, ActiveIsa()));
  lock.lock();
  return cache.entries.Get(key, [&] {
    if (code != nullptr) ++cache.compiled;
    return code;
  });
}

int64_t CompiledCount() {
  const std::lock_guard lock(Cache().mutex);
  return Cache().compiled;
}

void ClearCodeCache() {
  const std::lock_guard lock(Cache().mutex);
  Cache().entries.Clear();
}

}  // namespace lull::kernels::cpu

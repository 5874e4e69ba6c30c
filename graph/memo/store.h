// The memo's entries. Each is a key with its sources: arguments, buffers and other entries. It
// names those by number, so it keeps none alive, and it goes as soon as one of them does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "graph/memo/units.h"
#include "kernels/memory/buffer.h"

namespace lull::graph::memo {

// Compared exactly. A hash only finds the entry to compare with.
struct Key {
  std::shared_ptr<const KernelKey> kernel_key;
  std::vector<uint64_t> parents;  // The identities of buffers, and the serials of entries.
  std::vector<uint64_t> words;    // Arguments, and the versions of those buffers.
};

// The nanoseconds that each byte of a value saves in a flush.
inline double WorthOf(double cost_ns, int64_t bytes, uint32_t interval) {
  return cost_ns / static_cast<double>(std::max<int64_t>(bytes, 1)) / interval;
}

// What keeping a value would gain, if it has repeated or leads to one that has.
struct Prospect {
  uint32_t interval = 0;  // In flushes. 0 if it is neither.
  double worth = 0;
};

struct Entry {
  Key key;
  uint64_t serial = 0;
  std::vector<kernels::Buffer> values;  // None if it is only on the way to others.
  int64_t bytes = 0;                    // What the values and the entry itself take.
  double cost_ns = 0;
  uint32_t last_used = 0, interval = 1;  // In flushes.
  std::list<uint64_t>::iterator turn;
};

// Holds the memo's lock. No buffer may die meanwhile, since that can call the memo.
class LockedStore {
 public:
  LockedStore();
  LockedStore(const LockedStore&) = delete;
  LockedStore& operator=(const LockedStore&) = delete;

  // Notes a hash, and returns how many flushes ago it was noted last, or 0. It may forget.
  uint32_t Sight(uint64_t hash);
  bool MayHave(uint64_t hash) const;

  // These give null if there is none, or no room. The entry stays until the next change.
  Entry* Find(uint64_t hash, const Key& key);
  Entry* Find(uint64_t hash, uint64_t serial);
  // Makes it if it must. The caller must Watch the buffers among its parents.
  Entry* Add(uint64_t hash, const Key& key, Prospect prospect);
  void MarkUsed(Entry& entry) const;

  // Evicts what is worth far less, if it must. Returns whether the bytes fit.
  bool MakeRoom(int64_t bytes, double worth);
  void Fill(uint64_t hash, uint64_t serial, std::span<const kernels::Buffer> values,
            double cost_ns);

  void EraseDependents(uint64_t parent);
  void EraseAll();

 private:
  void Erase(uint64_t hash);
  // Goes on through the entries in turn, and returns the one that is worth least of a few, or null.
  const Entry* Sample();
  double WorthNow(const Entry& entry) const;

  std::vector<std::vector<kernels::Buffer>> dropped_;  // They die after the lock is released.
  std::lock_guard<std::mutex> lock_;
  const uint32_t now_;
};

}  // namespace lull::graph::memo

#include "graph/memo/store.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <limits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "graph/base/settings.h"
#include "graph/memo/memo.h"
#include "kernels/memory/cgroup.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph::memo {
namespace {

// An epoch of a thousand batches through a frozen model, at up to a hundred each.
constexpr size_t kSights = size_t{1} << 18;
// Beside its key: the entry, its turn, and its place among each parent's dependents.
constexpr int64_t kEntryBytes = 256, kParentBytes = 48;
constexpr int kSampled = 8;
// In a cycle that does not fit, each entry would otherwise push out the next that is needed.
constexpr double kAdvantage = 2;
// An entry that is unused for this many flushes, and this many of its intervals, is dropped.
constexpr uint32_t kIdleFlushes = 1024, kIdleIntervals = 8;
constexpr uint32_t kPausedFlushes = 256, kRivalFlushes = 16;
constexpr uint64_t kFirstSerial = uint64_t{1} << 63;  // Above every buffer's identity.

struct Sighting {
  uint32_t tag, flush;
};

// Most of it is never touched, and so takes no memory.
constinit std::array<Sighting, kSights> sightings{};

struct Tables {
  std::mutex mutex;
  HashMap<uint64_t, Entry> entries;
  HashMap<uint64_t, HashSet<uint64_t>> dependents;  // Hashes, by parent.
  std::list<uint64_t> turns;
  uint64_t last_serial = kFirstSerial;
  uint32_t salt = 1;  // Changing it forgets the sightings.
  int64_t bytes = 0, budget = 0;
  int64_t paused_until = 0;
  std::atomic<int64_t> releases = 0;
};

// A dropped value may be the parent of others, and so on without end. Without the memory for that,
// entries stay until they are evicted; their keys can never match again.
void Forget(uint64_t identity) noexcept try {
  static constinit thread_local std::vector<uint64_t>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(identity);
  std::vector<uint64_t> identities = {identity};
  waiting = &identities;
  const absl::Cleanup done = [] { waiting = nullptr; };
  while (!identities.empty()) {
    const uint64_t parent = identities.back();
    identities.pop_back();
    LockedStore().EraseDependents(parent);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

bool ReleaseIfAny() noexcept try {
  const int64_t before = ReleaseCount();
  ReleaseMemory();
  return ReleaseCount() != before;
} catch (const std::exception&) {
  return false;
}

int64_t BudgetFor(const Config& config) {
  if (!config.memoize) return 0;
  if (config.memo_limit != 0)
    return config.memo_limit > 0 ? config.memo_limit : std::numeric_limits<int64_t>::max();
  const int64_t share = kernels::UsableHostBytes() / 16;
  return config.memory_limit > 0 ? std::min(share, config.memory_limit / 4) : share;
}

Tables& All() {
  static Tables& tables = []() -> Tables& {
    static constexpr kernels::BufferCache kCache{Forget, ReleaseIfAny};
    kernels::BufferPool::SetCache(&kCache);
    return *new Tables{.budget = BudgetFor(CurrentConfig())};
  }();
  return tables;
}

// A key is counted for each entry, though most are shared.
int64_t BytesOf(const Key& key) {
  return kEntryBytes + kParentBytes * std::ssize(key.parents) +
         8 * (std::ssize(key.words) + std::ssize(*key.kernel_key));
}

}  // namespace

LockedStore::LockedStore() : lock_(All().mutex), now_(static_cast<uint32_t>(counters.flushes)) {}

uint32_t LockedStore::Sight(uint64_t hash) {
  const uint32_t tag = static_cast<uint32_t>(hash >> 32) + All().salt;
  const Sighting last = std::exchange(sightings[hash % kSights], {tag, now_});
  return last.tag == tag ? now_ - last.flush : 0;
}

bool LockedStore::MayHave(uint64_t hash) const { return All().entries.contains(hash); }

Entry* LockedStore::Find(uint64_t hash, const Key& key) {
  const auto found = All().entries.find(hash);
  if (found == All().entries.end()) return nullptr;
  const Key& own = found->second.key;
  const bool matches = own.parents == key.parents && own.words == key.words &&
                       (own.kernel_key == key.kernel_key || *own.kernel_key == *key.kernel_key);
  return matches ? &found->second : nullptr;
}

Entry* LockedStore::Find(uint64_t hash, uint64_t serial) {
  const auto found = All().entries.find(hash);
  return found != All().entries.end() && found->second.serial == serial ? &found->second : nullptr;
}

void LockedStore::MarkUsed(Entry& entry) const {
  if (entry.last_used != now_) entry.interval = now_ - std::exchange(entry.last_used, now_);
}

Entry* LockedStore::Add(uint64_t hash, const Key& key, Prospect prospect) {
  if (Entry* entry = Find(hash, key)) {
    // Values grow stale if they are only on the way to others.
    if (entry->values.empty()) MarkUsed(*entry);
    return entry;
  }
  Tables& all = All();
  if (const auto rival = all.entries.find(hash); rival != all.entries.end()) {
    // Tensors that were computed alike share a hash. By turns, each would evict the other.
    if (now_ - rival->second.last_used <= kRivalFlushes + rival->second.interval) return nullptr;
    Erase(hash);
  }
  if (!MakeRoom(BytesOf(key), prospect.worth)) return nullptr;
  // In an order that leaves nothing behind if an allocation fails.
  std::list<uint64_t> turn = {hash};
  Entry added{key, ++all.last_serial, {}, BytesOf(key), 0, now_, prospect.interval, turn.begin()};
  for (const uint64_t parent : key.parents) all.dependents[parent].insert(hash);
  Entry& entry = all.entries.emplace(hash, std::move(added)).first->second;
  all.turns.splice(all.turns.end(), turn);
  all.bytes += entry.bytes;
  return &entry;
}

double LockedStore::WorthNow(const Entry& entry) const {
  return WorthOf(entry.cost_ns, entry.bytes, std::max(entry.interval, now_ - entry.last_used));
}

const Entry* LockedStore::Sample() {
  Tables& all = All();
  const Entry* least = nullptr;
  for (int i = 0; i < kSampled && !all.turns.empty(); ++i) {
    const Entry& entry = all.entries.at(all.turns.front());
    all.turns.splice(all.turns.end(), all.turns, all.turns.begin());
    const bool is_on_the_way = entry.values.empty() && all.dependents.contains(entry.serial);
    if (is_on_the_way || (entry.values.empty() && entry.last_used == now_)) continue;
    if (least == nullptr || WorthNow(entry) < WorthNow(*least)) least = &entry;
  }
  return least;
}

bool LockedStore::MakeRoom(int64_t bytes, double worth) {
  Tables& all = All();
  if (counters.flushes < all.paused_until || bytes > all.budget) return false;
  constexpr int kPatience = 16;
  for (int refusals = 0; refusals < kPatience;) {
    const bool fits = bytes <= all.budget - all.bytes;
    const Entry* least = Sample();
    const uint32_t idle = least != nullptr ? now_ - least->last_used : 0;
    const bool is_stale = idle > kIdleFlushes && idle / kIdleIntervals > least->interval;
    if (!is_stale && fits) return true;
    if (least == nullptr || (!is_stale && kAdvantage * WorthNow(*least) > worth)) {
      ++refusals;
    } else if (Entry& victim = all.entries.at(*least->turn);
               all.dependents.contains(victim.serial)) {
      all.bytes -= std::exchange(victim.bytes, BytesOf(victim.key)) - BytesOf(victim.key);
      victim.cost_ns = 0;
      dropped_.push_back(std::exchange(victim.values, {}));
    } else {
      Erase(*victim.turn);
    }
  }
  return false;
}

void LockedStore::Fill(uint64_t hash, uint64_t serial, std::span<const kernels::Buffer> values,
                       double cost_ns) {
  int64_t bytes = 0;
  for (const kernels::Buffer& value : values) bytes += value.bytes();
  Entry* entry = Find(hash, serial);
  if (entry == nullptr || !entry->values.empty() ||
      !MakeRoom(bytes, WorthOf(cost_ns, bytes + entry->bytes, entry->interval)))
    return;
  if (entry = Find(hash, serial); entry == nullptr) return;
  entry->values.assign(values.begin(), values.end());
  std::ranges::for_each(values, &kernels::Buffer::MarkCached);
  entry->cost_ns = cost_ns;
  entry->bytes += bytes;
  All().bytes += bytes;
}

void LockedStore::Erase(uint64_t hash) {
  Tables& all = All();
  for (std::vector<uint64_t> doomed = {hash}; !doomed.empty();) {
    const auto found = all.entries.find(doomed.back());
    doomed.pop_back();
    if (found == all.entries.end()) continue;
    Entry& entry = found->second;
    if (const auto children = all.dependents.extract(entry.serial))
      doomed.insert(doomed.end(), children.mapped().begin(), children.mapped().end());
    if (!entry.values.empty()) dropped_.push_back(std::move(entry.values));
    for (const uint64_t parent : entry.key.parents) {
      const auto siblings = all.dependents.find(parent);
      if (siblings == all.dependents.end()) continue;
      siblings->second.erase(found->first);
      if (siblings->second.empty()) all.dependents.erase(siblings);
    }
    all.bytes -= entry.bytes;
    all.turns.erase(entry.turn);
    all.entries.erase(found);
  }
}

void LockedStore::EraseDependents(uint64_t parent) {
  if (const auto children = All().dependents.extract(parent)) {
    for (const uint64_t hash : children.mapped()) Erase(hash);
  }
}

void LockedStore::EraseAll() {
  Tables& all = All();
  dropped_.reserve(dropped_.size() + all.entries.size());
  for (auto& [hash, entry] : all.entries) {
    if (!entry.values.empty()) dropped_.push_back(std::move(entry.values));
  }
  all.entries.clear();
  all.dependents.clear();
  all.turns.clear();
  all.bytes = 0;
  ++all.salt;
}

void UpdateBudget() {
  const Config config = CurrentConfig();
  LockedStore store;
  All().budget = BudgetFor(config);
  All().paused_until = 0;
  if (All().bytes > All().budget) store.EraseAll();
}

void Clear() {
  LockedStore store;
  All().paused_until = 0;
  store.EraseAll();
}

void ReleaseMemory() {
  LockedStore store;
  if (All().entries.empty()) return;
  store.EraseAll();
  All().paused_until = counters.flushes + kPausedFlushes;
  ++All().releases;
}

int64_t ReleaseCount() { return All().releases; }

Usage UsageOf(std::optional<kernels::DeviceIndex> device) {
  const LockedStore store;
  Usage usage{};
  for (const auto& [hash, entry] : All().entries) {
    if (device.value_or(kHost) == kHost) usage.bytes += BytesOf(entry.key);
    for (const kernels::Buffer& value : entry.values) {
      if (device && *device != value.device()) continue;
      usage.bytes += value.bytes();
      if (value.references() > 1) continue;
      ++usage.own_buffers;
      usage.own_bytes += value.bytes();
    }
  }
  return usage;
}

}  // namespace lull::graph::memo

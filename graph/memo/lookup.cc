#include "graph/memo/lookup.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/numeric/int128.h"
#include "graph/base/settings.h"
#include "kernels/backends.h"

namespace lull::graph::memo {
namespace {

using kernels::Buffer;

// A mere copy is not worth its memory unless it recurs within some ten flushes.
constexpr int64_t kLargeValue = 32 << 10;
constexpr double kMinWorth = 0.005;

uint64_t Mix(uint64_t hash, uint64_t word) {
  const absl::uint128 product = absl::uint128(hash ^ word) * uint64_t{0x9e3779b97f4a7c15};
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
}

// Calls visit(number) for each source of the unit that is a unit too.
template <class Visit>
void ForEachParent(const Units& units, size_t unit, const Visit& visit) {
  for (const int32_t source : units.SourcesOf(unit)) {
    if (source >= units.first_unit()) visit(source - units.first_unit());
  }
}

}  // namespace

Lookup::Lookup(const Units& units, const RunRequest& request) : units_(units) {
  if (units.all.empty() || !request.memoizes) return;
  Hash(request);
  {
    LockedStore store;
    const std::vector<Prospect> prospects = FindRepeats(store);
    if (prospects.empty()) return;
    FindEntries(request, prospects, /*adds=*/true, store);
    Choose(prospects, /*keeps=*/true, store);
  }
  counters.memo_hits += std::ranges::count(actions_, Action::kServe);
  for (auto& [write, buffer, is_new] : given_) {
    if (is_new) buffer = kernels::BackendOf(units.device).Allocate(units.device, write.bytes);
  }
}

Lookup Lookup::Preview(const Units& units, const RunRequest& request) {
  Lookup lookup(units);
  if (units.all.empty()) return lookup;
  lookup.Hash(request);
  const std::vector<Prospect> prospects(units.all.size(), {.interval = 1});
  LockedStore store;
  lookup.FindEntries(request, prospects, /*adds=*/false, store);
  lookup.Choose(prospects, /*keeps=*/false, store);
  return lookup;
}

void Lookup::Hash(const RunRequest& request) {
  hashes_.resize(units_.first_unit() + units_.all.size());
  uint64_t* const hashes = hashes_.data();
  uint64_t* next = std::ranges::copy(request.arguments.first(units_.argument_count), hashes).out;
  for (const Buffer& input : request.inputs) *next++ = input ? input.lineage() : 0;
  const int32_t* const sources = units_.sources.data();
  for (int32_t at = 0; const Units::Head& head : units_.heads) {
    uint64_t hash = head.seed;
    for (; at < head.sources_end; ++at) hash = Mix(hash, hashes[sources[at]]);
    *next++ = hash;
  }
}

std::vector<Prospect> Lookup::FindRepeats(LockedStore& store) const {
  std::vector<Prospect> prospects;
  for (size_t number = 0; number < units_.heads.size(); ++number) {
    if (!units_.heads[number].may_keep) continue;
    const uint32_t since = store.Sight(HashOf(number));
    if (since == 0 && !store.MayHave(HashOf(number))) continue;
    const Unit& unit = units_.all[number];
    const uint32_t interval = std::max(since, 1U);
    const double worth = WorthOf(unit.cost_ns, unit.bytes(), interval);
    if (units_.device == kHost && unit.bytes() >= kLargeValue && worth < kMinWorth) continue;
    prospects.resize(units_.heads.size());
    prospects[number] = {interval, worth};
  }
  for (size_t unit = prospects.size(); unit-- > 0;) {
    if (prospects[unit].interval == 0) continue;
    ForEachParent(units_, unit, [&](size_t parent) {
      if (prospects[parent].interval == 0) prospects[parent].interval = prospects[unit].interval;
      prospects[parent].worth = std::max(prospects[parent].worth, prospects[unit].worth);
    });
  }
  return prospects;
}

void Lookup::FindEntries(const RunRequest& request, std::span<const Prospect> prospects, bool adds,
                         LockedStore& store) {
  serials_.resize(units_.all.size());
  Key key;
  for (size_t unit = 0; unit < units_.all.size(); ++unit) {
    if (prospects[unit].interval == 0) continue;
    key.kernel_key = units_.all[unit].kernel_key;
    key.parents.clear();
    key.words.clear();
    for (const int32_t source : units_.SourcesOf(unit)) {
      if (source < units_.argument_count) {
        key.words.push_back(request.arguments[source]);
      } else if (source >= units_.first_unit()) {
        key.parents.push_back(serials_[source - units_.first_unit()]);
      } else if (const Buffer& input = request.inputs[source - units_.argument_count]) {
        key.parents.push_back(input.identity());
        key.words.push_back(input.version());
        if (adds) input.Watch();
      } else {
        key.parents.push_back(0);
      }
    }
    if (std::ranges::count(key.parents, 0) > 0) continue;
    const Entry* entry =
        adds ? store.Add(HashOf(unit), key, prospects[unit]) : store.Find(HashOf(unit), key);
    if (entry != nullptr) serials_[unit] = entry->serial;
  }
}

void Lookup::Choose(std::span<const Prospect> prospects, bool keeps, LockedStore& store) {
  struct Demands {
    bool by_runner = false;   // A task that runs reads it,
    bool by_new = false;      // and will not be served next time.
    bool is_covered = false;  // It leads to a value that is served, and so it has passed.
  };
  std::vector<Demands> demands(units_.all.size());
  actions_.resize(units_.all.size());
  int64_t kept_bytes = 0;
  for (size_t number = units_.all.size(); number-- > 0;) {
    const Unit& unit = units_.all[number];
    const Demands own = demands[number];
    const bool is_last = unit.is_needed || own.by_new;
    Entry* entry = serials_[number] != 0 ? store.Find(HashOf(number), serials_[number]) : nullptr;
    Action& action = actions_[number];
    if (!is_last && !own.by_runner && (own.is_covered || !unit.is_check)) {
      action = Action::kSkip;
    } else if (entry != nullptr && !entry->values.empty()) {
      action = Action::kServe;
      if (keeps) store.MarkUsed(*entry);
      for (size_t i = 0; i < entry->values.size(); ++i)
        given_.push_back(
            {unit.writes.empty() ? Unit::Write() : unit.writes[i], entry->values[i], false});
    } else if (keeps && entry != nullptr && is_last && units_.heads[number].may_keep) {
      const double worth =
          WorthOf(unit.cost_ns, unit.bytes() + entry->bytes, prospects[number].interval);
      if (store.MakeRoom(kept_bytes + unit.bytes(), worth)) {
        action = Action::kKeep;
        kept_bytes += unit.bytes();
        for (const Unit::Write& write : unit.writes) given_.push_back({write, {}, true});
      }
    }
    const bool runs = action == Action::kKeep || (action == Action::kRun && !unit.is_optional);
    const bool runs_next_time = action == Action::kRun && runs && is_last;
    ForEachParent(units_, number, [&](size_t parent) {
      demands[parent].by_runner |= runs;
      demands[parent].by_new |= runs_next_time;
      demands[parent].is_covered |= own.is_covered || action == Action::kServe;
    });
  }
  const auto plain = [](Action action) { return action == Action::kRun; };
  if (std::ranges::all_of(actions_, plain)) actions_.clear();
}

std::vector<bool> Lookup::SkippedTasks() const {
  std::vector<bool> skipped(actions_.empty() ? 0 : units_.task_count);
  for (size_t unit = 0; unit < actions_.size(); ++unit)
    skipped[units_.all[unit].task] = actions_[unit] >= Action::kServe;
  return skipped;
}

void Lookup::Finish(const RunResult& result) try {
  if (hashes_.empty() || !result.answer.clean()) return;
  // A later flush can then tell that it repeats too, as early as this one could.
  for (const int32_t unit : units_.with_outputs) {
    if (!actions_.empty() && actions_[unit] == Action::kServe) continue;
    for (uint64_t i = 0; const Unit::Write& write : units_.all[unit].writes) {
      if (write.output != kNone) result.outputs[write.output].SetLineage(Mix(HashOf(unit), i));
      ++i;
    }
  }
  std::vector<Buffer> values;
  auto next = given_.begin();  // Choose has listed them from the last unit to the first.
  for (size_t number = actions_.size(); number-- > 0;) {
    if (actions_[number] != Action::kKeep && actions_[number] != Action::kServe) continue;
    const Unit& unit = units_.all[number];
    values.clear();
    for (size_t i = 0; i < unit.writes.size(); ++i) values.push_back(next++->buffer);
    if (actions_[number] == Action::kServe) continue;
    const auto passes = [](const auto& checks) { return checks->Wait().clean(); };
    if (unit.follows_check && !std::ranges::all_of(result.pending_checks, passes)) continue;
    LockedStore().Fill(HashOf(number), serials_[number], values, unit.cost_ns);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the run has succeeded.
}

std::vector<Buffer> Lookup::ServedOutputs() const {
  std::vector<Buffer> outputs;
  outputs.reserve(given_.size());
  for (const Given& one : given_) outputs.push_back(one.buffer);
  return outputs;
}

void Lookup::FinishLoop(const RunResult& result, double cost_ns) {
  // One that has passed an input on would pin it.
  const auto is_shared = [](const Buffer& output) { return output.references() > 1; };
  if (hashes_.empty() || !result.answer.clean() || std::ranges::any_of(result.outputs, is_shared))
    return;
  for (uint64_t i = 0; const Buffer& output : result.outputs)
    output.SetLineage(Mix(HashOf(0), i++));
  if (!actions_.empty()) LockedStore().Fill(HashOf(0), serials_[0], result.outputs, cost_ns);
}

}  // namespace lull::graph::memo

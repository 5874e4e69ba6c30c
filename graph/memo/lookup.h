// What one run of a plan takes from the memo, and what it leaves there.
//
// Every run hashes its units, and notes the hashes. Only a unit that an earlier flush has noted is
// looked up. Of those, the run keeps the last on each path, whose readers are new.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/lowering/run.h"
#include "graph/memo/store.h"
#include "graph/memo/units.h"

namespace lull::graph::memo {

enum class Action : uint8_t {
  kRun,
  kKeep,   // Run, into buffers for the memo.
  kServe,  // Its values are there.
  kSkip,   // Nothing that runs needs it.
};

class Lookup {
 public:
  using Given = kernels::GivenSlot;  // In one of the memo's buffers.

  // For a run. Throws MemoryError.
  Lookup(const Units& units, const RunRequest& request);
  // What a run would be served. It changes nothing.
  static Lookup Preview(const Units& units, const RunRequest& request);

  const std::vector<Given>& given() const { return given_; }
  // For each task, or none.
  std::vector<bool> SkippedTasks() const;

  // After the run, and before anyone else can see its outputs. Want of memory only keeps less.
  void Finish(const RunResult& result);

  // For a loop's unit. The first gives nothing unless it is served.
  std::vector<kernels::Buffer> ServedOutputs() const;
  void FinishLoop(const RunResult& result, double cost_ns);

 private:
  explicit Lookup(const Units& units) : units_(units) {}

  uint64_t HashOf(size_t unit) const { return hashes_[units_.first_unit() + unit]; }
  void Hash(const RunRequest& request);
  // For each unit, or none if nothing has repeated.
  std::vector<Prospect> FindRepeats(LockedStore& store) const;
  void FindEntries(const RunRequest& request, std::span<const Prospect> prospects, bool adds,
                   LockedStore& store);
  void Choose(std::span<const Prospect> prospects, bool keeps, LockedStore& store);

  const Units& units_;
  absl::InlinedVector<uint64_t, 64> hashes_;  // For each source.
  std::vector<uint64_t> serials_;             // For each unit, its entry's serial, or 0.
  std::vector<Action> actions_;               // For each unit, or none if the memo changes nothing.
  std::vector<Given> given_;
};

}  // namespace lull::graph::memo

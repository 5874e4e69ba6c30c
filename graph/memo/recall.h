// What one run of a plan takes from the memo, and what it leaves there.
//
// Every run hashes its units, and notes the hashes. Only a unit that an earlier flush has noted is
// looked up. Of those, the run keeps the last on each path, whose readers are new.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/memo/store.h"
#include "graph/memo/units.h"
#include "graph/stage.h"

namespace lull::graph::memo {

enum class Action : uint8_t {
  kRun,
  kKeep,   // Run, into buffers for the memo.
  kServe,  // Its values are there.
  kSkip,   // Nothing that runs needs it.
};

class Recall {
 public:
  // A slot that lies in one of the memo's buffers.
  struct Given {
    Unit::Write write;
    kernels::Buffer buffer;
    bool is_new;  // The run must write it.
  };

  // For a run. Throws MemoryError.
  Recall(const Units& units, const RunRequest& request);
  // What a run would be served. It changes nothing.
  static Recall Preview(const Units& units, const RunRequest& request);

  // For each unit, or none if the run is as it would be without the memo.
  const std::vector<Action>& actions() const { return actions_; }
  const std::vector<Given>& given() const { return given_; }
  // For each task, or none.
  std::vector<bool> SkippedTasks() const;

  // After the run, and before anyone else can see its outputs. Want of memory only keeps less.
  void Finish(const RunResult& result);

  // For a loop's unit. The first gives nothing unless it is served.
  std::vector<kernels::Buffer> ServedOutputs() const;
  void FinishLoop(const RunResult& result, double cost_ns);

 private:
  explicit Recall(const Units& units) : units_(units) {}

  uint64_t HashOf(size_t unit) const { return hashes_[units_.first_unit() + unit]; }
  void Hash(const RunRequest& request);
  // For each unit, or none if nothing has repeated.
  std::vector<Prospect> FindRepeats(LockedStore& store) const;
  void LookUp(const RunRequest& request, std::span<const Prospect> prospects, bool adds,
              LockedStore& store);
  void Choose(std::span<const Prospect> prospects, bool keeps, LockedStore& store);

  const Units& units_;
  absl::InlinedVector<uint64_t, 64> hashes_;  // Of each source.
  std::vector<uint64_t> serials_;             // Of each unit's entry, or 0.
  std::vector<Action> actions_;
  std::vector<Given> given_;
};

}  // namespace lull::graph::memo

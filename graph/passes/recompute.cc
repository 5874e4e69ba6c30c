// A backward pass needs several steps of an activation or a norm. Storing each costs more than
// computing them all again from the one array that they started from.
#include <algorithm>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/fusibility.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Anything smaller may well stay in the cache.
constexpr int64_t kMinBytes = int64_t{256} << 10;
constexpr int64_t kMinUncachedBytes = int64_t{16} << 20;
// In vector instructions. Writing and reading one array takes about as long.
constexpr int kMaxCost = 64;

bool IsElementwise(const Program& program, Id id) {
  return program.RulesAt(id).kind == OpKind::kElementwise;
}

// Whether no row of it fits the kernel of a chain, and what it reduces does not stay in the caches.
bool ReducesLongRows(const Program& program, Id id) {
  if (program.RulesAt(id).kind != OpKind::kReduction) return false;
  const Type& terms = program.TypeOf(program.OperandsOf(id)[0]);
  return terms.bytes() >= kMinUncachedBytes &&
         terms.size() / program.TypeOf(id).size() > kernels::kMaxBlockColumns;
}

struct Timing {
  int32_t stage;        // The longest chain of other kernels that must run before its loop.
  int32_t later = 0;    // The stage of the users that come after that, if any.
  bool stored = false;  // Whether it is in memory in any case.
};

// An elementwise op runs as late as it can.
std::vector<Timing> Time(const Program& program, bool in_any_softmax) {
  const bool splits_softmax =
      in_any_softmax || std::ranges::any_of(program.instructions, [](const Instruction& x) {
        return x.from.derivative != 0;
      });
  std::vector<Timing> timings(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    for (const Id operand : program.OperandsOf(id)) {
      const bool ends_kernel = program.RulesAt(operand).kind == OpKind::kKernel ||
                               (splits_softmax && ReducesLongRows(program, operand));
      const int32_t step = ends_kernel ? 1 : 0;
      timings[id].stage = std::max(timings[id].stage, timings[operand].stage + step);
    }
  }
  std::vector<std::vector<int32_t>> needed_at(program.size());
  for (const Id output : program.outputs) timings[output].stored = true;
  for (Id id = program.size() - 1; id >= 0; --id) {
    Timing& timing = timings[id];
    std::vector<int32_t> stages = std::move(needed_at[id]);
    std::ranges::sort(stages);
    stages.erase(std::ranges::unique(stages).begin(), stages.end());
    timing.stored |= !IsElementwise(program, id) || stages.size() > 2;
    if (!timing.stored && !stages.empty()) timing.stage = stages.front();
    if (!timing.stored && stages.size() == 2) timing.later = stages.back();
    for (const Id operand : program.OperandsOf(id)) {
      needed_at[operand].push_back(timing.stage);
      timings[operand].stored |= !ReadsInStep(program, id, operand);
    }
  }
  return timings;
}

// For each value, whether it follows cheaply from small operands and at most one stored array.
std::vector<bool> FindCheap(Program& program, std::span<const Timing> timings) {
  std::vector<bool> cheap(program.size());
  std::vector<Id> origin(program.size(), kNone);
  std::vector<int> costs(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    const Type& type = program.TypeOf(id);
    if (timings[id].stored || type.bytes() < kMinBytes) continue;
    int cost = CostOf(Value(program, id));
    bool single = true;
    for (const Id operand : program.OperandsOf(id)) {
      if (program.TypeOf(operand).size() < type.size()) continue;
      const Id from = cheap[operand] ? origin[operand] : operand;
      cost += costs[operand];
      if (from == kNone) continue;
      single &= (origin[id] == kNone || origin[id] == from) &&
                program.TypeOf(from).bytes() <= type.bytes();
      origin[id] = from;
    }
    cheap[id] = single && cost <= kMaxCost;
    if (cheap[id]) costs[id] = cost;
  }
  return cheap;
}

class Recomputer {
 public:
  Recomputer(Program& program, bool in_any_softmax)
      : copy_(program),
        timings_(Time(program, in_any_softmax)),
        cheap_(FindCheap(program, timings_)) {}

  bool HasWork() const {
    for (Id id = 0; id < copy_.source.size(); ++id) {
      if (cheap_[id] && timings_[id].later != 0) return true;
    }
    return false;
  }

  Program Run() && {
    for (Id id = 0; id < copy_.source.size(); ++id) {
      const int32_t stage = timings_[id].stage;
      std::vector<Id> operands;
      for (const Id operand : copy_.source.OperandsOf(id)) {
        const bool again = cheap_[operand] && timings_[operand].stage < stage;
        operands.push_back(again ? Again(operand, stage) : copy_.renamed[operand]);
      }
      copy_.renamed[id] = copy_.Append(id, operands);
    }
    return std::move(copy_).Finish();
  }

 private:
  // Barriers keep it from being merged with the original. Its cost bounds the recursion.
  Id Again(Id id, int32_t stage) {
    if (const auto found = copies_.find({id, stage}); found != copies_.end()) return found->second;
    if (!cheap_[id]) {
      return Emit(Op::kBarrier, {Value(copy_.result, copy_.renamed[id])}, Number{-stage}).id();
    }
    std::vector<Id> operands;
    for (const Id operand : copy_.source.OperandsOf(id)) operands.push_back(Again(operand, stage));
    return copies_[{id, stage}] = copy_.Append(id, operands);
  }

  Rewrite copy_;
  const std::vector<Timing> timings_;
  const std::vector<bool> cheap_;
  HashMap<std::pair<Id, int32_t>, Id> copies_;
};

}  // namespace

Program Recompute(Program program, bool in_any_softmax) {
  const auto is_large = [](const Type& type) { return type.bytes() >= kMinBytes; };
  if (std::ranges::none_of(program.types, is_large)) return program;
  Recomputer recomputer(program, in_any_softmax);
  return recomputer.HasWork() ? Simplify(std::move(recomputer).Run()) : std::move(program);
}

}  // namespace lull::graph

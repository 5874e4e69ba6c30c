// The backward pass holds one segment's values, and what crosses the cuts before it. So the least
// peak has segments that get shorter. The last one runs only once.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// How long the values of the forward pass live. That pass is all that comes before `end`.
struct Lifetimes {
  Lifetimes(const Program& program, Id end_of_forward);

  Id end;
  std::vector<Id> base;         // The instruction whose memory it is, or is a view of.
  std::vector<bool> repeats;    // Whether it can be computed again, and is not stored anyway.
  std::vector<Id> last_use;     // In the forward pass.
  std::vector<int64_t> saved;   // Bytes from before each place that the backward pass reads.
  std::vector<int64_t> across;  // Bytes from before each place that the rest of the forward reads.
};

Lifetimes::Lifetimes(const Program& program, Id end_of_forward)
    : end(end_of_forward), base(end), repeats(end), last_use(end), saved(end + 1), across(end + 1) {
  std::vector<bool> is_saved(end);
  for (Id id = 0; id < end; ++id) {
    const Op op = program.instructions[id].op;
    const OpKind kind = RulesOf(op).kind;
    const std::span<const Id> operands = program.OperandsOf(id);
    base[id] = kind == OpKind::kView ? base[operands[0]] : id;
    repeats[id] = !IsStructural(kind) && !HasEffect(op);
    for (const Id operand : operands) last_use[base[operand]] = id;
  }
  for (const Id output : program.outputs) {
    if (output < end) repeats[base[output]] = false;
  }
  for (Id id = end; id < program.size(); ++id) {
    for (const Id operand : program.OperandsOf(id)) {
      if (operand < end) is_saved[base[operand]] = true;
    }
  }
  for (Id id = 0; id < end; ++id) {
    if (base[id] != id || !repeats[id]) continue;
    // Anything larger fails to be allocated, and must not overflow here.
    const int64_t bytes = std::min(program.TypeOf(id).bytes(), int64_t{1} << 36);
    if (is_saved[id]) saved[id + 1] += bytes;
    if (last_use[id] <= id) continue;
    across[id + 1] += bytes;
    across[last_use[id] + 1] -= bytes;
  }
  for (Id id = 0; id < end; ++id) {
    saved[id + 1] += saved[id];
    across[id + 1] += across[id];
  }
}

// The places where segments after the first start, if that budget allows any.
std::optional<std::vector<Id>> CutsWithin(const Lifetimes& lifetimes, int64_t budget) {
  const std::vector<int64_t>& saved = lifetimes.saved;
  std::vector<Id> cuts;
  for (Id start = 0; saved.back() - saved[start] > budget; cuts.push_back(start)) {
    const auto first_past = [&](int64_t bytes) {
      return static_cast<Id>(std::ranges::upper_bound(saved, saved[start] + bytes) - saved.begin());
    };
    // The narrowest place in the second half of what fits.
    const Id first = first_past(budget / 2);
    Id best = first_past(budget) - 1;
    if (budget <= 0 || saved[best] == saved[start]) return std::nullopt;
    for (Id place = best; place >= first; --place) {
      if (lifetimes.across[place] < lifetimes.across[best]) best = place;
    }
    budget -= lifetimes.across[start = best];
  }
  return cuts;
}

std::vector<Id> BestCuts(const Lifetimes& lifetimes) {
  std::vector<Id> best;
  for (int64_t low = 0, high = lifetimes.saved.back(); high - low > high / 64 + 1;) {
    const int64_t middle = low + (high - low) / 2;
    std::optional<std::vector<Id>> cuts = CutsWithin(lifetimes, middle);
    (cuts ? high : low) = middle;
    if (cuts) best = *std::move(cuts);
  }
  return best;
}

class Rematerializer {
 public:
  Rematerializer(const Program& program, const Lifetimes& lifetimes, std::vector<Id> cuts)
      : copy_(program),
        lifetimes_(lifetimes),
        cuts_(std::move(cuts)),
        again_(lifetimes.end, kNone) {}

  Program Run() && {
    const Program& source = copy_.source;
    for (Id id = 0; id < source.size(); ++id) {
      std::vector<Id> operands;
      for (const Id operand : source.OperandsOf(id)) {
        operands.push_back(id >= lifetimes_.end && IsDropped(operand) ? Again(operand)
                                                                      : copy_.renamed[operand]);
      }
      copy_.renamed[id] = copy_.Append(id, operands);
    }
    return std::move(copy_).Finish();
  }

 private:
  bool IsDropped(Id id) const {
    if (id >= lifetimes_.end) return false;
    const Id base = lifetimes_.base[id];
    if (!lifetimes_.repeats[base]) return false;
    const auto next_cut = std::ranges::upper_bound(cuts_, base);
    return next_cut != cuts_.end() && lifetimes_.last_use[base] < *next_cut;
  }

  // Barriers keep it from being merged with the first run.
  Id Again(Id id) {
    const Id first = copy_.result.size();
    const Id result = copy_.Demand(id, again_, [&](Id x) {
      return IsDropped(x)
                 ? kNone
                 : Emit(Op::kBarrier, {Value(copy_.result, copy_.renamed[x])}, kBarrier).id();
    });
    for (Instruction& added : std::span(copy_.result.instructions).subspan(first))
      added.from.derivative = 1;
    return result;
  }

  static constexpr Number kBarrier{int64_t{1} << 32};  // No other pass uses this number.

  Rewrite copy_;
  const Lifetimes& lifetimes_;
  const std::vector<Id> cuts_;
  std::vector<Id> again_;
};

}  // namespace

Program PickCheckpoints(Program program) {
  const auto backward =
      std::ranges::find_if(program.instructions, [](const Instruction& instruction) {
        return instruction.from.derivative != 0 && instruction.from.auto_checkpoint != 0;
      });
  if (backward == program.instructions.end()) return program;
  const Lifetimes lifetimes(program, static_cast<Id>(backward - program.instructions.begin()));
  std::vector<Id> cuts = BestCuts(lifetimes);
  if (cuts.empty()) return program;
  return Simplify(Rematerializer(program, lifetimes, std::move(cuts)).Run());
}

}  // namespace lull::graph

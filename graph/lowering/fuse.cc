// Two greedy sweeps. Each moves work only into a neighbour that every dependency allows, so no
// cycle can form, and neither ever computes a value twice.
#include "graph/lowering/fuse.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "graph/lowering/lowering.h"
#include "graph/program/fusibility.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Bounds a loop's code, which should stay in the instruction cache, and its live registers.
constexpr size_t kMaxGroupSize = 128;

// Each piece and each bound is an operand of the loop, and a GPU's kernel has few parameters.
size_t WeightOf(const Program& program, Id id) {
  return program.instructions[id].op == Op::kPieces ? program.instructions[id].operand_count : 1;
}

size_t WeightOf(const Program& program, const Group& group) {
  size_t weight = 0;
  for (const Id id : group) weight += WeightOf(program, id);
  return weight;
}

bool CanShareLoop(const PlacedProgram& layout, Id user, Id operand) {
  const Program& program = layout.program;
  // Axes of size 1 change nothing in a row-major walk.
  Id source = operand;
  while (OnlyChangesUnitAxes(program, source)) source = program.OperandsOf(source)[0];
  const bool in_step =
      (source == operand && ReadsInStep(program, user, operand)) ||
      (program.RulesAt(source).kind == OpKind::kElementwise && RunsInLoop(program, user) &&
       layout.orders[user] == kRowMajor &&
       program.TypeOf(operand).size() == kernels::Product(DomainOf(program, user)) &&
       !IsTableOf(program, user, operand));
  return in_step && layout.orders[user] == layout.orders[source] &&
         (layout.fusion_breaks.empty() || !layout.fusion_breaks[source]);
}

// From the outputs back: an elementwise op joins the first of its users to run.
class UserJoiner {
 public:
  UserJoiner(const PlacedProgram& layout, size_t max_size)
      : layout_(layout),
        program_(layout.program),
        max_size_(max_size),
        is_large_(!FitsInSlack(program_)),
        uses_(program_.size()) {}

  std::vector<Group> Run() && {
    for (Id id = program_.size() - 1; id >= 0; --id) {
      const OpKind kind = program_.RulesAt(id).kind;
      if (kind > OpKind::kView && program_.TypeOf(id).size() != 0) Add(id);
    }
    for (Group& group : groups_) std::ranges::reverse(group);
    std::ranges::reverse(groups_);
    return std::move(groups_);
  }

 private:
  // The groups that use a slot. Later groups run earlier.
  struct Uses {
    int32_t first = kNone;
    int32_t writer = kNone;  // One that could build its result there.
    bool in_step = false;
  };

  // Its operands then stay in memory until the group runs, in the place of its own value. A long
  // sum of matmuls should not keep them all, nor a row of a table keep that from being written.
  bool CanWaitFor(Id id, int32_t group) const {
    int64_t kept = 0;
    for (const Id operand : program_.OperandsOf(id)) {
      const Id slot = layout_.SlotOf(operand);
      if (uses_[slot].writer > group) return false;
      if (is_large_ && uses_[slot].first == kNone) kept += BytesMade(program_, slot);
    }
    if (kept == 0) return true;
    const int64_t own = BytesMade(program_, id);
    return kept <= own || !IsFar(distances_.Between(group, groups_.size()), own);
  }

  void Add(Id id) {
    int32_t group = uses_[id].first;
    if (!uses_[id].in_step || weights_[group] + WeightOf(program_, id) > max_size_ ||
        !CanWaitFor(id, group)) {
      group = static_cast<int32_t>(groups_.size());
      groups_.emplace_back();
      weights_.push_back(0);
      if (is_large_) distances_.Add(BytesMade(program_, id));
    }
    groups_[group].push_back(id);
    weights_[group] += WeightOf(program_, id);
    for (const Id operand : program_.OperandsOf(id)) {
      Uses& uses = uses_[layout_.SlotOf(operand)];
      if (group > uses.first) std::tie(uses.first, uses.in_step) = std::pair(group, true);
      if (group == uses.first && !CanShareLoop(layout_, id, operand)) uses.in_step = false;
    }
    if (program_.RulesAt(id).in_place)
      uses_[layout_.SlotOf(program_.OperandsOf(id)[0])].writer = group;
  }

  const PlacedProgram& layout_;
  const Program& program_;
  const size_t max_size_;
  const bool is_large_;
  std::vector<Uses> uses_;
  std::vector<Group> groups_;
  std::vector<size_t> weights_;
  Distances distances_;  // Over the groups.
};

int Reductions(const Program& program, const Group& group) {
  return static_cast<int>(std::ranges::count(group, OpKind::kReduction,
                                             [&](Id id) { return program.RulesAt(id).kind; }));
}

bool IsLoneCopy(const Program& program, const Group& group) {
  return group.size() == 1 && program.instructions[group[0]].op == Op::kCopy;
}

// Whether it could overwrite an input, as the update of a batch norm's statistics does. In a loop
// whose results others read, it could not, so it joins none across a reshape.
bool IsUpdate(const Program& program, const Group& group, const std::vector<bool>& is_output) {
  const auto is_overwritable = [&](Id x) {
    const int32_t input = program.instructions[x].input;
    return input != kNone && program.overwritable[input] != 0;
  };
  return is_output[group.back()] && std::ranges::any_of(group, [&](Id id) {
           return std::ranges::any_of(program.OperandsOf(id), is_overwritable);
         });
}

bool RunAlike(const PlacedProgram& layout, Id a, Id b) {
  return layout.program.TypeOf(a) == layout.program.TypeOf(b) &&
         layout.orders[a] == layout.orders[b];
}

// For each part of a short stack, the part before it. They often read the same cache lines.
HashMap<Id, Id> SiblingParts(const PlacedProgram& layout, const std::vector<Group>& groups) {
  const Program& program = layout.program;
  HashMap<Id, Id> siblings;
  for (const Group& group : groups) {
    if (!IsShortStack(program, group[0])) continue;
    const std::span<const Id> parts = program.OperandsOf(group[0]);
    for (size_t i = 1; i < parts.size(); ++i)
      siblings.emplace(layout.SlotOf(parts[i]), layout.SlotOf(parts[i - 1]));
  }
  return siblings;
}

// From the inputs on: a group joins the last of its producers to run.
std::vector<Group> JoinProducers(const PlacedProgram& layout, const std::vector<Group>& groups) {
  const Program& program = layout.program;
  std::vector<int32_t> group_of(program.size(), kNone);
  std::vector<Group> joined;
  // For a group, the latest that copies parts of its results, such as the rows of a batch.
  HashMap<int32_t, int32_t> copies;
  const std::vector<bool> is_output = OutputSlots(layout);
  const HashMap<Id, Id> siblings = SiblingParts(layout, groups);
  Hoisting hoisting(layout);
  for (const Group& group : groups) {
    int32_t last = kNone;
    bool in_step = false;
    for (const Id id : group) {
      for (const Id operand : program.OperandsOf(id)) {
        const int32_t producer = group_of[layout.SlotOf(operand)];
        if (producer > last) std::tie(last, in_step) = std::pair(producer, true);
        if (producer != last) continue;
        if (!CanShareLoop(layout, id, operand) ||
            (program.TypeOf(layout.SlotOf(operand)).shape != program.TypeOf(group.back()).shape &&
             IsUpdate(program, group, is_output)))
          in_step = false;
      }
    }
    if (IsLoneCopy(program, group) && last != kNone) {
      int32_t& sibling = copies.try_emplace(last, kNone).first->second;
      if (sibling != kNone && RunAlike(layout, joined[sibling][0], group[0]) &&
          joined[sibling].size() < kMaxGroupSize) {
        std::tie(last, in_step) = std::pair(sibling, true);
      } else if (!in_step) {
        sibling = static_cast<int32_t>(joined.size());
      }
    }
    if (const auto found = siblings.find(group.back()); found != siblings.end()) {
      const Id part = found->first, before = found->second;
      if (group_of[before] > last && RunsInLoop(program, part) && RunsInLoop(program, before) &&
          RunAlike(layout, part, before) && DomainOf(program, part) == DomainOf(program, before))
        std::tie(last, in_step) = std::pair(group_of[before], true);
    }
    const std::span results(&group.back(), 1);
    if (!in_step || WeightOf(program, joined[last]) + WeightOf(program, group) > kMaxGroupSize ||
        !hoisting.Allows(last, results) ||
        Reductions(program, joined[last]) + Reductions(program, group) > kernels::kMaxReductions) {
      last = static_cast<int32_t>(joined.size());
      joined.emplace_back();
    }
    hoisting.Note(last, results);
    for (const Id id : group) {
      for (const Id slot : layout.SlotsWrittenBy(id)) group_of[slot] = last;
      joined[last].push_back(id);
    }
  }
  return joined;
}

}  // namespace

Hoisting::Hoisting(const PlacedProgram& layout) : program_(layout.program) {
  if (!FitsInSlack(program_)) is_output_ = OutputSlots(layout);
}

int64_t Hoisting::BytesOf(std::span<const Id> results) const {
  int64_t bytes = 0;
  for (const Id id : results) bytes += is_output_[id] ? 0 : BytesMade(program_, id);
  return bytes;
}

bool Hoisting::Allows(size_t kernel, std::span<const Id> results) const {
  if (is_output_.empty()) return true;
  // A reduction that runs early lets go of more than it makes.
  const auto reduces = [&](Id id) { return program_.RulesAt(id).kind == OpKind::kReduction; };
  const int64_t bytes = BytesOf(results);
  return bytes == 0 || std::ranges::all_of(results, reduces) ||
         !IsFar(distances_.Between(starts_[kernel], count_), bytes);
}

void Hoisting::Note(size_t kernel, std::span<const Id> results) {
  if (is_output_.empty()) return;
  if (kernel == starts_.size()) starts_.push_back(count_);
  distances_.Add(BytesOf(results));
  ++count_;
}

std::vector<Group> Fuse(const PlacedProgram& layout, bool fuse) {
  return fuse ? JoinProducers(layout, UserJoiner(layout, kMaxGroupSize).Run())
              : UserJoiner(layout, 1).Run();
}

}  // namespace lull::graph

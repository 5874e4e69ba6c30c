// Two greedy sweeps. Each moves work only into a neighbour that every dependency allows, so no
// cycle can form, and neither ever computes a value twice.
#include "graph/passes/fuse.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/hash_map.h"
#include "kernels/loop.h"
#include "kernels/vector_math.h"

namespace lull::graph {
namespace {

// Bounds a loop's code, which should stay in the instruction cache, and its live registers.
constexpr size_t kMaxGroupSize = 128;

// Other kernels' results stay in memory until the loop that reads them runs. A long sum of matmuls
// should not keep them all, so a loop takes only a few, unless they are small.
struct Waiting {
  int count = 0;
  int64_t bytes = 0;

  bool full() const { return count >= 4 && bytes >= int64_t{1} << 20; }
};

bool CanShareLoop(const Layout& layout, Id user, Id operand) {
  return ReadsInStep(layout.program, user, operand) &&
         layout.orders[user] == layout.orders[operand] &&
         (layout.seams.empty() || !layout.seams[operand]);
}

// From the outputs back: an elementwise op joins the first of its users to run.
std::vector<Group> JoinUsers(const Layout& layout, size_t max_size) {
  const Program& program = layout.program;
  struct FirstUse {
    int32_t group = kNone;  // Later groups run earlier.
    bool in_step = false;
  };
  std::vector<FirstUse> first_use(program.size());
  std::vector<Group> groups;
  std::vector<Waiting> waiting;
  for (Id id = program.size() - 1; id >= 0; --id) {
    const OpKind kind = program.RulesAt(id).kind;
    if (kind == OpKind::kSource || kind == OpKind::kView || program.TypeOf(id).size() == 0)
      continue;
    int32_t group = first_use[id].group;
    if (!first_use[id].in_step || groups[group].size() >= max_size || waiting[group].full()) {
      group = static_cast<int32_t>(groups.size());
      groups.emplace_back();
      waiting.emplace_back();
    }
    groups[group].push_back(id);
    for (const Id operand : program.OperandsOf(id)) {
      const Id slot = layout.SlotOf(operand);
      FirstUse& use = first_use[slot];
      if (group != use.group && program.RulesAt(slot).kind == OpKind::kKernel) {
        ++waiting[group].count;
        waiting[group].bytes += std::min(program.TypeOf(slot).bytes(), int64_t{1} << 40);
      }
      if (group > use.group) use = {group, true};
      if (group == use.group && !CanShareLoop(layout, id, operand)) use.in_step = false;
    }
  }
  for (Group& group : groups) std::ranges::reverse(group);
  std::ranges::reverse(groups);
  return groups;
}

int Reductions(const Program& program, const Group& group) {
  return static_cast<int>(std::ranges::count(group, OpKind::kReduction,
                                             [&](Id id) { return program.RulesAt(id).kind; }));
}

bool IsLoneCopy(const Program& program, const Group& group) {
  return group.size() == 1 && program.instructions[group[0]].op == Op::kCopy;
}

bool RunAlike(const Layout& layout, Id a, Id b) {
  return layout.program.TypeOf(a) == layout.program.TypeOf(b) &&
         layout.orders[a] == layout.orders[b];
}

// From the inputs on: a group joins the last of its producers to run.
std::vector<Group> JoinProducers(const Layout& layout, const std::vector<Group>& groups) {
  const Program& program = layout.program;
  std::vector<int32_t> group_of(program.size(), kNone);
  std::vector<Group> joined;
  // For a group, the latest that copies parts of its results, such as the rows of a batch.
  HashMap<int32_t, int32_t> copies;
  for (const Group& group : groups) {
    int32_t last = kNone;
    bool in_step = false;
    for (const Id id : group) {
      for (const Id operand : program.OperandsOf(id)) {
        const int32_t producer = group_of[layout.SlotOf(operand)];
        if (producer > last) std::tie(last, in_step) = std::pair(producer, true);
        if (producer == last && !CanShareLoop(layout, id, operand)) in_step = false;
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
    if (!in_step || joined[last].size() + group.size() > kMaxGroupSize ||
        Reductions(program, joined[last]) + Reductions(program, group) > kernels::kMaxReductions) {
      last = static_cast<int32_t>(joined.size());
      joined.emplace_back();
    }
    for (const Id id : group) {
      group_of[id] = last;
      joined[last].push_back(id);
    }
  }
  return joined;
}

}  // namespace

bool RunsInLoop(const Program& program, Id id) {
  const OpKind kind = program.RulesAt(id).kind;
  return kind == OpKind::kElementwise || kind == OpKind::kReduction;
}

const Shape& DomainOf(const Program& program, Id id) {
  const bool reduces = program.RulesAt(id).kind == OpKind::kReduction;
  return program.TypeOf(reduces ? program.OperandsOf(id)[0] : id).shape;
}

bool ReadsInStep(const Program& program, Id user, Id operand) {
  return RunsInLoop(program, user) && program.RulesAt(operand).kind == OpKind::kElementwise &&
         program.TypeOf(operand).shape == DomainOf(program, user);
}

int CostOf(Value y) {
  kernels::VectorCode code;
  std::vector<kernels::Vector> operands;
  for (int i = 0; i < y.instruction().operand_count; ++i) {
    operands.push_back(Load(code, y[i].dtype(), i));
  }
  RulesOf(y.instruction().op).lower(operands, y);
  int cost = 0;
  for (const kernels::VectorInstruction& instruction : code) {
    using enum kernels::Opcode;
    constexpr int kCallCost = 200;  // The math library takes one lane at a time.
    if (instruction.opcode != kLoad && instruction.opcode != kConstant)
      cost += instruction.opcode == kCall ? kCallCost : 1;
  }
  return cost;
}

std::vector<Id> LoopLeaders(const Program& program, int64_t min_size) {
  std::vector<Id> leader(program.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](Id id) {
    while (leader[id] != id) id = leader[id] = leader[leader[id]];
    return id;
  };
  for (Id id = 0; id < program.size(); ++id) {
    if (!RunsInLoop(program, id)) continue;
    for (const Id operand : program.OperandsOf(id)) {
      if (ReadsInStep(program, id, operand) && program.TypeOf(operand).size() >= min_size)
        leader[find(id)] = find(operand);
    }
  }
  for (Id id = 0; id < program.size(); ++id) leader[id] = find(id);
  return leader;
}

std::vector<Group> Fuse(const Layout& layout, bool fuse) {
  return fuse ? JoinProducers(layout, JoinUsers(layout, kMaxGroupSize)) : JoinUsers(layout, 1);
}

}  // namespace lull::graph

#include "graph/transforms/flatten_branches.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "graph/program/region.h"
#include "graph/program/rewrite.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// A flat branch that is not taken still makes zeros for those that follow, so a shallow nest stays.
constexpr int kMaxNesting = 3;

bool IsBranch(const Program& program, Id id) {
  if (program.instructions[id].op != Op::kLoop) return false;
  const LoopOp<Id> loop = LoopAt(program, id);
  return loop.test.empty() && loop.items.empty();
}

// These name the instructions of their bodies, which must therefore stay in one piece.
bool NamesInstructions(Op op) {
  return IsDerivative(op) || op == Op::kVmap || op == Op::kRule || op == Op::kCustom;
}

// So do marks. And a mapped branch needs its states on one device, which a count would not be on.
bool MayFlatten(const Program& program) {
  const auto has = [&](Op op) {
    return std::ranges::count(program.instructions, op, &Instruction::op);
  };
  const auto is_watched = [](const Instruction& x) { return x.from.debug != DebugLevel::kOff; };
  return has(Op::kLoop) > kMaxNesting && std::ranges::none_of(program.instructions, is_watched) &&
         (has(Op::kVmap) == 0 || has(Op::kTransfer) == 0);
}

// For each instruction, the innermost loop whose body it is in, or kNone.
std::vector<Id> FindOwners(const Program& program) {
  HashMap<Id, Id> loop_of;
  for (Id id = 0; id < program.size(); ++id) {
    if (program.instructions[id].op != Op::kLoop) continue;
    for (const Id placeholder : LoopAt(program, id).placeholders()) loop_of[placeholder] = id;
  }
  FreePlaceholders free;
  HashMap<PlaceholderSets::Set, Id> owner_of;
  std::vector<Id> owners(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    const auto [entry, is_new] = owner_of.try_emplace(free.SetOf(program, id), kNone);
    Id& owner = entry->second;
    for (const Id placeholder : is_new ? free.Of(program, id) : std::span<const Id>()) {
      // An inner loop comes before those around it.
      const auto loop = loop_of.find(placeholder);
      if (loop != loop_of.end() && (owner == kNone || loop->second < owner)) owner = loop->second;
    }
    owners[id] = owner;
  }
  return owners;
}

// A branch's inner ones cut the rest of its body into segments.
struct Branch {
  std::vector<Id> inner, results;
  std::vector<std::vector<Id>> segments;
};

class Flattener {
 public:
  explicit Flattener(const Program& program)
      : program_(program), owners_(FindOwners(program)), places_(program.size()), copy_(program) {
    FindBranches();
  }

  bool HasWork() const { return !branches_.empty(); }

  Program Run() && {
    FindSegments();
    for (Id id = 0; id < program_.size(); ++id) {
      if (places_[id].branch != kNone) continue;
      branches_.contains(id) ? Write(id) : copy_.Keep(id);
    }
    copy_.result.build.appending = {};
    return std::move(copy_).Finish();
  }

 private:
  struct Place {
    Id branch = kNone;  // The flattened branch that holds it.
    Id position;        // The instruction's own, or that of a loop which it is a part of.
    size_t segment = 0;
    bool is_exported = false;
  };

  Op OpAt(Id id) const { return program_.instructions[id].op; }

  void FindBranches() {
    std::vector<int> heights(program_.size());  // How deep branches nest directly in each.
    std::vector<bool> is_fixed(program_.size());
    for (Id id = 0; id < program_.size(); ++id) {
      if (IsBranch(program_, id)) ++heights[id];
      const Id owner = owners_[id];
      if (owner == kNone) continue;
      if (is_fixed[id] || NamesInstructions(OpAt(id))) is_fixed[owner] = true;
      if (heights[id] > 0 && IsBranch(program_, owner))
        heights[owner] = std::max(heights[owner], heights[id]);
    }
    // A rule comes after the branch that it is for.
    for (Id id = 0; id < program_.size(); ++id) {
      if (is_fixed[id] && owners_[id] != kNone) is_fixed[owners_[id]] = true;
    }
    for (Id id = program_.size() - 1; id >= 0; --id) {
      const Id owner = owners_[id];
      const bool is_in_branch = branches_.contains(owner);
      const bool has_own_op = IsLoopResult(OpAt(id)) || OpAt(id) == Op::kResult;
      if (is_in_branch) {
        places_[id] = {owner, has_own_op ? program_.OperandsOf(id)[0] : id};
      } else if (owner != kNone) {
        places_[id] = places_[owner];
      }
      if (is_in_branch
              ? heights[id] > 0
              : heights[id] > kMaxNesting && !is_fixed[id] && places_[id].branch == kNone) {
        branches_[id];
        if (is_in_branch) branches_[owner].inner.push_back(id);
      }
    }
  }

  bool IsOwnGate(Id id) const {
    return OpAt(id) == Op::kGate && branches_.contains(owners_[program_.OperandsOf(id)[1]]);
  }

  // Each segment gets gates of its own.
  Id Ungated(Id id) const {
    while (IsOwnGate(id)) id = program_.OperandsOf(id)[0];
    return id;
  }

  bool IsIn(Id id, Id branch, size_t segment) const {
    return places_[id].branch == branch && places_[id].segment == segment && !IsResult(id);
  }

  bool IsResult(Id id) const {
    return IsLoopResult(OpAt(id)) && branches_.contains(program_.OperandsOf(id)[0]);
  }

  void NoteUse(Id operand, Id branch, size_t segment) {
    const Id source = Ungated(operand);
    if (!IsIn(source, branch, segment)) places_[source].is_exported = true;
  }

  void FindSegments() {
    for (auto& [id, branch] : branches_) {
      std::ranges::reverse(branch.inner);
      branch.segments.resize(branch.inner.size() + 1);
    }
    for (Id id = 0; id < program_.size(); ++id) {
      Place& place = places_[id];
      if (branches_.contains(id)) {
        const LoopOp<Id> loop = LoopAt(program_, id);
        places_[Ungated(loop.count)].is_exported = true;
        for (const auto& state : loop.states) {
          places_[Ungated(state.first)].is_exported = true;
          NoteUse(state.next, id, branches_[id].inner.size());
        }
      } else if (place.branch != kNone && IsResult(id)) {
        branches_[program_.OperandsOf(id)[0]].results.push_back(id);
      } else if (place.branch != kNone && !IsOwnGate(id) &&
                 !(OpAt(id) == Op::kPlaceholder && owners_[id] == place.branch)) {
        Branch& branch = branches_[place.branch];
        place.segment =
            std::ranges::lower_bound(branch.inner, place.position) - branch.inner.begin();
        branch.segments[place.segment].push_back(id);
        for (const Id operand : program_.OperandsOf(id))
          NoteUse(operand, place.branch, place.segment);
      }
    }
  }

  // Recurses as deep as branches nest.
  void Write(Id id) {
    const Branch& branch = branches_.at(id);
    for (size_t segment = 0; segment < branch.inner.size(); ++segment) {
      if (!branch.segments[segment].empty()) WriteSegment(id, segment);
      Write(branch.inner[segment]);
    }
    WriteSegment(id, branch.inner.size());
    for (const Id result : branch.results) copy_.Keep(result);
  }

  // The last has the branch's own states. The others have one for each value that they export.
  void WriteSegment(Id id, size_t segment) {
    Program& result = copy_.result;
    result.build.appending = program_.instructions[id].from;
    const LoopOp<Id> original = LoopAt(program_, id);
    const auto outside = [&](Id x) { return copy_.renamed[Ungated(x)]; };
    LoopOp<Id> loop{.index = LoopPlaceholder(result, {{}, i64}).id(),
                    .count = outside(original.count),
                    .device = original.device};
    HashMap<Id, Id> names;
    const auto inside = [&](Id x) {
      const auto [entry, is_new] = names.try_emplace(Ungated(x));
      if (is_new)
        entry->second =
            Emit(Op::kGate, {Value(result, outside(x)), Value(result, loop.index)}).id();
      return entry->second;
    };
    const std::vector<Id>& members = branches_.at(id).segments[segment];
    for (const Id member : members) {
      std::vector<Id> operands;
      for (const Id operand : program_.OperandsOf(member)) operands.push_back(inside(operand));
      names[member] = copy_.Append(member, operands);
    }
    if (segment == branches_.at(id).inner.size()) {
      for (const auto& [placeholder, first, next] : original.states) {
        copy_.Keep(placeholder);
        loop.states.push_back({copy_.renamed[placeholder], outside(first), inside(next)});
      }
      copy_.renamed[id] = copy_.Append(id, loop.operands());
      return;
    }
    std::vector<Id> exported;
    for (const Id member : members) {
      if (!places_[member].is_exported) continue;
      const Type& type = program_.TypeOf(exported.emplace_back(member));
      loop.states.push_back(
          {LoopPlaceholder(result, type).id(), Fill(result, type, 0).id(), names[member]});
    }
    const Value written = EmitLoop(result, loop, 1);
    for (size_t i = 0; i < exported.size(); ++i)
      copy_.renamed[exported[i]] = Final(written, Value(result, loop.states[i].placeholder)).id();
  }

  const Program& program_;
  const std::vector<Id> owners_;
  std::vector<Place> places_;
  std::map<Id, Branch> branches_;  // Those that are flattened.
  Rewrite copy_;
};

}  // namespace

std::optional<Program> FlattenBranches(const Program& program) {
  if (!MayFlatten(program)) return std::nullopt;
  Flattener flattener(program);
  if (!flattener.HasWork()) return std::nullopt;
  return std::move(flattener).Run();
}

}  // namespace lull::graph

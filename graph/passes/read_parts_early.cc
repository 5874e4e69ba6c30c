// A slice is a view, so it keeps the whole array alive, and keeps a scatter from working in place.
// Eager evaluation would have copied it at once, and so does this where that matters.
#include <algorithm>
#include <utility>

#include "graph/passes/passes.h"
#include "graph/program/footprint.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Copying a smaller array costs less than a kernel that would spare the copy.
constexpr int64_t kMinWholeBytes = 4096;
// Only so many instructions move ahead with one lookup, which keeps the pass linear.
constexpr size_t kMaxMoved = 64;

// What becomes of an array that has memory of its own.
struct Array {
  Id last_use = kNone;  // Other than through a part.
  Id writer = kNone;    // The last op that could build its result there.
  std::vector<Id> parts, lookups;
};

class PartReader {
 public:
  explicit PartReader(const Program& program)
      : program_(program),
        copy_(program),
        bases_(program.size()),
        last_uses_(program.size(), kNone) {
    for (Id id = 0; id < program.size(); ++id) {
      bases_[id] = IsView(id) ? bases_[program.OperandsOf(id)[0]] : id;
      for (const Id operand : program.OperandsOf(id)) {
        if (!IsPart(id) && (!IsView(id) || IsPart(operand))) NoteUse(operand, id);
      }
    }
    for (const Id output : program.outputs) NoteUse(output, program.size());
    const Distances distances(program);
    for (auto& [base, array] : arrays_) Choose(base, array, distances);
  }

  bool HasWork() const {
    return std::ranges::any_of(arrays_, [](const auto& entry) {
      return !entry.second.parts.empty() || !entry.second.lookups.empty();
    });
  }

  Program Run() && {
    for (Id id = 0; id < program_.size(); ++id) {
      if (program_.RulesAt(id).in_place) MoveLookupsBefore(id);
      Add(id);
    }
    return std::move(copy_).Finish();
  }

 private:
  bool IsView(Id id) const { return program_.RulesAt(id).kind == OpKind::kView; }
  int64_t BytesAt(Id id) const { return CappedBytes(program_.TypeOf(id)); }
  bool IsPart(Id id) const { return IsView(id) && IsSmallPart(BytesAt(id), BytesAt(bases_[id])); }

  // Not a fill, nor an input that outlives the run.
  bool CanDie(Id base) const {
    const Instruction& instruction = program_.instructions[base];
    return instruction.op != Op::kFill && BytesAt(base) >= kMinWholeBytes &&
           (instruction.input == kNone || program_.overwritable[instruction.input] != 0);
  }

  void NoteUse(Id value, Id user) {
    const Id base = bases_[value];
    if (!CanDie(base)) return;
    Array& array = arrays_[base];
    if (IsPart(value)) {
      // A broadcast of a part may be read at any time.
      const Id until = user < program_.size() && IsView(user) ? program_.size() : user;
      if (last_uses_[value] == kNone) array.parts.push_back(value);
      last_uses_[value] = std::max(last_uses_[value], until);
      return;
    }
    array.last_use = user;
    if (user == program_.size() || program_.OperandsOf(user)[0] != value) return;
    if (program_.RulesAt(user).in_place) {
      array.writer = user;
      array.lookups.clear();
    } else if (array.writer != kNone && program_.instructions[user].op == Op::kTake &&
               IsSmallPart(BytesAt(user), BytesAt(base))) {
      array.lookups.push_back(user);
    }
  }

  // Leaves the parts that are to be copied.
  void Choose(Id base, Array& array, const Distances& distances) {
    const bool is_input = program_.instructions[base].input != kNone;
    std::erase_if(array.parts, [&](Id part) {
      if (array.writer != kNone && last_uses_[part] >= array.writer) return false;
      const int64_t distance = distances.Between(std::max(array.last_use, base), last_uses_[part]);
      // The copy is cheap, so the array waits for no other of its size.
      return is_input || !IsFar(distance, BytesAt(base) / 4);
    });
    int64_t bytes = 0;
    for (const Id part : array.parts) bytes += BytesAt(part);
    if (!IsSmallPart(bytes, BytesAt(base))) array.parts.clear();
    std::ranges::sort(array.parts);
  }

  void Add(Id id) {
    if (copy_.renamed[id] != kNone) return;
    copy_.Keep(id);
    const auto found = arrays_.find(id);
    if (found == arrays_.end()) return;
    for (const Id part : found->second.parts) {
      const Id view = copy_.Demand(part, copy_.renamed, [](Id) { return kNone; });
      copy_.renamed[part] = Emit(Op::kCopy, {Value(copy_.result, view)}).id();
    }
  }

  // The lookup and its ancestors that have yet to be added, or none if the writer is one of those.
  std::vector<Id> MissingFor(Id lookup, Id writer) const {
    std::vector<Id> missing = {lookup};
    for (size_t next = 0; next < missing.size(); ++next) {
      if (missing[next] == writer || missing.size() > kMaxMoved) return {};
      for (const Id operand : program_.OperandsOf(missing[next])) {
        if (copy_.renamed[operand] == kNone && std::ranges::count(missing, operand) == 0)
          missing.push_back(operand);
      }
    }
    std::ranges::sort(missing);
    return missing;
  }

  void MoveLookupsBefore(Id writer) {
    const auto found = arrays_.find(bases_[program_.OperandsOf(writer)[0]]);
    if (found == arrays_.end() || found->second.writer != writer) return;
    for (const Id lookup : found->second.lookups) {
      for (const Id id : MissingFor(lookup, writer)) Add(id);
    }
  }

  const Program& program_;
  Rewrite copy_;
  std::vector<Id> bases_;      // The instruction whose memory each is.
  std::vector<Id> last_uses_;  // For each part.
  HashMap<Id, Array> arrays_;
};

}  // namespace

Program ReadPartsEarly(Program program) {
  const auto works_in_place = [](Op op) { return RulesOf(op).in_place; };
  if (std::ranges::none_of(program.instructions, works_in_place, &Instruction::op) &&
      FitsInSlack(program))
    return program;
  PartReader reader(program);
  return reader.HasWork() ? std::move(reader).Run() : std::move(program);
}

}  // namespace lull::graph

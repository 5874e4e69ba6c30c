#include "graph/program/footprint.h"

#include <numeric>

#include "graph/program/fusibility.h"
#include "graph/program/loop.h"

namespace lull::graph {

bool SharesMemory(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  if (instruction.input != kNone) return false;
  const OpKind kind = RulesOf(instruction.op).kind;
  return kind == OpKind::kView || kind == OpKind::kAlias || instruction.op == Op::kElement ||
         instruction.op == Op::kGate;
}

int64_t BytesMade(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  const Op op = instruction.op;
  if (instruction.input != kNone || HasNoMemory(op) || op == Op::kPlaceholder || !HasValue(op) ||
      SharesMemory(program, id))
    return 0;
  const Type& type = program.TypeOf(id);
  if (op != Op::kStack || type.shape[0] <= 0) return CappedBytes(type);
  // A loop with a test may stop long before its limit.
  const Id loop = program.OperandsOf(id)[0];
  const bool may_stop =
      program.instructions[loop].op == Op::kLoop && program.Attr<LoopSpec>(loop).has_test;
  return may_stop ? CappedBytes(program.TypeOf(program.OperandsOf(id)[1])) : CappedBytes(type);
}

bool FitsInSlack(const Program& program) {
  // Most programs pass without a look at their instructions, and most others with a glance.
  absl::InlinedVector<int64_t, 32> bytes;
  for (const Type& type : program.types) bytes.push_back(CappedBytes(type));
  if (bytes.empty() || std::ranges::max(bytes) <= kSlackBytes / std::max(program.size(), 1))
    return true;
  int64_t total = 0;
  for (const Instruction& instruction : program.instructions)
    total += instruction.input == kNone ? bytes[instruction.type] : 0;
  if (total <= kSlackBytes) return true;
  total = 0;
  for (Id id = 0; id < program.size() && total <= kSlackBytes; ++id)
    total += BytesMade(program, id);
  return total <= kSlackBytes;
}

Distances::Distances(const Program& program) {
  totals_.reserve(program.size() + 1);
  for (Id id = 0; id < program.size(); ++id) Add(BytesMade(program, id));
}

int64_t PeakBytes(const Program& program, std::span<const Id> ids, std::span<const Id> outputs) {
  struct Life {
    size_t base;  // The place of the instruction whose memory it is.
    size_t end;
    size_t parts_end = 0;  // The last use through a small view.
    int64_t parts_bytes = 0;
    int32_t uses = 0;
    bool in_registers = false, is_output = false;
  };
  std::vector<Life> lives;
  lives.reserve(ids.size());
  const auto place_of = [&](Id id) -> size_t {
    const auto found = std::ranges::lower_bound(ids, id);
    return found != ids.end() && *found == id ? found - ids.begin() : ids.size();
  };
  for (const Id id : ids) {
    const size_t place = lives.size();
    lives.push_back({place, place});
    for (int i = 0; const Id operand : program.OperandsOf(id)) {
      const size_t source = place_of(operand);
      const bool is_alias = i++ == 0 && SharesMemory(program, id);
      if (source == ids.size()) continue;
      if (is_alias) lives[place].base = lives[source].base;
      Life& life = lives[lives[source].base];
      const int64_t bytes = CappedBytes(program.TypeOf(operand));
      if (!IsSmallPart(bytes, BytesMade(program, ids[life.base]))) {
        life.end = place;
      } else if (!is_alias) {
        life.parts_end = place;
        life.parts_bytes += bytes;
      }
      life.in_registers = ++life.uses == 1 && ReadsInStep(program, id, operand);
    }
  }
  for (const Id output : outputs) {
    const size_t place = place_of(output);
    if (place == ids.size()) continue;
    const size_t base = lives[place].base;
    lives[base].is_output |= program.TypeOf(ids[base]).size() == program.TypeOf(output).size();
  }
  std::vector<int64_t> changes(ids.size() + 1);
  for (size_t place = 0; place < ids.size(); ++place) {
    const Life& life = lives[place];
    if (life.is_output || life.in_registers) continue;
    const int64_t bytes = BytesMade(program, ids[place]);
    // ReadPartsEarly copies the parts, if they are small together too.
    const int64_t lasting = IsSmallPart(life.parts_bytes, bytes) ? life.parts_bytes : bytes;
    changes[place] += bytes;
    changes[life.end + 1] -= bytes - lasting;
    changes[std::max(life.end, life.parts_end) + 1] -= lasting;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

int64_t PeakBytes(const Program& program) {
  std::vector<Id> all(program.size());
  std::iota(all.begin(), all.end(), 0);
  return PeakBytes(program, all, program.outputs);
}

}  // namespace lull::graph

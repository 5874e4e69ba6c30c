#include "graph/passes/localize.h"

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "graph/program/ops/gather.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// Numbers each key by its place in a list.
class Numbering {
 public:
  explicit Numbering(std::vector<int32_t>& keys) : keys_(keys) {}

  int32_t operator()(int32_t key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, keys_.size());
    if (is_new) keys_.push_back(key);
    return entry->second;
  }

 private:
  static constexpr size_t kBuckets = 128;  // Enough for most layers.

  std::vector<int32_t>& keys_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<int32_t, int32_t> numbers_{kBuckets, &memory_};
};

void NumberArguments(Cut::Piece& piece, const Program& whole) {
  Program& program = piece.program;
  const int32_t first = program.loop ? LoopSignature::kArguments : 0;
  Numbering number(piece.arguments);
  const auto table_of = [&](Id gather) {
    return std::span(whole.constants)
        .subspan(program.instructions[gather].argument - whole.argument_count,
                 program.TypeOf(gather).shape[0]);
  };
  const auto note = [&](int32_t argument) {
    if (argument != kNone && argument < whole.argument_count) number(argument);
  };
  for (Id id = 0; id < program.size(); ++id) {
    note(program.instructions[id].argument);
    if (program.instructions[id].op != Op::kGather) continue;
    for (const uint64_t word : table_of(id)) {
      if (const auto pick = std::bit_cast<Pick>(word); pick.source == Pick::kArgument)
        note(pick.row);
    }
  }
  program.argument_count = first + static_cast<int32_t>(piece.arguments.size());
  const auto local = [&](int32_t argument) -> int32_t {
    if (argument == kIndexArgument) return LoopSignature::kIndex;
    return argument < whole.argument_count
               ? first + number(argument)
               : ConstantArgument(program, whole.constants[argument - whole.argument_count]);
  };
  for (Id id = 0; id < program.size(); ++id) {
    int32_t& argument = program.instructions[id].argument;
    if (program.instructions[id].op != Op::kGather) {
      if (argument != kNone) argument = local(argument);
      continue;
    }
    std::vector<uint64_t> table;
    for (const uint64_t word : table_of(id)) {
      const auto [row, source] = std::bit_cast<Pick>(word);
      table.push_back(
          std::bit_cast<uint64_t>(Pick{source == Pick::kArgument ? local(row) : row, source}));
    }
    argument = program.argument_count + static_cast<int32_t>(program.constants.size());
    program.constants.insert(program.constants.end(), table.begin(), table.end());
  }
}

void NumberSources(Cut::Piece& piece) {
  Program& body = piece.program;
  // What a mark finds has its source inside it.
  if (std::ranges::count(body.instructions, Op::kMark, &Instruction::op) > 0) return;
  Numbering number(piece.sources);
  for (Id id = 0; id < body.size(); ++id) {
    Instruction& instruction = body.instructions[id];
    if (instruction.from.source != kNone) instruction.from.source = number(instruction.from.source);
    if (instruction.op == Op::kBarrier) instruction.attribute = Number{id};
    if (!CanFail(instruction.op)) continue;
    auto check = body.Attr<CheckTag>(id);
    check.id = number(check.id);
    instruction.attribute = check;
  }
}

}  // namespace

void Localize(Cut::Piece& piece, const Program& whole, bool numbers_sources) {
  NumberArguments(piece, whole);
  for (Instruction& instruction : piece.program.instructions) {
    if (RulesOf(instruction.op).attribute.is_wide)
      instruction.attribute = piece.program.Intern(whole.WideAttributeOf(instruction));
  }
  if (numbers_sources) NumberSources(piece);
}

}  // namespace lull::graph

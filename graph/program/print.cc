#include "graph/program/print.h"

#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace lull::graph {
namespace {

std::string PrintArgument(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  // The arguments of these two only start there.
  const bool is_first = instruction.op == Op::kCheckpoint || instruction.op == Op::kGather;
  const std::optional<uint64_t> bits = is_first ? std::nullopt : program.ConstantOf(id);
  if (!bits) return absl::StrCat("$", instruction.argument);
  if (instruction.op != Op::kFill) return absl::StrCat(static_cast<int64_t>(*bits));
  return kernels::VisitStored(program.TypeOf(id).dtype, [&]<class T>(T element) {
    std::memcpy(static_cast<void*>(&element), &*bits, sizeof element);
    if constexpr (std::is_arithmetic_v<T>) {
      return absl::StrCat(+element);
    } else {
      return absl::StrCat(static_cast<float>(element));
    }
  });
}

}  // namespace

std::string Print(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  const OpRules& rules = program.RulesAt(id);
  std::vector<std::string> operands;
  for (const Id operand : program.OperandsOf(id)) operands.push_back(absl::StrCat("%", operand));
  if (instruction.argument != kNone) operands.push_back(PrintArgument(program, id));
  std::string text = absl::StrCat("%", id, " = ", rules.name);
  if (!operands.empty()) absl::StrAppend(&text, "(", absl::StrJoin(operands, ", "), ")");
  if (rules.attribute.print != nullptr) text += rules.attribute.print(program.AttributeWordsOf(id));
  if (instruction.input != kNone)
    absl::StrAppend(&text, instruction.op == Op::kInput ? " " : " stored=", instruction.input);
  if (HasValue(instruction.op))
    text += Text(" : ", program.TypeOf(id).dtype, " ", program.TypeOf(id).shape);
  return text;
}

std::string Print(const Program& program) {
  std::string text;
  for (Id id = 0; id < program.size(); ++id) absl::StrAppend(&text, Print(program, id), "\n");
  absl::StrAppend(&text, "return", program.outputs.empty() ? "" : " %",
                  absl::StrJoin(program.outputs, ", %"), "\n");
  for (size_t i = 0; i < program.bodies.size(); ++i) {
    const std::string body = absl::StrCat("body ", i, ":\n", Print(*program.bodies[i]));
    absl::StrAppend(&text, absl::StrReplaceAll(body.substr(0, body.size() - 1), {{"\n", "\n  "}}),
                    "\n");
  }
  return text;
}

}  // namespace lull::graph

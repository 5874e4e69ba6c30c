#include "graph/transforms/splice.h"

#include <memory>
#include <utility>

#include "graph/program/value.h"
#include "graph/transforms/transforms.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

int32_t ArgumentIn(Program& program, const Program& body, Id id, int32_t first_argument) {
  const Instruction& instruction = body.instructions[id];
  if (instruction.argument == kNone) return kNone;
  // A checkpoint's is only where those of its own body start.
  const auto constant = instruction.op != Op::kCheckpoint ? body.ConstantOf(id) : std::nullopt;
  return constant ? ConstantArgument(program, *constant) : first_argument + instruction.argument;
}

// Recurses only as deep as bodies nest.
std::vector<Id> Inline(Program& program, const Program& source,
                       const std::optional<Invocation>& invocation) {
  return Splice(program, source, invocation,
                [&](const Instruction& instruction, std::span<const Id> operands) {
                  if (instruction.op != Op::kCheckpoint) return std::vector<Id>();
                  const std::shared_ptr<const Program> body =
                      program.bodies[instruction.attribute.As<Number>().value];
                  return Inline(program, *body, Invocation{operands, instruction.argument});
                });
}

}  // namespace

std::vector<Id> Splice(Program& program, const Program& source,
                       const std::optional<Invocation>& invocation, Expander expand) {
  const Provenance owner = program.build.appending;
  const auto first_body = std::ssize(program.bodies);
  program.bodies.insert(program.bodies.end(), source.bodies.begin(), source.bodies.end());
  std::vector<Id> renamed(source.size());
  HashMap<Id, std::vector<Id>> results_of;
  std::vector<Id> operands;
  for (Id id = 0; id < source.size(); ++id) {
    Instruction instruction = source.instructions[id];
    if (invocation && instruction.input != kNone) {
      renamed[id] = invocation->inputs[instruction.input];
      continue;
    }
    if (invocation) {
      instruction.argument = ArgumentIn(program, source, id, invocation->first_argument);
      instruction.from = owner;
      if (source.RulesAt(id).attribute.is_wide)
        instruction.attribute = program.Intern(source.WideAttributeOf(instruction));
    }
    if (instruction.op == Op::kCheckpoint)
      instruction.attribute = Number{first_body + source.Attr<Number>(id).value};
    program.build.appending = instruction.from;
    program.build.appending.debug = DebugLevel::kOff;
    operands.clear();
    for (const Id operand : source.OperandsOf(id)) operands.push_back(renamed[operand]);
    if (std::vector<Id> results = expand(instruction, operands); !results.empty()) {
      results_of[id] = std::move(results);
      continue;
    }
    if (instruction.op == Op::kResult && results_of.contains(source.OperandsOf(id)[0])) {
      operands = {results_of[source.OperandsOf(id)[0]][source.Attr<Number>(id).value]};
      MakeAlias(instruction);
    }
    if (const auto rule = RulesOf(instruction.op).expand) {
      operands = {rule(Value(program, operands[0]), instruction.attribute).id()};
      MakeAlias(instruction);
    }
    const DebugLevel debug = instruction.op != Op::kMark
                                 ? std::exchange(instruction.from.debug, DebugLevel::kOff)
                                 : DebugLevel::kOff;
    Value copy(program, program.Append(instruction, source.TypeOf(id), operands));
    if (debug != DebugLevel::kOff)
      copy = Marked(copy, debug, instruction.from.device, instruction.from.source);
    renamed[id] = copy.id();
  }
  program.build.appending = owner;
  std::vector<Id> outputs = source.outputs;
  for (Id& output : outputs) output = renamed[output];
  return outputs;
}

Program InlineBodies(Program program) {
  if (program.bodies.empty()) return program;
  Program result = EmptyLike(program);
  result.outputs = Inline(result, program, std::nullopt);
  return result;
}

}  // namespace lull::graph

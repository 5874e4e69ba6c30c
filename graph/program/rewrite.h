// What the passes that replace a few instructions share.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// For each instruction, how often it is an operand or an output.
inline std::vector<int32_t> CountUses(const Program& program) {
  std::vector<int32_t> uses(program.size());
  for (const Id id : program.operands) ++uses[id];
  for (const Id id : program.outputs) ++uses[id];
  return uses;
}

// A copy of a program, made one instruction at a time.
struct Rewrite {
  explicit Rewrite(const Program& from)
      : source(from), result(EmptyLike(from)), renamed(from.size(), kNone) {
    result.bodies = from.bodies;
  }

  std::vector<Id> OperandsOf(Id id) const {
    std::vector<Id> operands;
    for (const Id operand : source.OperandsOf(id)) operands.push_back(renamed[operand]);
    return operands;
  }
  // Appends the source's instruction, with operands from the result.
  Id Append(Id id, std::span<const Id> operands) {
    return result.Append(source.instructions[id], source.TypeOf(id), operands);
  }
  void Keep(Id id) { renamed[id] = Append(id, OperandsOf(id)); }
  // Fills in `names` for an instruction with a copy, and first for its ancestors that lack one,
  // unless outside(id) gives them another name than kNone.
  template <class Outside>
  Id Demand(Id root, std::vector<Id>& names, const Outside& outside) {
    for (std::vector<Id> stack = {root}; !stack.empty();) {
      const Id id = stack.back();
      if (names[id] == kNone) names[id] = outside(id);
      if (names[id] != kNone) {
        stack.pop_back();
        continue;
      }
      std::vector<Id> operands;
      for (const Id operand : source.OperandsOf(id)) {
        if (operands.emplace_back(names[operand]) == kNone) stack.push_back(operand);
      }
      if (stack.back() == id) names[id] = Append(id, operands);
    }
    return names[root];
  }

  Program Finish() && {
    for (const Id output : source.outputs) result.outputs.push_back(renamed[output]);
    return std::move(result);
  }

  const Program& source;
  Program result;
  std::vector<Id> renamed;
};

}  // namespace lull::graph

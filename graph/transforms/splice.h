// Copying one program into another.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/program/program.h"

namespace lull::graph {

// What a body gets from the instruction that owns it.
struct Invocation {
  std::span<const Id> inputs;
  int32_t first_argument;
};

// It may append the results of an op that has several, and return them in its place.
using Expander =
    absl::FunctionRef<std::vector<Id>(const Instruction&, std::span<const Id> operands)>;
inline std::vector<Id> KeepAll(const Instruction& /*instruction*/,
                               std::span<const Id> /*operands*/) {
  return {};
}

// Appends a copy of `source` to `program`, and returns its outputs there. With no invocation, the
// program must be EmptyLike the source.
std::vector<Id> Splice(Program& program, const Program& source,
                       const std::optional<Invocation>& invocation, Expander expand = KeepAll);

}  // namespace lull::graph

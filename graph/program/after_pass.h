// Looking at what the passes make.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "graph/program/verify.h"

namespace lull::graph {

// Under LULL_DUMP, writes the program to a new file in that folder, with the notes after it, or
// throws FileError. Under LULL_VERIFY, throws std::logic_error if it is malformed, or the caller
// finds problems of its own.
void AfterPass(
    const char* pass, Phase phase, const Program& program,
    absl::FunctionRef<std::string()> notes = [] { return std::string(); },
    absl::FunctionRef<std::string()> problems = [] { return std::string(); });

}  // namespace lull::graph

// Reads statements and runs them. It takes the place of cling's own loop, which has no hook for
// Ctrl-C, no exit status for a script, and no way to take back a failed declaration.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "repl/input.h"
#include "repl/interpreter.h"

namespace lull::repl {

inline constexpr std::string_view kHint = "Type help() for help, and .q to quit.\n";

enum class Mode : uint8_t { kScript, kPipe, kTerminal, kCell };

// Messages call the input by that name. Returns the exit status.
int RunSession(Interpreter& interpreter, Input& input, Mode mode, const std::string& name);

}  // namespace lull::repl

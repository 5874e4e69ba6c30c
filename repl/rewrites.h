// What the prompt reads off a statement's text, or changes in it, before cling sees it.
#pragma once

#include <string>
#include <string_view>

#include "repl/statement.h"

namespace lull::repl {

bool Mentions(const Statement& statement, std::string_view name);

// cling loses the names of a structured binding outside braces. This gives the statement's text,
// with each such binding moved into a function, and a reference declared for each of its names.
std::string WithoutBindings(const Statement& statement);

// lull's form of the first index that is written as in NumPy, such as x[0, 1] or x[1:]. Empty if
// there is none.
std::string SuggestedIndex(const Statement& statement);

}  // namespace lull::repl

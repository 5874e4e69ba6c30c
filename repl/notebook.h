// The prompt's side of the Jupyter kernel, whose other side is kernel.py.
//
// A request is "KIND BYTES\n" and then those bytes. A message to the kernel is the same after a
// token, on standard output, so that it keeps its place among what a cell prints. The token is
// random, so that no text can pass for a message.
//
//   run       a cell: any text, svg and dot, and then done, with the exit status
//   complete  the text before the cursor: done, with the word's start and the choices, in lines
//   help      a name: done, with the help
#pragma once

#include <string>

#include "repl/interpreter.h"

namespace lull::repl {

Display NotebookDisplay(const std::string& token);
// Answers the requests on standard input, until that ends.
void ServeNotebook(Interpreter& interpreter, const std::string& token);

}  // namespace lull::repl

// cling's interpreter, with repairs, behind a header that needs none of LLVM's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "repl/statement.h"

namespace cling {
class Interpreter;
}  // namespace cling

namespace lull::repl {

class Repairs;

class Interpreter {
 public:
  explicit Interpreter(cling::Interpreter& cling);

  // Includes the prelude, and brings lull's names into use. Returns whether it compiled.
  bool Load(const std::string& prelude);

  // Compiles and runs a statement, and echoes its value. Messages place it at `line` of `file`.
  // What it throws passes through, after any declaration that it left unfinished is taken back.
  // Returns whether it compiled.
  bool Run(const Statement& statement, const std::string& file, int line);

  // How many begin_step() has open.
  int OpenSteps();
  // Whether the session has declared something of this name.
  bool UserDeclared(std::string_view name) const;

  struct MainFunction {
    int line;
    bool takes_arguments;
  };
  // The session's main, if it has defined one and has not called it.
  std::optional<MainFunction> UncalledMain() const;
  // What the prelude's lull_main_status holds.
  int MainStatus();
  // Destroys the user's variables.
  void Finish();

 private:
  cling::Interpreter& cling_;
  Repairs* repairs_;  // cling owns it.
};

}  // namespace lull::repl

// cling's interpreter, with repairs, behind a header that needs none of LLVM's.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "repl/names.h"
#include "repl/rehearsal.h"
#include "repl/statement.h"

namespace cling {
class Interpreter;
class Value;
}  // namespace cling

namespace lull::repl {

class LastValue;
class Repairs;

// Where echoes go. A figure shows itself.
struct Display {
  std::function<void(const std::string&)> text;
  std::function<void(const std::string&)> graph;  // For Graphviz. Without this, that is text too.
};

class Interpreter {
 public:
  Interpreter(cling::Interpreter& cling, Display display);
  ~Interpreter();

  // Includes the prelude, and brings lull's names into use. Returns whether it compiled.
  bool Load(const std::string& prelude);

  // Compiles and runs a statement, and echoes its value. Messages place it at `line` of `file`.
  // What it throws passes through, after any declaration that it left unfinished is taken back.
  // Returns whether it compiled.
  bool Run(const Statement& statement, const std::string& file, int line);

  Completion Complete(std::string_view text) const;
  std::string Help(std::string_view name) const;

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
  Rehearsal Compile(const std::function<bool()>& process);
  void Echo(const cling::Value& value);

  cling::Interpreter& cling_;
  Display display_;
  Repairs* repairs_;  // cling owns it.
  std::unique_ptr<LastValue> last_;
};

}  // namespace lull::repl

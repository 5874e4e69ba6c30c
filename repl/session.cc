#include "repl/session.h"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <iostream>
#include <sstream>
#include <utility>

#include "lull/errors.h"
#include "repl/interrupts.h"
#include "repl/statement.h"

namespace lull::repl {
namespace {

constexpr std::string_view kByteOrderMark = "\ufeff";

enum class Outcome { kDone, kFailed, kQuit };

void FlushOutput() {
  std::cout.clear();  // Or one failed statement would silence the rest.
  std::cout.flush();
  std::fflush(stdout);
}

// Such as ".q", and not ".5 * x".
bool IsCommand(const std::string& line) {
  const size_t dot = line.find_first_not_of(" \t");
  return dot != std::string::npos && line[dot] == '.' &&
         (line[dot + 1] < '0' || line[dot + 1] > '9');
}

// Runs the statements of one input.
class Session {
 public:
  Session(Interpreter& interpreter, Input& input, Mode mode, std::string name)
      : interpreter_(interpreter), input_(input), mode_(mode), name_(std::move(name)) {}

  // Returns the exit status.
  int Run() {
    HandleInterrupts(mode_ == Mode::kTerminal || mode_ == Mode::kCell);
    int status = 0;
    while (true) {
      const Outcome outcome = RunNext();
      FlushOutput();
      if (outcome == Outcome::kQuit) return called_main_ ? interpreter_.MainStatus() : status;
      if (mode_ == Mode::kTerminal) continue;
      if (cancelled_ || ClearInterrupts()) return kInterruptedStatus;
      if (outcome == Outcome::kFailed) status = 1;
      if (status != 0 && mode_ != Mode::kPipe) return status;
    }
  }

 private:
  Outcome RunNext() {
    try {
      return ReadAndRun();
    } catch (const Cancelled& error) {
      cancelled_ = true;
      return Report(error.what());
    } catch (const std::exception& error) {
      return Report(error.what());
    } catch (...) {
      return Report("something was thrown that is not a std::exception");
    }
  }

  Outcome ReadAndRun() {
    Statement statement;
    first_line_ = lines_ + 1;
    do {
      const std::optional<std::string> line = ReadLine(statement);
      if (!line && statement.text().empty()) return RunMainOrQuit();
      if (!line && mode_ == Mode::kTerminal) return Outcome::kQuit;
      if (!line) return Report("the input ends inside a statement");
      if (*line == kDropStatement || (lines_ == 1 && line->starts_with("#!")))
        return Outcome::kDone;
      if (statement.text().empty() && IsCommand(*line)) return RunCommand(*line);
      if (statement.text().empty() && AnswerNewcomer(*line)) return Outcome::kDone;
      statement.Add(*line);
      if (statement.blank()) return Outcome::kDone;
    } while (statement.unfinished() || GoesOn(statement));
    return Run(statement);
  }

  Outcome Run(const Statement& statement) {
    return interpreter_.Run(statement, name_, first_line_) ? Outcome::kDone : Outcome::kFailed;
  }

  // At the end of the input. A script that is a whole program would otherwise do nothing, silently.
  Outcome RunMainOrQuit() {
    if (mode_ != Mode::kScript || called_main_) return Outcome::kQuit;
    const std::optional<Interpreter::MainFunction> main = interpreter_.UncalledMain();
    if (!main) return Outcome::kQuit;
    called_main_ = true;
    first_line_ = main->line;
    Statement statement;
    statement.Add(
        main->takes_arguments
            ? "lull_prelude::lull_main_status = main(lull_argument_count, lull_arguments);"
            : "lull_prelude::lull_main_status = main();");
    return Run(statement);
  }

  // What other prompts take as commands. cling would echo a function's source, or fail.
  bool AnswerNewcomer(std::string_view line) const {
    if (mode_ != Mode::kTerminal && mode_ != Mode::kCell) return false;
    if (line.starts_with("help(") && line.ends_with(')') && !interpreter_.UserDeclared("help")) {
      const std::string_view name = line.substr(5, line.size() - 6);
      const auto is_plain = [](char c) { return IsWordChar(c) || c == ':' || c == '.'; };
      if (!name.empty() && std::ranges::all_of(name, is_plain)) {
        std::cout << interpreter_.Help(name);
        return true;
      }
    }
    if (line.ends_with("()") && line != "help()") line.remove_suffix(2);
    if (line != "help" && line != "exit" && line != "quit") return false;
    if (interpreter_.UserDeclared(line)) return false;
    std::cout << kHint;
    return true;
  }

  // cling has more, but several undo statements, which damages the session.
  Outcome RunCommand(const std::string& line) {
    std::string command, argument;
    std::istringstream words(line);
    std::getline(words >> command >> std::ws, argument);
    if (command == ".q") return Outcome::kQuit;
    Statement statement;
    if (command == ".help") {
      statement.Add("help();");
    } else if (command == ".L" && !argument.empty()) {
      const bool is_library = argument.ends_with(".so") || argument.find(".so.") != argument.npos;
      const std::string quoted = '"' + argument + '"';
      statement.Add(is_library ? "#pragma cling load(" + quoted + ")" : "#include " + quoted);
    } else {
      return Report("the commands are .q, .help, .L FILE and .@");
    }
    return Run(statement);
  }

  std::optional<std::string> ReadLine(const Statement& so_far) {
    std::string prompt = "lull";
    for (int i = interpreter_.OpenSteps(); i > 0; --i) prompt += ":step";
    if (!so_far.text().empty()) prompt.assign(prompt.size(), '.');
    std::optional<std::string> line = input_.Read(prompt + "> ");
    if (lines_ == 0 && line && line->starts_with(kByteOrderMark))
      line->erase(0, kByteOrderMark.size());
    if (mode_ != Mode::kTerminal || line != kDropStatement) ++lines_;
    if (mode_ == Mode::kTerminal) ClearInterrupts();
    return line;
  }

  bool GoesOn(const Statement& statement) {
    const std::optional<std::string> next = input_.Peek();
    return next && statement.ContinuesWith(*next);
  }

  Outcome Report(const char* message) const {
    FlushOutput();
    if (mode_ != Mode::kTerminal) std::cerr << name_ << ":" << first_line_ << ": ";
    std::cerr << "error: " << message << "\n";
    return Outcome::kFailed;
  }

  Interpreter& interpreter_;
  Input& input_;
  Mode mode_;
  std::string name_;
  int lines_ = 0, first_line_ = 0;
  bool cancelled_ = false, called_main_ = false;
};

}  // namespace

int RunSession(Interpreter& interpreter, Input& input, Mode mode, const std::string& name) {
  return Session(interpreter, input, mode, name).Run();
}

}  // namespace lull::repl

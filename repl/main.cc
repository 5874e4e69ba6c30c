// lull's prompt, which lull-repl loads into cling.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "repl/notebook.h"
#include "repl/session.h"

// What the prelude takes from here.
#pragma GCC visibility push(default)
extern "C" {
int lull_argument_count = 0;
char** lull_arguments = nullptr;
void lull_help(const char* name, size_t size);
void lull_prompt_main(cling::Interpreter* cling);
}
#pragma GCC visibility pop

namespace lull::repl {
namespace {

// lull-repl leaves the real standard error here.
constexpr int kSavedStderr = 9;

const Interpreter* running = nullptr;

// Takes it out of the environment, so that the user's own processes do not inherit it.
std::optional<std::string> TakeVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  std::string text = value;
  unsetenv(name.c_str());
  return text;
}

// The script's name, if there is one, and its arguments.
void TakeArguments() {
  static auto& words = *new std::vector<std::string>;
  static auto& pointers = *new std::vector<char*>;
  while (const auto word = TakeVariable("LULL_REPL_ARGUMENT_" + std::to_string(words.size())))
    words.push_back(*word);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  lull_argument_count = static_cast<int>(words.size());
  lull_arguments = pointers.data();
}

int RunScriptAndPrompt(Interpreter& interpreter) {
  const bool stays = TakeVariable("LULL_REPL_STAY").has_value();
  if (lull_argument_count > 0) {
    const std::string script = lull_arguments[0];
    const int file = open(script.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) {
      std::perror(script.c_str());
      return 2;
    }
    const int status = RunSession(interpreter, *ReadDescriptor(file), Mode::kScript, script);
    close(file);
    if (!stays) return status;
  }
  if (isatty(STDIN_FILENO) == 0)
    return RunSession(interpreter, *ReadDescriptor(STDIN_FILENO), Mode::kPipe, "input");
  std::cout << "lull, in cling. " << kHint << std::flush;
  const auto complete = [&](std::string_view text) { return interpreter.Complete(text); };
  return RunSession(interpreter, *ReadTerminal(complete), Mode::kTerminal, "input");
}

int Main(cling::Interpreter& cling) {
  const std::optional<std::string> token = TakeVariable("LULL_REPL_TOKEN");
  const Display printing = {.text = [](const std::string& text) { std::cout << text; },
                            .graph = {}};
  Interpreter interpreter(cling, token ? NotebookDisplay(*token) : printing);
  running = &interpreter;
  TakeArguments();
  if (!interpreter.Load(TakeVariable("LULL_REPL_PRELUDE").value_or(""))) return 1;
  if (token) ServeNotebook(interpreter, *token);
  const int status = token ? 0 : RunScriptAndPrompt(interpreter);
  interpreter.Finish();
  return status;
}

}  // namespace
}  // namespace lull::repl

void lull_help(const char* name, size_t size) {
  std::cout << lull::repl::running->Help({name, size});
}

void lull_prompt_main(cling::Interpreter* cling) {
  dup2(lull::repl::kSavedStderr, STDERR_FILENO);
  close(lull::repl::kSavedStderr);
  std::exit(lull::repl::Main(*cling));
}

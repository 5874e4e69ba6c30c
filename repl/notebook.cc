#include "repl/notebook.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <iostream>

#include "lull/plot.h"
#include "repl/interrupts.h"
#include "repl/session.h"

namespace lull::repl {
namespace {

// A copy of standard output, which a cell may redirect.
std::FILE* to_kernel = nullptr;

void Send(const std::string& token, const char* kind, const std::string& bytes) {
  std::cout.flush();
  std::fflush(stdout);
  const std::string message = token + kind + " " + std::to_string(bytes.size()) + "\n" + bytes;
  std::fwrite(message.data(), 1, message.size(), to_kernel);
  std::fflush(to_kernel);
}

std::string RunCell(Interpreter& interpreter, const std::string& cell) {
  ClearInterrupts();
  return std::to_string(RunSession(interpreter, *ReadText(cell), Mode::kCell, "cell"));
}

std::string Choices(const Completion& completion) {
  std::string lines = std::to_string(completion.start);
  for (const std::string& choice : completion.choices) lines += "\n" + choice;
  return lines;
}

}  // namespace

Display NotebookDisplay(const std::string& token) {
  to_kernel = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  internal::show_figures_with([=](const std::string& svg) { Send(token, "svg", svg); });
  return {.text = [=](const std::string& text) { Send(token, "text", text); },
          .graph = [=](const std::string& dot) { Send(token, "dot", dot); }};
}

void ServeNotebook(Interpreter& interpreter, const std::string& token) {
  // A cell that reads its standard input must not take the requests.
  std::FILE* const requests = fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "r");
  if (requests == nullptr || std::freopen("/dev/null", "r", stdin) == nullptr) return;
  setlinebuf(stdout);
  HandleInterrupts(/*interactive=*/true);
  std::array<char, 16> word{};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): lull's kernel writes these.
  for (size_t size = 0; std::fscanf(requests, "%15s %zu%*c", word.data(), &size) == 2;) {
    std::string text(size, '\0');
    if (std::fread(text.data(), 1, size, requests) != size) break;
    const std::string_view kind = word.data();
    Send(token, "done",
         kind == "run"        ? RunCell(interpreter, text)
         : kind == "complete" ? Choices(interpreter.Complete(text))
                              : interpreter.Help(text));
  }
  std::fclose(requests);
}

}  // namespace lull::repl

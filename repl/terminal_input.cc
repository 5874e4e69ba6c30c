#include <cling/UserInterface/textinput/TextInput.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>

#include "repl/input.h"

// What is needed of two more classes, whose headers do not find each other once installed.
namespace textinput {
struct StreamReader {
  static Reader* Create();
};
struct TerminalDisplay {
  static Display* Create();
};
}  // namespace textinput

namespace lull::repl {
namespace {

constexpr size_t kHistoryLines = 2000;
constexpr char kCtrlC = 3;

class TerminalInput : public Input {
 public:
  explicit TerminalInput(const std::string& history)
      : editor_(*textinput::StreamReader::Create(), *textinput::TerminalDisplay::Create(),
                history.empty() ? nullptr : history.c_str()) {
    editor_.SetHistoryMaxDepth(kHistoryLines);
    editor_.SetHistoryPruneLength(kHistoryLines / 2);
    // By itself, the editor would clear the line at Ctrl-C and read on.
    editor_.SetMaxPendingCharsToRead(1);
  }

  std::optional<std::string> Read(const std::string& prompt) override {
    // After Ctrl-C the editor has drawn the old prompt again, and would draw each new one.
    if (prompt != prompt_) editor_.SetPrompt(prompt.c_str());
    prompt_ = prompt;
    while (true) {
      const auto result = editor_.ReadInput();
      if (editor_.AtEOL()) break;
      if (result == textinput::TextInput::kRRNoMorePendingInput) {
        pollfd request{STDIN_FILENO, POLLIN, 0};
        poll(&request, 1, -1);
      } else if (editor_.GetLastKey() == kCtrlC) {
        return std::string(kDropStatement);
      }
    }
    const bool ended = editor_.AtEOF();
    std::string line;
    editor_.TakeInput(line);
    return ended ? std::nullopt : std::optional(line);
  }

  std::optional<std::string> Peek() override { return std::nullopt; }

 private:
  textinput::TextInput editor_;
  std::string prompt_;
};

}  // namespace

std::unique_ptr<Input> ReadTerminal() {
  const char* home = std::getenv("HOME");
  const bool remembers = home != nullptr && std::getenv("CLING_NOHISTORY") == nullptr;
  return std::make_unique<TerminalInput>(remembers ? home + std::string("/.lull_history") : "");
}

}  // namespace lull::repl

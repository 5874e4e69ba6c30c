#include <cling/UserInterface/textinput/TextInput.h>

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

class TerminalInput : public Input {
 public:
  explicit TerminalInput(const std::string& history)
      : editor_(*textinput::StreamReader::Create(), *textinput::TerminalDisplay::Create(),
                history.empty() ? nullptr : history.c_str()) {
    editor_.SetHistoryMaxDepth(kHistoryLines);
    editor_.SetHistoryPruneLength(kHistoryLines / 2);
  }

  std::optional<std::string> Read(const std::string& prompt) override {
    editor_.SetPrompt(prompt.c_str());
    const bool ended = editor_.ReadInput() == textinput::TextInput::kRREOF;
    std::string line;
    editor_.TakeInput(line);
    return ended ? std::nullopt : std::optional(line);
  }

  std::optional<std::string> Peek() override { return std::nullopt; }

 private:
  textinput::TextInput editor_;
};

}  // namespace

std::unique_ptr<Input> ReadTerminal() {
  const char* home = std::getenv("HOME");
  const bool remembers = home != nullptr && std::getenv("CLING_NOHISTORY") == nullptr;
  return std::make_unique<TerminalInput>(remembers ? home + std::string("/.lull_history") : "");
}

}  // namespace lull::repl

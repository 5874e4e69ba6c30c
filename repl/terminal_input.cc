#include <cling/UserInterface/textinput/Callbacks.h>
#include <cling/UserInterface/textinput/Reader.h>
#include <cling/UserInterface/textinput/Text.h>
#include <cling/UserInterface/textinput/TextInput.h>
#include <llvm/Support/FormatVariadic.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <utility>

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

// In rows of even columns.
std::vector<std::string> Listed(const std::vector<std::string>& choices) {
  constexpr size_t kWidth = 80, kMaxRows = 24;
  size_t each = 0;
  for (const std::string& choice : choices) each = std::max(each, choice.size() + 2);
  std::vector<std::string> rows;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (rows.empty() || rows.back().size() + each > kWidth) rows.emplace_back();
    if (rows.size() > kMaxRows) {
      rows.back() = "and " + std::to_string(choices.size() - i) + " more";
      break;
    }
    rows.back().append(choices[i]).append(each - choices[i].size(), ' ');
  }
  return rows;
}

class Tab : public textinput::TabCompletion {
 public:
  explicit Tab(std::function<Completion(std::string_view)> complete)
      : complete_(std::move(complete)) {}

  // Adds what all the choices share, or else lists them.
  bool Complete(textinput::Text& line, size_t& cursor, textinput::EditorRange& changed,
                std::vector<std::string>& shown) override {
    const std::string_view before = std::string_view(line.GetText()).substr(0, cursor);
    std::string added = "  ";
    // Where no name can go on, as in the indentation of pasted code, a Tab is spaces.
    if (!before.empty() &&
        std::string_view(" ;{},").find(before.back()) == std::string_view::npos) {
      const auto [start, choices] = complete_(before);
      if (choices.empty()) return true;
      const std::string& first = choices.front();
      added.assign(first.begin() + (cursor - start),
                   std::ranges::mismatch(first, choices.back()).in1);
      if (added.empty() && choices.size() > 1) shown = Listed(choices);
    }
    line.insert(cursor, added);
    cursor += added.size();
    changed = {textinput::Range::AllText(), textinput::Range::AllText()};
    return true;
  }

 private:
  std::function<Completion(std::string_view)> complete_;
};

// The editor drops all but ASCII, so any other character is typed for the user as C++ names it.
class EscapingReader : public textinput::Reader {
 public:
  void GrabInputFocus() override { keys_.GrabInputFocus(); }
  void ReleaseInputFocus() override { keys_.ReleaseInputFocus(); }
  bool IsFromTTY() override { return keys_.IsFromTTY(); }
  bool HaveBufferedInput() const override { return !escape_.empty() || keys_.HaveBufferedInput(); }
  bool HavePendingInput(bool wait) override {
    return !escape_.empty() || keys_.HavePendingInput(wait);
  }

  bool ReadInput(size_t& count, textinput::InputData& key) override {
    keys_.SetContext(GetContext());
    if (escape_.empty()) {
      if (!keys_.ReadInput(count, key)) return false;
      const int bytes = key.IsRaw() ? std::countl_one(static_cast<uint8_t>(key.GetRaw())) : 0;
      if (bytes < 2 || bytes > 4) return true;
      unsigned code = key.GetRaw() & (0x7f >> bytes);
      size_t ignored = 0;
      for (int i = 1; i < bytes && keys_.ReadInput(ignored, key); ++i)
        code = code << 6 | (key.GetRaw() & 0x3f);
      escape_ = llvm::formatv(code > 0xffff ? "\\U{0:x-8}" : "\\u{0:x-4}", code);
    } else {
      ++count;
    }
    key = textinput::InputData(escape_[0]);
    escape_.erase(0, 1);
    return true;
  }

 private:
  textinput::Reader& keys_ = *textinput::StreamReader::Create();
  std::string escape_;
};

class TerminalInput : public Input {
 public:
  TerminalInput(const std::string& history, std::function<Completion(std::string_view)> complete)
      : tab_(std::move(complete)),
        editor_(reader_, *textinput::TerminalDisplay::Create(),
                history.empty() ? nullptr : history.c_str()) {
    editor_.SetCompletion(&tab_);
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
  Tab tab_;
  EscapingReader reader_;
  textinput::TextInput editor_;
  std::string prompt_;
};

}  // namespace

std::unique_ptr<Input> ReadTerminal(std::function<Completion(std::string_view)> complete) {
  const char* home = std::getenv("HOME");
  const bool remembers = home != nullptr && std::getenv("CLING_NOHISTORY") == nullptr;
  return std::make_unique<TerminalInput>(remembers ? home + std::string("/.lull_history") : "",
                                         std::move(complete));
}

}  // namespace lull::repl

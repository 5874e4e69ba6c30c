#include <algorithm>
#include <utility>

#include "repl/input.h"

namespace lull::repl {
namespace {

class TextInput : public Input {
 public:
  explicit TextInput(std::string text) : text_(std::move(text)) { std::erase(text_, '\r'); }

  std::optional<std::string> Read(const std::string&) override {
    std::optional<std::string> line = Peek();
    if (line) at_ += line->size() + 1;
    return line;
  }

  std::optional<std::string> Peek() override {
    if (at_ >= text_.size()) return std::nullopt;
    return text_.substr(at_, text_.find('\n', at_) - at_);
  }

 private:
  std::string text_;
  size_t at_ = 0;
};

}  // namespace

std::unique_ptr<Input> ReadText(std::string text) {
  return std::make_unique<TextInput>(std::move(text));
}

}  // namespace lull::repl

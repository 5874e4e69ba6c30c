#include <poll.h>
#include <unistd.h>

#include "lull/errors.h"
#include "repl/input.h"
#include "repl/interrupts.h"

namespace lull::repl {
namespace {

// A program that feeds the pipe may wait for an answer before it writes more.
constexpr int kPeekMs = 100;

class DescriptorInput : public Input {
 public:
  explicit DescriptorInput(int descriptor) : descriptor_(descriptor) {}

  std::optional<std::string> Read(const std::string&) override {
    while (!Fill()) {
      if (ClearInterrupts()) throw Cancelled("interrupted");
    }
    std::optional<std::string> line = Line();
    next_.clear();
    return line;
  }

  std::optional<std::string> Peek() override { return Fill() ? Line() : std::nullopt; }

 private:
  // Returns whether the next line, or the end, has come. It reads no further than that.
  bool Fill() {
    while (!ended_ && !next_.ends_with('\n')) {
      pollfd request{descriptor_, POLLIN, 0};
      if (poll(&request, 1, kPeekMs) <= 0) return false;
      char c = 0;
      ended_ = read(descriptor_, &c, 1) != 1;
      if (!ended_ && c != '\r') next_ += c;
    }
    return true;
  }

  std::optional<std::string> Line() const {
    if (next_.empty()) return std::nullopt;
    return next_.substr(0, next_.find('\n'));
  }

  int descriptor_;
  std::string next_;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Input> ReadDescriptor(int descriptor) {
  return std::make_unique<DescriptorInput>(descriptor);
}

}  // namespace lull::repl

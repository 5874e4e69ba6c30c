// Where lines come from.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "repl/names.h"

namespace lull::repl {

// The line that drops an unfinished statement. A terminal gives it for Ctrl-C.
inline constexpr std::string_view kDropStatement = ".@";

class Input {
 public:
  virtual ~Input() = default;
  // Waits for a line. There is none at the end of the input.
  virtual std::optional<std::string> Read(const std::string& prompt) = 0;
  // The line that Read will return, if it has been written already.
  virtual std::optional<std::string> Peek() = 0;
};

// A script or a pipe. Throws Cancelled if Ctrl-C comes while it waits.
std::unique_ptr<Input> ReadDescriptor(int descriptor);

// A notebook's cell.
std::unique_ptr<Input> ReadText(std::string text);

// cling's line editor, with a history in ~/.lull_history. Tab completes the text before the cursor.
std::unique_ptr<Input> ReadTerminal(std::function<Completion(std::string_view)> complete);

}  // namespace lull::repl

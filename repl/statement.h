// Gathers lines into statements. cling by itself only matches brackets, and so would take a loop's
// heading for a loop that does nothing.
#pragma once

#include <string>
#include <string_view>

namespace lull::repl {

bool IsWordChar(char c);
std::string_view Trimmed(std::string_view text);
std::string_view FirstWord(std::string_view text);
std::string_view LastWord(std::string_view text);

class Statement {
 public:
  void Add(std::string_view line);

  const std::string& text() const { return text_; }
  // The text, with spaces in place of comments and directives, and zeros in place of literals.
  const std::string& masked() const { return masked_; }
  // Whether it has nothing but comments, all closed.
  bool blank() const { return code_.empty() && !has_directive_ && closer_.empty(); }
  // Whether it may echo a value.
  bool echoes() const { return !code_.empty() && !code_.ends_with(';'); }
  // Whether it cannot end here.
  bool unfinished() const;
  // Whether it could end here, but a reader who sees the next line would go on.
  bool ContinuesWith(std::string_view line) const;

 private:
  // Takes a token, or what it can of a comment or a raw string, from the front of the line.
  void Scan(std::string_view& line);
  bool EndsInHeading() const;

  std::string text_, masked_;
  std::string code_;    // Without comments, directives and outer spaces; each literal is a 0.
  std::string closer_;  // Of the comment or raw string that is open.
  int depth_ = 0;       // Of brackets and #if.
  bool has_directive_ = false;
  bool in_directive_ = false;  // One that goes on after a backslash.
};

}  // namespace lull::repl

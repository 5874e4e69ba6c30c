#include "repl/statement.h"

#include <algorithm>
#include <cctype>

namespace lull::repl {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsAnyOf(char c, std::string_view set) { return set.find(c) != kNone; }
bool IsAnyOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Of the quoted literal that the text starts with.
size_t LiteralLength(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

}  // namespace

bool IsWordChar(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

std::string_view FirstWord(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, IsWordChar)};
}

std::string_view LastWord(std::string_view text) {
  return {std::find_if_not(text.rbegin(), text.rend(), IsWordChar).base(), text.end()};
}

void Statement::Add(std::string_view line) {
  text_.append(text_.empty() ? "" : "\n").append(line);
  masked_.resize(text_.size(), ' ');
  line = Trimmed(std::string_view(text_).substr(text_.size() - line.size()));
  if (in_directive_ || (closer_.empty() && line.starts_with('#'))) {
    const std::string_view name = in_directive_ ? "" : FirstWord(Trimmed(line.substr(1)));
    depth_ += name.starts_with("if") ? 1 : name == "endif" ? -1 : 0;
    has_directive_ = true;
    in_directive_ = line.ends_with('\\');
    return;
  }
  code_ += ' ';
  while (!line.empty()) Scan(line);
  code_ = std::string(Trimmed(code_));
}

void Statement::Scan(std::string_view& line) {
  const size_t known = code_.size();
  size_t length = 1;
  if (!closer_.empty()) {
    const size_t at = line.find(closer_);
    length = at == kNone ? line.size() : at + closer_.size();
    if (at != kNone) closer_.clear();
  } else if (line.starts_with("//")) {
    length = line.size();
  } else if (line.starts_with("/*")) {
    closer_ = "*/";
    length = 2;
  } else if (line.starts_with("R\"") && line.find('(') != kNone) {
    length = line.find('(') + 1;
    closer_ = ")" + std::string(line.substr(2, length - 3)) + '"';
    code_ += '0';
  } else if (IsAnyOf(line[0], "\"'")) {
    length = LiteralLength(line);
    code_ += '0';
  } else if (IsWordChar(line[0])) {
    // The quote in 1'000 opens nothing.
    const bool number = std::isdigit(static_cast<unsigned char>(line[0])) != 0;
    while (length < line.size() &&
           (IsWordChar(line[length]) || (number && IsAnyOf(line[length], "'.")))) {
      ++length;
    }
    code_ += number ? "0" : line.substr(0, length);
  } else {
    depth_ += IsAnyOf(line[0], "([{") ? 1 : IsAnyOf(line[0], ")]}") ? -1 : 0;
    code_ += line[0];
  }
  if (code_.size() > known) {
    const bool is_literal = code_[known] == '0';
    masked_.replace(line.data() - text_.data(), length,
                    is_literal ? std::string(length, '0') : code_.substr(known));
  }
  line.remove_prefix(length);
}

// Such as "for (...)" or "else", with no body yet.
bool Statement::EndsInHeading() const {
  if (IsAnyOf(LastWord(code_), {"else", "do", "try"})) return true;
  if (FirstWord(code_) == "template") return !IsAnyOf(code_.back(), ";}");
  if (FirstWord(code_) == "do") return !code_.ends_with(';') || code_.find("while") == kNone;
  if (!code_.ends_with(')')) return false;
  size_t at = code_.size() - 1;
  for (int depth = 1; depth > 0 && at > 0;) {
    --at;
    depth += code_[at] == ')' ? 1 : code_[at] == '(' ? -1 : 0;
  }
  return IsAnyOf(LastWord(Trimmed(std::string_view(code_).substr(0, at))),
                 {"for", "if", "constexpr", "while", "switch", "catch"});
}

bool Statement::unfinished() const {
  if (depth_ > 0 || in_directive_ || !closer_.empty()) return true;
  if (depth_ < 0 || code_.empty() || code_.ends_with("++") || code_.ends_with("--")) return false;
  return IsAnyOf(code_.back(), ",\\+-*/%=&|^<?:.") || EndsInHeading();
}

bool Statement::ContinuesWith(std::string_view line) const {
  line = Trimmed(line);
  if (code_.empty()) return false;
  // These may stand between an if and its else.
  if (line.empty() || line.starts_with("//")) return IsAnyOf(FirstWord(code_), {"if", "try"});
  if (IsAnyOf(FirstWord(line), {"else", "catch"})) return true;
  if (IsAnyOf(code_.back(), ";}")) return false;
  // A body follows a heading, such as "int f()". After a call it is a block of its own.
  if (line[0] == '{') {
    const std::string_view name = FirstWord(code_);
    return !code_.ends_with(')') || std::ranges::any_of(name, ::isupper) ||
           !IsAnyOf(code_[name.size()], "(.");
  }
  // No statement starts with a binary operator. "-x" is an expression, and ".q" a command.
  const bool spaced = line.size() > 1 && line[1] == ' ';
  return IsAnyOf(line[0], "<>?|=") || line.starts_with("&&") ||
         (spaced && IsAnyOf(line[0], "+-*/%&^:")) ||
         (line[0] == '.' && line.substr(1 + FirstWord(line.substr(1)).size()).starts_with('('));
}

}  // namespace lull::repl

#include "repl/rewrites.h"

#include <algorithm>
#include <regex>
#include <vector>

namespace lull::repl {
namespace {

// Of masked text: the first place from `at` that holds one of the characters, outside any brackets
// that open on the way. A "::" is no ':'.
size_t FindOutside(std::string_view code, size_t at, std::string_view characters) {
  for (int depth = 0; at < code.size(); ++at) {
    const char c = code[at];
    if (code.substr(at).starts_with("::") && !LastWord(code.substr(0, at)).empty() &&
        !FirstWord(code.substr(at + 2)).empty() && code[at + 2] != '0') {
      ++at;
    } else if (depth == 0 && characters.find(c) != std::string_view::npos) {
      break;
    }
    depth += c == '(' || c == '[' || c == '{' ? 1 : c == ')' || c == ']' || c == '}' ? -1 : 0;
  }
  return at;
}

struct Range {
  size_t start, end;
};

std::vector<Range> Split(std::string_view code, Range whole, std::string_view separator) {
  std::vector<Range> parts;
  for (size_t at = whole.start; at <= whole.end; at = parts.back().end + 1)
    parts.push_back({at, FindOutside(code.substr(0, whole.end), at, separator)});
  return parts;
}

std::string TextOf(std::string_view text, Range range) {
  return std::string(Trimmed(text.substr(range.start, range.end - range.start)));
}

// The binding is static, so that it outlives the function, and its references stay references.
std::string Unbound(const Statement& statement, Range type, Range names, Range initializer) {
  static int count = 0;
  const std::string whole = "lull_parts" + std::to_string(++count);
  std::string parts, references;
  for (int i = 0; const Range& name : Split(statement.masked(), names, ",")) {
    const std::string own = TextOf(statement.masked(), name), index = std::to_string(i++);
    parts.append(parts.empty() ? "" : ", ").append("lull_part").append(index);
    if (own == "_") continue;
    references.append(" auto& ")
        .append(own)
        .append(" = std::get<")
        .append(index)
        .append(">(")
        .append(whole)
        .append(");");
  }
  return "auto " + whole + " = [&] { static " + TextOf(statement.masked(), type) + " [" + parts +
         "]" + statement.text().substr(initializer.start, initializer.end - initializer.start) +
         "; return std::tie(" + parts + "); }();" + references + " (void)0";
}

std::string AsIndex(const Statement& statement, Range range) {
  const std::string text = TextOf(statement.text(), range);
  const std::vector<Range> bounds = Split(statement.masked(), range, ":");
  if (bounds.size() == 1 || FindOutside(statement.masked(), range.start, "?") < range.end)
    return text == "..." ? "ellipsis" : text == "None" ? "new_axis" : text;
  if (text == ":") return "Slice{}";
  std::string slice;
  for (const Range& bound : bounds) {
    const std::string own = TextOf(statement.text(), bound);
    slice.append(slice.empty() ? "" : ", ").append(own.empty() ? "{}" : own);
  }
  return "Slice{" + slice + "}";
}

}  // namespace

bool Mentions(const Statement& statement, std::string_view name) {
  for (std::string_view rest = statement.masked(); !rest.empty();) {
    const std::string_view word = FirstWord(rest);
    if (word == name) return true;
    rest.remove_prefix(std::max<size_t>(word.size(), 1));
  }
  return false;
}

std::string WithoutBindings(const Statement& statement) {
  static const std::regex& binding = *new std::regex(
      R"(\s*(?:static\s+)?((?:const\s+)?auto(?:\s+const)?\s*&?&?)\s*\[([\w\s,]+)\])");
  const std::string& code = statement.masked();
  std::string text;
  size_t copied = 0;
  for (size_t at = 0; at < code.size();) {
    std::cmatch found;
    const size_t end = FindOutside(code, at, ";");
    if (std::regex_search(&code[at], &code[end], found, binding,
                          std::regex_constants::match_continuous)) {
      const auto range = [&](int group) {
        return Range{at + found.position(group), at + found.position(group) + found.length(group)};
      };
      const size_t start = code.find_first_not_of(' ', at),
                   last = code.find_last_not_of(' ', end - 1);
      text += statement.text().substr(copied, start - copied);
      text += Unbound(statement, range(1), range(2), {range(0).end, last + 1});
      copied = last + 1;
    } else if (const size_t brace = FindOutside(code, at, "{"); brace < end) {
      at = FindOutside(code, brace + 1, "}") + 1;  // A block ends its statement without a ';'.
      continue;
    }
    at = end + 1;
  }
  return text + statement.text().substr(copied);
}

std::string SuggestedIndex(const Statement& statement) {
  const std::string_view code = statement.masked();
  for (size_t open = 0; (open = code.find('[', open + 1)) != std::string_view::npos;) {
    const std::string_view before = Trimmed(code.substr(0, open)), name = LastWord(before);
    const bool follows_value = name.empty() ? before.ends_with(')') || before.ends_with(']')
                                            : name != "auto" && name != "const" && name != "return";
    if (!follows_value) continue;
    const Range inside = {open + 1, FindOutside(code, open + 1, "]")};
    const std::vector<Range> parts = Split(code, inside, ",");
    std::string index;
    for (const Range& part : parts)
      index.append(index.empty() ? "" : ", ").append(AsIndex(statement, part));
    if (parts.size() > 1) return std::string(name) + "[{" + index + "}]";
    if (index != TextOf(statement.text(), inside)) return std::string(name) + "[" + index + "]";
  }
  return "";
}

}  // namespace lull::repl

#include "models/jinja/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "models/files/json.h"
#include "models/text/unicode.h"

namespace lull::models::detail::jinja {
namespace {

std::string_view TakeWhile(std::string_view& rest, const auto& test) {
  const size_t length = std::ranges::find_if_not(rest, test) - rest.begin();
  return std::exchange(rest, rest.substr(length)).substr(0, length);
}

std::string TakeString(std::string_view& rest) {
  std::string text;
  size_t at = 1;
  for (; at < rest.size() && rest[at] != rest[0]; ++at) {
    if (rest[at] != '\\' || at + 1 == rest.size()) {
      text += rest[at];
      continue;
    }
    const char c = rest[++at];
    const size_t named = std::string_view("ntr\\'\"").find(c), digits = c == 'x'   ? 2
                                                                        : c == 'u' ? 4
                                                                                   : 0;
    uint32_t code = 0;
    if (named != std::string_view::npos) {
      text += "\n\t\r\\'\""[named];
    } else if (digits > 0 && absl::SimpleHexAtoi(rest.substr(at + 1, digits), &code)) {
      AppendCharacter(static_cast<int32_t>(code), text);
      at += digits;
    } else if (c != '\n') {
      text += {'\\', c};
    }
  }
  if (at >= rest.size()) Refuse("its chat template has a string that is never closed");
  rest.remove_prefix(at + 1);
  return ToValidUtf8(text);
}

// Up to its close, which this takes too. Returns the sign before that, or 0.
char TokenizeTag(std::string_view& rest, std::string_view close, std::vector<Token>& tokens) {
  for (int64_t braces = 0;;) {
    TakeWhile(rest, absl::ascii_isspace);
    if (rest.empty()) Refuse("its chat template has a tag that is never closed");
    const char first = rest[0];
    const size_t sign = first == '-' || first == '+' ? 1 : 0;
    if (braces <= 0 && rest.substr(sign).starts_with(close)) {
      rest.remove_prefix(sign + close.size());
      tokens.push_back({Token::kSymbol, "end"});
      return sign > 0 ? first : '\0';
    }
    if (first == '"' || first == '\'') {
      tokens.push_back({Token::kString, TakeString(rest)});
    } else if (absl::ascii_isdigit(first)) {
      std::string number(TakeWhile(rest, absl::ascii_isdigit));
      if (rest.size() > 1 && absl::ascii_isdigit(rest[1]) && absl::ConsumePrefix(&rest, "."))
        absl::StrAppend(&number, ".", TakeWhile(rest, absl::ascii_isdigit));
      tokens.push_back({Token::kNumber, number});
    } else if (absl::ascii_isalpha(first) || first == '_') {
      tokens.push_back({Token::kName, std::string(TakeWhile(rest, [](char c) {
                          return absl::ascii_isalnum(c) || c == '_';
                        }))});
    } else {
      const std::string_view two = rest.substr(0, 2);
      const size_t length =
          two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "//" ? 2 : 1;
      braces += first == '{' ? 1 : first == '}' ? -1 : 0;
      tokens.push_back({Token::kSymbol,
                        std::string(std::exchange(rest, rest.substr(length)).substr(0, length))});
    }
  }
}

size_t FindTag(std::string_view text) {
  size_t at = text.find('{');
  while (at < text.size() - 1 &&
         std::string_view("{%#").find(text[at + 1]) == std::string_view::npos)
    at = text.find('{', at + 1);
  return at < text.size() - 1 ? at : text.size();
}

}  // namespace

std::vector<Token> Tokenize(std::string_view source) {
  const std::string whole =
      absl::StrReplaceAll(absl::StripPrefix(source, "\uFEFF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<Token> tokens;
  for (std::string_view rest = absl::StripSuffix(whole, "\n"); !rest.empty();) {
    std::string_view text = rest.substr(0, FindTag(rest));
    const bool starts_line = text.data() == whole.data() || text.data()[-1] == '\n';
    const std::string_view open = rest.substr(text.size(), 2);
    rest.remove_prefix(text.size() + open.size());
    const bool is_block = open == "{%" || open == "{#";
    if (absl::ConsumePrefix(&rest, "-")) {
      text = TrimEnd(text);
    } else if (const size_t line = text.rfind('\n') + 1; !absl::ConsumePrefix(&rest, "+") &&
                                                         is_block && (line > 0 || starts_line) &&
                                                         TrimStart(text.substr(line)).empty()) {
      text = text.substr(0, line);
    }
    if (!text.empty()) tokens.push_back({Token::kText, std::string(text)});
    if (open.empty()) break;
    char sign = '\0';
    if (open == "{#") {
      const size_t end = rest.find("#}");
      if (end == std::string_view::npos)
        Refuse("its chat template has a comment that is never closed");
      sign = end > 0 ? rest[end - 1] : sign;
      rest.remove_prefix(end + 2);
    } else {
      tokens.push_back({Token::kSymbol, std::string(open)});
      sign = TokenizeTag(rest, is_block ? "%}" : "}}", tokens);
    }
    if (sign == '-') rest = TrimStart(rest);
    if (sign != '+' && is_block) absl::ConsumePrefix(&rest, "\n");
  }
  tokens.push_back({Token::kEnd, "the end"});
  return tokens;
}

}  // namespace lull::models::detail::jinja

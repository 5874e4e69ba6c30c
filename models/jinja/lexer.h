// Cuts a template into tokens, with the white space rules that transformers sets.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lull::models::detail::jinja {

struct Token {
  // A tag's own marks are symbols: "{{", "{%", and "end" for either's close.
  enum Kind : uint8_t { kText, kSymbol, kName, kString, kNumber, kEnd };
  Kind kind;
  std::string text;
};

// The last is a kEnd. Refuses a tag, comment or string that is never closed.
std::vector<Token> Tokenize(std::string_view source);

}  // namespace lull::models::detail::jinja

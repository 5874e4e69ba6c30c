// UTF-8, and the properties of characters as Hugging Face's tokenizers has them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace lull::models::detail {

inline constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// With U+FFFD for each longest run of bytes that starts a character and does not end it.
std::string ToValidUtf8(std::string_view bytes);

// The rest take valid text.
constexpr bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }
struct Character {
  int32_t code;
  std::string_view bytes;
};
// The text must not be empty.
Character FirstCharacter(std::string_view text);
Character LastCharacter(std::string_view text);
void AppendCharacter(int32_t code, std::string& text);

void ForEachCharacter(std::string_view text, const auto& visit) {
  while (!text.empty()) {
    const Character first =
        text[0] >= 0 ? Character{text[0], text.substr(0, 1)} : FirstCharacter(text);
    text.remove_prefix(first.bytes.size());
    visit(first);
  }
}

bool IsSpace(int32_t code);
bool IsPunctuation(int32_t code);  // With all of ASCII's symbols.
bool IsNumeric(int32_t code);
bool IsWordCharacter(int32_t code);

using CharacterTest = absl::FunctionRef<bool(int32_t)>;
std::string_view TrimStart(std::string_view text, CharacterTest goes = IsSpace);
std::string_view TrimEnd(std::string_view text, CharacterTest goes = IsSpace);

// Byte-level vocabularies write each byte as a character that prints.
void AppendAsCharacters(std::string_view bytes, std::string& text);
// The token itself, if it has any other character.
std::string BytesOfToken(std::string_view token);

}  // namespace lull::models::detail

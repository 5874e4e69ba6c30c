#include "models/text/unicode.h"

#include <utf8proc.h>

#include <array>

#include "absl/strings/ascii.h"

namespace lull::models::detail {
namespace {

// A byte that prints stands for itself, and the others for the characters from 256 on.
constexpr auto kByteCodes = [] {
  std::array<int16_t, 256> codes{};
  for (int byte = 0, next = 256; byte < 256; ++byte) {
    const bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    codes[byte] = static_cast<int16_t>(prints ? byte : next++);
  }
  return codes;
}();

constexpr auto kCodeBytes = [] {
  std::array<int16_t, 512> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kByteCodes[byte]] = byte;
  return bytes;
}();

bool IsInCategories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

}  // namespace

std::string ToValidUtf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  size_t valid_from = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t start = at;
    const auto lead = static_cast<uint8_t>(bytes[at++]);
    if (lead < 0x80) continue;
    const size_t length = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    // The second byte rules out overlong forms, surrogates and codes past the last.
    int low = lead == 0xe0   ? 0xa0
              : lead == 0xf0 ? 0x90
                             : 0x80,
        high = lead == 0xed   ? 0x9f
               : lead == 0xf4 ? 0x8f
                              : 0xbf;
    for (; at < start + length && at < bytes.size(); ++at, low = 0x80, high = 0xbf) {
      if (const auto byte = static_cast<uint8_t>(bytes[at]); byte < low || byte > high) break;
    }
    if (at == start + length) continue;
    text.append(bytes.substr(valid_from, start - valid_from)).append(kReplacement);
    valid_from = at;
  }
  return text.append(bytes.substr(valid_from));
}

Character FirstCharacter(std::string_view text) {
  int32_t code = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Character{code, text.substr(0, length)}
                    : Character{0xfffd, text.substr(0, 1)};
}

Character LastCharacter(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && !StartsCharacter(text[start])) --start;
  return {FirstCharacter(text.substr(start)).code, text.substr(start)};
}

void AppendCharacter(int32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<uint8_t, 4> bytes;
  text.append(reinterpret_cast<const char*>(bytes.data()),
              utf8proc_encode_char(code, bytes.data()));
}

bool IsSpace(int32_t code) {
  if (code < 0x80) return absl::ascii_isspace(code);
  return code == 0x85 || IsInCategories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsPunctuation(int32_t code) {
  return code < 0x80 ? absl::ascii_ispunct(code)
                     : IsInCategories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool IsNumeric(int32_t code) {
  return code < 0x80 ? absl::ascii_isdigit(code)
                     : IsInCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool IsWordCharacter(int32_t code) {
  return IsInCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d;
}

std::string_view TrimStart(std::string_view text, CharacterTest goes) {
  while (!text.empty() && goes(FirstCharacter(text).code))
    text.remove_prefix(FirstCharacter(text).bytes.size());
  return text;
}

std::string_view TrimEnd(std::string_view text, CharacterTest goes) {
  while (!text.empty() && goes(LastCharacter(text).code))
    text.remove_suffix(LastCharacter(text).bytes.size());
  return text;
}

void AppendAsCharacters(std::string_view bytes, std::string& text) {
  for (const char byte : bytes) AppendCharacter(kByteCodes[static_cast<uint8_t>(byte)], text);
}

std::string BytesOfToken(std::string_view token) {
  std::string bytes;
  bool are_all_bytes = true;
  ForEachCharacter(token, [&](Character c) {
    are_all_bytes &= c.code < std::ssize(kCodeBytes) && kCodeBytes[c.code] >= 0;
    if (are_all_bytes) bytes += static_cast<char>(kCodeBytes[c.code]);
  });
  return are_all_bytes ? bytes : std::string(token);
}

}  // namespace lull::models::detail

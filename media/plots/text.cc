#include "media/plots/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace lull::media {

std::u32string Printable(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    int32_t code = -1;
    const ssize_t bytes =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    text.remove_prefix(std::max<ssize_t>(bytes, 1));
    const bool is_broken = bytes < 0 || code == 0xfffe || code == 0xffff;
    characters += is_broken                                         ? U'\ufffd'
                  : utf8proc_category(code) == UTF8PROC_CATEGORY_CC ? U' '
                                                                    : static_cast<char32_t>(code);
  }
  return characters;
}

std::string Utf8(std::u32string_view text) {
  std::string bytes;
  for (const char32_t character : text) {
    std::array<uint8_t, 4> own{};
    bytes.append(own.begin(),
                 own.begin() + utf8proc_encode_char(static_cast<int32_t>(character), own.data()));
  }
  return bytes;
}

int WidthOf(char32_t character) { return utf8proc_charwidth(static_cast<int32_t>(character)); }

int WidthOf(std::string_view text) {
  int width = 0;
  for (const char32_t character : Printable(text)) width += WidthOf(character);
  return width;
}

}  // namespace lull::media

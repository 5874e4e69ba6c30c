// The characters of a label.
#pragma once

#include <string>
#include <string_view>

namespace lull::media {

// Broken UTF-8 becomes U+FFFD, and a control character a space, so that neither XML nor a terminal
// takes any of it for more than text.
std::u32string Printable(std::string_view text);
std::string Utf8(std::u32string_view text);
// In a terminal's columns.
int WidthOf(char32_t character);
int WidthOf(std::string_view text);

}  // namespace lull::media

// UTF-8, whose characters a token may end in the middle of.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace examples {

// The offset of the first byte that is not part of a valid character, or npos.
size_t find_invalid_utf8(std::string_view bytes);

// Removes the bytes from `pending` and returns them as valid text, with U+FFFD for each broken
// character as Unicode recommends. Unless at_end, a last character that may yet be completed stays.
std::string take_text(std::string& pending, bool at_end);

}  // namespace examples

#include "examples/text/utf8.h"

#include <cstdint>

namespace examples {
namespace {

struct Character {
  size_t size;  // Of a broken one, the bytes that could begin a valid one, and at least 1.
  enum { valid, cut_off, invalid } state;
};

Character first_character(std::string_view bytes) {
  const uint8_t lead = bytes[0];
  if (lead < 0x80) return {1, Character::valid};
  if (lead < 0xC2 || lead > 0xF4) return {1, Character::invalid};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and all past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {i, Character::cut_off};
    if (const uint8_t byte = bytes[i]; byte < low || byte > high) return {i, Character::invalid};
    low = 0x80;
    high = 0xBF;
  }
  return {size, Character::valid};
}

}  // namespace

size_t find_invalid_utf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const Character next = first_character(bytes.substr(at));
    if (next.state != Character::valid) return at;
    at += next.size;
  }
  return std::string_view::npos;
}

std::string take_text(std::string& pending, bool at_end) {
  std::string text;
  std::string_view rest = pending;
  while (!rest.empty()) {
    const Character next = first_character(rest);
    if (next.state == Character::cut_off && !at_end) break;
    text += next.state == Character::valid ? rest.substr(0, next.size) : "\uFFFD";
    rest.remove_prefix(next.size);
  }
  pending.erase(0, pending.size() - rest.size());
  return text;
}

}  // namespace examples

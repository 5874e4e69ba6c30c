// Checks that text is UTF-8.
#pragma once

#include <algorithm>
#include <cwchar>
#include <locale>
#include <string_view>

namespace lull::internal::io {

inline bool IsUtf8(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 128; }))
    return true;
  static const auto& decoder =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  return decoder.length(state, bytes, bytes + text.size(), text.size()) ==
         static_cast<int>(text.size());
}

}  // namespace lull::internal::io

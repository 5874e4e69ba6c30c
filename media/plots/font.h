// The font of a PNG's labels.
#pragma once

#include <string_view>

namespace lull::media {

// The bytes of DejaVu Sans, a TrueType file.
std::string_view Font();

}  // namespace lull::media

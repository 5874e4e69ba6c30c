// The JSON in headers, indexes and metadata.
#pragma once

#include <cstdint>
#include <string>

#include "lull/io.h"
#include "nlohmann/json_fwd.hpp"

namespace lull::internal::io {

// safetensors' own limit on a header.
inline constexpr int64_t kMaxJsonBytes = 100'000'000;

// Throws unless it is an object, not too deep, in which no key is repeated.
nlohmann::json ParseObject(const std::string& what, const std::string& text);
// Values other than strings are given as JSON. Anything but an object gives nothing.
Metadata ToMetadata(const nlohmann::json& object);
Metadata ParseMetadata(const std::string& text);

// These throw ValueError for text that is not UTF-8.
std::string ToJson(const std::string& text);
std::string ToJson(const Metadata& metadata);

}  // namespace lull::internal::io

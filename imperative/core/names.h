// Names in error messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lull/tensor.h"

namespace lull::internal {

// The first few, and a count of the rest.
std::string Listed(std::span<const std::string> names);

// Ends a message about a missing name: "; the nearest names are 'a', 'b'".
std::string NearestNames(std::string_view missing, const NamedTensors& among);

}  // namespace lull::internal

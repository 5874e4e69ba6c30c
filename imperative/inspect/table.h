// Text in columns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lull/types.h"

namespace lull::internal {

using Row = std::vector<std::string>;
// The first `numbers` columns are set to the right, and the others to the left.
std::string Tabulate(const std::vector<Row>& rows, size_t numbers);

// Such as "1.25 MB".
std::string FormatBytes(int64_t bytes);
// "file:line", or empty.
std::string FormatLine(Location location);

}  // namespace lull::internal

// Files.
#pragma once

#include <string>

#include "lull/tensor.h"

namespace lull {

// Reads an IDX file, gzipped or not; its 16-bit integers become i32. A file that is missing, cut
// off, damaged or of another format is a FileError.
Tensor load_array(const std::string& path, Location = Location::current());

}  // namespace lull

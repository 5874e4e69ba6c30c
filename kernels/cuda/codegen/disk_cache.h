// Compiled kernels, kept between processes in $LULL_CACHE/kernels. It is only a cache: a file that
// is missing, damaged or cannot be written costs a compile and nothing else.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lull::kernels::cuda {

// The key is all that the image depends on, and is compared exactly.
std::optional<std::string> FindOnDisk(std::string_view key);
void SaveOnDisk(std::string_view key, std::string_view image);

}  // namespace lull::kernels::cuda

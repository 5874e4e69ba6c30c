// Reads JPEG and PNG files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace examples {

struct Image {
  int64_t height = 0, width = 0;
  std::vector<uint8_t> rgb;  // [height, width, 3]
};

// Goes by the file's contents. As in Pillow's convert("RGB"), alpha, gamma, colour profiles and
// EXIF orientation are ignored. Of 16 bits, the upper 8 are kept. Throws lull::FileError.
Image read_image(const std::filesystem::path& path);

}  // namespace examples

// Whole files. Whatever is wrong with one is a lull::FileError that names it.
#pragma once

#include <filesystem>
#include <sstream>
#include <string>

#include "lull/lull.h"

namespace examples {

template <class... Parts>
[[noreturn]] void throw_file_error(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw lull::FileError(message.str());
}

std::string read_file(const std::filesystem::path& path);

}  // namespace examples

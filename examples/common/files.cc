#include "examples/common/files.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>

namespace examples {

std::string read_file(const std::filesystem::path& path) {
  if (is_directory(path)) throw_file_error("cannot read ", path, ": it is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw_file_error("cannot read ", path, ": ", std::strerror(errno));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace examples

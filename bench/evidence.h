// The arrays by which bench/compare checks that lull and libtorch compute the same thing.
#pragma once

#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

using Evidence = std::vector<std::vector<float>>;

// Writes each array as a 64-bit count followed by its floats, in the host's byte order.
inline void write_evidence(const Evidence& arrays, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  for (const std::vector<float>& array : arrays) {
    const uint64_t count = array.size();
    file.write(reinterpret_cast<const char*>(&count), sizeof count);
    file.write(reinterpret_cast<const char*>(array.data()),
               static_cast<std::streamsize>(count * sizeof(float)));
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace bench

#pragma once

#include <cstdint>
#include <cstdlib>

namespace lull::test {

// The number in that environment variable, with which a test runs longer or differently.
inline int64_t Setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : otherwise;
}

}  // namespace lull::test

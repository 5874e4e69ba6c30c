// How this library fails.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "lull/errors.h"

namespace lull::media {

template <class Error, class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

// For what a file holds: "it is cut off". Decoding adds the file's name.
template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  Fail<std::invalid_argument>(parts...);
}

// Turns what the body refuses into a FileError.
auto Decoding(const char* caller, const std::string& path, const auto& body) {
  try {
    return body();
  } catch (const std::invalid_argument& refusal) {
    Fail<FileError>(caller, ": cannot decode '", path, "': ", refusal.what());
  }
}

}  // namespace lull::media

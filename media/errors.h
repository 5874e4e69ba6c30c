// How this library fails.
#pragma once

#include <stdexcept>
#include <string>

#include "support/errors.h"

namespace lull::media {

using support::Fail;
using support::Refuse;

// Turns what the body refuses into a FileError.
auto Decoding(const char* caller, const std::string& path, const auto& body) {
  try {
    return body();
  } catch (const std::invalid_argument& refusal) {
    Fail<FileError>(caller, ": cannot decode '", path, "': ", refusal.what());
  }
}

}  // namespace lull::media

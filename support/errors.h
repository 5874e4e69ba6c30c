// How the libraries on top of lull fail.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

#include "lull/errors.h"

namespace lull::support {

template <class... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return std::move(out).str();
}

template <class Kind, class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw Kind(Text(parts...));
}

// For what a file holds: "it is cut off". Whoever opened the file adds its name.
template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  Fail<std::invalid_argument>(parts...);
}

}  // namespace lull::support

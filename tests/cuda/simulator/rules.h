// A broken rule ends the process, since the caller might swallow an error code.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace lull::simulator {

template <class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  std::fflush(stdout);
  std::fprintf(stderr, "CUDA simulator: %s\n", message.str().c_str());
  std::abort();
}

template <class... Parts>
void Require(bool holds, const Parts&... parts) {
  if (!holds) Fail(parts...);
}

}  // namespace lull::simulator

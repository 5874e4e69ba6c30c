// Everything that lull throws. A message names the op, the rule that was broken, the actual shapes
// or values, the scope path and the caller's line. The program can carry on after any of them.
#pragma once

#include <stdexcept>

namespace lull {

struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};
// Shapes, axes or types that do not fit, or a size that overflows.
struct ShapeError : Error {
  using Error::Error;
};
// A bad argument, index, label or divisor, or an undefined tensor or variable.
struct ValueError : Error {
  using Error::Error;
};
// A target that is untracked or unconnected, or history that was released.
struct GradientError : Error {
  using Error::Error;
};
// A misuse of child graphs, or of the function that a transform takes.
struct ScopeError : Error {
  using Error::Error;
};
// An allocation failed or would pass Config::memory_limit. The next read tries again.
struct MemoryError : Error {
  using Error::Error;
};
// A flush stopped at request_cancel(). Nothing is lost, and the next read tries again.
struct Cancelled : Error {
  using Error::Error;
};
// A device that is missing or has failed.
struct DeviceError : Error {
  using Error::Error;
};
// Another rank has failed, stalled or called something else. The job is over.
struct CommunicationError : Error {
  using Error::Error;
};
// A file that is missing, damaged or of another format.
struct FileError : Error {
  using Error::Error;
};

}  // namespace lull

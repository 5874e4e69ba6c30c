// What guards set for this thread.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/memory/buffer.h"
#include "lull/contexts.h"
#include "lull/types.h"

namespace lull::graph {

struct Timeline;

// What Autocast sets.
struct Rounding {
  std::optional<DType> dtype;
  Tf32 tf32 = Tf32::none;

  bool operator==(const Rounding&) const = default;
};

// What the user has asked for.
struct UserModes {
  bool no_grad = false;
  bool safe = false;
  // The device of nodes that have no input. Within an op of the API, it is that of the op's
  // operands.
  kernels::DeviceIndex device = kernels::kHost;
  std::optional<DType> default_dtype;  // See DefaultDType.
  Rounding autocast;
  Timeline* profile = nullptr;
};
inline constinit thread_local UserModes modes;

// What lull is in the middle of.
struct TraceState {
  uint64_t trace = 0;  // The number of the innermost transform or checkpoint.
  uint64_t body = 0;   // The number of the innermost vmap, loop or rule, which has placeholders.
  int transforms = 0;  // How many are open.
  int loops = 0;       // How many loops and branches are open.
  // Recording computes nothing, even under `eager` or past `pending_limit`.
  bool must_stay_lazy = false;
  bool in_kernel = false;  // A user's kernel is running, and so a flush is.
  bool memoizes = true;    // Not for what passes through memory a piece at a time.
};
inline constinit thread_local TraceState tracing;

// Sets a mode until it is destroyed.
template <class T>
class Override {
 public:
  Override(T& mode, T value) : mode_(mode), outer_(std::exchange(mode, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { mode_ = outer_; }

 private:
  T& mode_;
  T outer_;
};

}  // namespace lull::graph

// What guards set for this thread.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/buffer.h"
#include "lull/types.h"

namespace lull::graph {

struct Timeline;

struct ThreadModes {
  bool no_grad = false;
  std::optional<DType> default_dtype;  // See DefaultDType.
  // Of nodes that have no input. Within an op of the API, it is that of the op's operands.
  kernels::DeviceIndex device = kernels::kHost;
  std::optional<DType> autocast;
  // Recording computes nothing, even under `eager` or past `pending_limit`.
  bool must_stay_lazy = false;
  bool safe = false;
  bool memoizes = true;  // Not for what passes through memory a piece at a time.
  uint64_t body =
      0;  // The number of the innermost vmap, loop or rule: some values are placeholders.
  bool in_kernel = false;  // A user's, and so inside a flush.
  int loops = 0;           // And branches, that are open.
  int transforms = 0;      // That are open.
  uint64_t trace = 0;      // The number of the innermost transform or checkpoint.
  Timeline* profile = nullptr;
};
inline constinit thread_local ThreadModes modes;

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

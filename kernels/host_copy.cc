#include "kernels/host_copy.h"

#include <algorithm>
#include <functional>

#include "kernels/ir/dtype.h"
#include "scheduler/threads.h"

namespace lull::kernels {

void ForEachPart(int64_t bytes, absl::FunctionRef<void(int64_t, int64_t)> move) {
  constexpr int64_t kPartBytes = 512 << 10;
  if (bytes <= kPartBytes) return move(0, bytes);
  const auto move_part = [&](int64_t part, int) {
    move(part * kPartBytes, std::min(kPartBytes, bytes - part * kPartBytes));
  };
  scheduler::ParallelFor(DivideRoundingUp(bytes, kPartBytes),
                         scheduler::WorkersFor(0.05 * static_cast<double>(bytes)),
                         std::cref(move_part));
}

}  // namespace lull::kernels

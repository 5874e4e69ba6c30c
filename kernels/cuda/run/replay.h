// Replays a script as a CUDA graph once it is hot.
//
// A graph freezes addresses. Our kernels take theirs from the table, but a library's cannot, so a
// graph is kept for each set of those. An input that keeps moving, such as a batch, is copied to a
// fixed place instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/run/script.h"

namespace lull::kernels::cuda {

// All of it needs a Gpu::Lock.
class Replayer {
 public:
  explicit Replayer(const Script& script) : script_(script), twins_(script.table.size(), kNoTwin) {}

  // Notes which inputs have moved since the last run, and returns the room that their copies need.
  int64_t Observe(std::span<std::byte* const> table);
  // Enqueues those copies, and points the table at them.
  void Stage(Gpu& gpu, std::byte* room, std::span<std::byte*> table) const;
  // As Enqueue.
  void Run(Gpu& gpu, std::byte* workspace, std::span<std::byte* const> table);

 private:
  static constexpr int64_t kNoTwin = -1;
  struct Recording {
    std::vector<std::byte*> addresses;
    std::shared_ptr<CUgraphExec_st> graph;  // From the second time that they are seen.
  };

  const Script& script_;
  std::vector<std::byte*> last_table_;
  std::vector<int64_t> twins_;  // For each entry, the offset of its copy.
  int64_t twin_bytes_ = 0;
  std::deque<Recording> recordings_;  // The most recent first.
  bool recordable_ = true;
};

}  // namespace lull::kernels::cuda

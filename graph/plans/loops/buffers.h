// The memory that a loop works in, on the host or a GPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/program/program.h"
#include "kernels/memory/buffer.h"

namespace lull::graph {

// A copy of those bytes of it, on its device. Past its end they are zeros.
kernels::Buffer CopyOfRange(const kernels::Buffer& buffer, int64_t first, int64_t bytes);

// What all runs of a loop know of its values.
struct LoopShape {
  explicit LoopShape(const Program& body);

  LoopSignature signature;
  std::vector<int64_t> input_bytes, output_bytes;
  std::vector<DeviceIndex> output_devices;
  std::vector<bool> is_read;  // For each state. A branch only replaces its own.
};

// One run's states, sequences and stacks.
class LoopBuffers {
 public:
  // The inputs are the body's, but with a whole sequence for each item.
  LoopBuffers(const LoopShape& shape, std::span<const kernels::Buffer> inputs, int64_t count,
              int64_t rows);

  int64_t count() const { return count_; }
  int64_t IndexAt(int64_t iteration) const {
    return shape_.signature.reverse ? count_ - 1 - iteration : iteration;
  }

  // Puts a state in memory that the body may overwrite.
  void Own(int32_t state);
  // Sees to it that each stack has that row, which may move them. Returns whether it has.
  bool Reach(int64_t row) { return row >= capacity_ && Grow(); }
  void SetRow(size_t stack, int64_t row, const kernels::Buffer& value) const;
  // The final states, the stacks, and the number of iterations.
  std::vector<kernels::Buffer> Finish(int64_t iterations) &&;

  std::vector<kernels::Buffer> inputs, stacks;

 private:
  int64_t RowBytes(size_t stack) const {
    return shape_.output_bytes[shape_.signature.states + stack];
  }
  int64_t BytesFor(size_t stack, int64_t rows) const;
  bool Grow();

  const LoopShape& shape_;
  const int64_t count_;
  int64_t capacity_;  // The rows of a stack that is not padded.
};

}  // namespace lull::graph

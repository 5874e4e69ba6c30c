// Strided arrays, as the lowerings of matmuls, convolutions and attention cut and place them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

inline Dims Joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Dims DenseStrides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

inline View DenseScratch(const Dims& dims, DType dtype, Lowering& out) {
  return {out.Scratch(Product(dims) * SizeOf(dtype)), dtype, DenseStrides(dims)};
}

// The part that starts at that index along the axis.
inline View From(View view, size_t axis, int64_t index) {
  view.address.offset += index * view.strides[axis] * SizeOf(view.dtype);
  return view;
}

inline Dims LastTwoSwapped(Dims dims) {
  std::swap(dims.end()[-1], dims.end()[-2]);
  return dims;
}

inline View Transposed(View view) {
  view.strides = LastTwoSwapped(view.strides);
  return view;
}

// From its start to the end of its last element. No stride may be negative.
inline int64_t BytesSpanned(const Dims& dims, const View& view) {
  int64_t last = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) last += (dims[axis] - 1) * view.strides[axis];
  return (last + 1) * SizeOf(view.dtype);
}

// Lets launches that follow one another use the same scratch memory, while it lives.
class ScratchTurns {
 public:
  explicit ScratchTurns(Lowering& out) : out_(out), start_(out.scratch_bytes), end_(start_) {}
  ScratchTurns(const ScratchTurns&) = delete;
  ScratchTurns& operator=(const ScratchTurns&) = delete;
  ~ScratchTurns() { out_.scratch_bytes = std::max(end_, out_.scratch_bytes); }

  // Takes back what the last turn was given.
  Lowering& Next() {
    end_ = std::max(end_, std::exchange(out_.scratch_bytes, start_));
    return out_;
  }

 private:
  Lowering& out_;
  int64_t start_, end_;
};

}  // namespace lull::kernels::cuda

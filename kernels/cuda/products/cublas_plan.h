// cuBLASLt, in its own column-major terms.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "kernels/cuda/device/gpu.h"

namespace lull::kernels::cuda {

// d = or += a b, each of which may be stored transposed. It is all that the heuristics depend on.
struct CublasProblem {
  struct Matrix {
    DType dtype;
    int64_t rows, columns, leap;  // As it is stored.
    int64_t batch_stride = 0;
    int64_t alignment = kAlignment;
    bool transposed = false;

    bool operator==(const Matrix&) const = default;
    template <class H>
    friend H AbslHashValue(H state, const Matrix& m) {
      return H::combine(std::move(state), m.dtype, m.rows, m.columns, m.leap, m.batch_stride,
                        m.alignment, m.transposed);
    }
  };
  Matrix a, b, d;
  int64_t batch = 1;
  int64_t bias_alignment = 0;  // For a bias of d's type in each row, if there is one.
  bool add = false, relu = false, tf32 = false;

  bool operator==(const CublasProblem&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const CublasProblem& p) {
    return H::combine(std::move(state), p.a, p.b, p.d, p.batch, p.bias_alignment, p.add, p.relu,
                      p.tf32);
  }
};

struct CublasPlan {
  struct Pointers {
    const void *a, *b;
    void* d;
    const void* bias;
    void* workspace;
  };
  int64_t workspace_bytes;
  std::function<void(CUstream, const Pointers&)> enqueue;  // Needs a Gpu::Lock.
};

// Null if cuBLASLt has no deterministic algorithm that sums in full precision. The GPU's context
// must be current. Throws a DeviceError if the library is missing.
std::shared_ptr<const CublasPlan> PlanCublas(const Gpu& gpu, const CublasProblem& problem);

}  // namespace lull::kernels::cuda

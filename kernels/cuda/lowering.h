// From a kernel's description to the launches that compute it, in order, on one stream.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kernels/ir/kernel.h"

namespace lull::kernels::cuda {

class Gpu;

// Slots besides a plan's own. The first two start on a multiple of kAlignment, as buffers do.
inline constexpr int32_t kScratchSlot = -1;   // This kernel's own, for the length of its launches.
inline constexpr int32_t kArgumentSlot = -2;  // The run's arguments.
inline constexpr int32_t kCheckSlot = -3;     // A CheckState on the GPU for this kernel.
inline constexpr int32_t kReportSlot = -4;    // A CheckReport on the host for this kernel.
inline constexpr int32_t kGateSlot = -5;      // A word that stops the commit once it is not 0.
inline constexpr int64_t kAlignment = 256;

inline constexpr int kBlockThreads = 256;
inline constexpr int kStreams = 4;  // The streams over which a plan's branches spread.

// A kernel of ours, which KernelText writes.
struct Generated {
  const char* name;
  std::string source;
  int64_t blocks;
  std::vector<std::variant<int64_t, Address>> parameters;
  // Whether it only copies from its first address to its second, which may be the same.
  bool copies = false;
  bool may_join = false;  // Whether it knows its place by `thread` alone, and so can share a grid.
  // In the source. Between the two it finds `thread`, and `base`, from which its words count.
  size_t signature_at = 0, body_at = 0;
};

struct LibraryCall {
  struct Operand {
    Address address;
    int64_t bytes;  // From there to the end of its last element.
    bool written = false;
  };
  std::vector<Operand> operands;
  // Enqueues the work, under the GPU's mutex and with its context current. The stream may be
  // capturing, so it must neither allocate nor wait. Each pointer is at least as aligned as
  // AlignmentOf says. Throws DeviceError.
  std::function<void(int stream_index, CUstream stream, std::span<void* const> operands)> enqueue;
  // Whether `enqueue` may allocate and wait after all. Its plan is then never captured.
  bool needs_host = false;
};

struct Lowering {
  // Uninitialized.
  Address Scratch(int64_t bytes) {
    const Address address{kScratchSlot, scratch_bytes};
    scratch_bytes += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return address;
  }

  Gpu* gpu;
  bool tf32;  // Whether products of f32 may round their operands to 10 bits of mantissa.
  std::vector<std::variant<Generated, LibraryCall>> launches;
  int64_t scratch_bytes = 0;
};

// These append launches. They run with the GPU's context current but without its mutex, from any
// thread, and choose by the description alone, so that a plan that is built again gives the same
// bits. The host runs a kernel that has no overload here.
void Lower(const LoopNest& loop, Lowering& out);  // It need not be coalesced.
void Lower(const FusedKernel& kernel, Lowering& out);
void Lower(const IteratedKernel& kernel, Lowering& out);
void Lower(const MatmulKernel& kernel, Lowering& out);
void Lower(const SparseKernel& kernel, Lowering& out);
void Lower(const ConvolutionKernel& kernel, Lowering& out);
void Lower(const ContractionKernel& kernel, Lowering& out);
void Lower(const PoolKernel& kernel, Lowering& out);
void Lower(const AttentionKernel& kernel, Lowering& out);
void Lower(const ConcatKernel& kernel, Lowering& out);
void Lower(const PadKernel& kernel, Lowering& out);
void Lower(const TakeKernel& kernel, Lowering& out);
void Lower(const GatherKernel& kernel, Lowering& out);
void Lower(const ScatterKernel& kernel, Lowering& out);
void Lower(const ScanKernel& kernel, Lowering& out);
void Lower(const ArgsortKernel& kernel, Lowering& out);
void Lower(const RandomKernel& kernel, Lowering& out);
void Lower(const DrawnLoopKernel& kernel, Lowering& out);
void Lower(const CheckKernel& kernel, Lowering& out);
void Lower(const CollectiveKernel& kernel, Lowering& out);

// Converts between float types on the way. Both sides may be strided.
void LowerCopy(const Dims& dims, const View& from, const View& to, Lowering& out);

// The largest power of two, up to kAlignment, that divides the address of an array of that many
// bytes in every run.
int64_t AlignmentOf(const Address& address, int64_t bytes);

inline Address ArgumentAt(int32_t argument) { return {kArgumentSlot, int64_t{8} * argument}; }
inline Address Shifted(Address address, int64_t bytes) {
  address.offset += bytes;
  return address;
}

}  // namespace lull::kernels::cuda

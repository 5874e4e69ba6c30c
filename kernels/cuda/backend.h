// The CUDA back end, as the planner sees it. GPUs count from 0. Without the toolkit, absent.cc
// stands in for it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/buffer.h"
#include "kernels/kernel.h"
#include "kernels/timetable.h"
#include "kernels/verdict.h"

namespace lull::kernels::cuda {

// Empty if that GPU can be used.
std::string WhyUnavailable(int gpu);

// A copy on that device, where kHost is the host. Only a copy to the host waits.
Buffer Transfer(const Buffer& buffer, DeviceIndex to);
// Until the contents of a GPU's buffer are computed.
void Await(const Buffer& buffer);

// For a loop's states and stacks, which nothing else sees yet. They follow the work so far, on one
// GPU, and do not wait.
DeviceIndex GpuOf(const Buffer& buffer);
Buffer AllocateOn(DeviceIndex gpu, int64_t bytes);
void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at, int64_t bytes);
void ZeroFrom(const Buffer& buffer, int64_t first);

struct BoundKernel;
struct Bound {
  std::shared_ptr<const BoundKernel> kernel;  // Null for one that is left out.
  Demand demand;
};
// Compiles what it must, in parallel.
std::vector<Bound> Bind(int gpu, std::span<const Kernel* const> kernels, bool tf32);
inline constexpr int64_t kArenaAlignment = 256;

// When a kernel ran, from the start of its run.
struct LaunchTime {
  double start_ms, ms;
  int stream;
};

struct Enqueued {
  std::vector<Buffer> outputs;
  std::shared_ptr<const Verdict> verdict;  // Null if nothing can stop it.
};
// Enqueues a run, from any thread, and does not wait for it, unless `times` has room for
// each kernel. `after`, if given, is of the same GPU, and the run is skipped unless that is clean.
// Throws MemoryError with the inputs whole, or DeviceError.
using Sequence =
    std::function<Enqueued(std::span<const Buffer> inputs, std::span<const uint64_t> arguments,
                           const Verdict* after, std::span<LaunchTime> times)>;
Sequence MakeSequence(int gpu, const Timetable& timetable, std::span<const Bound> kernels);

// Of one GPU, or with kHost, of all that have been used.
BufferPool::Usage UsageOf(DeviceIndex gpu);
void ResetPeaks();
// Caps the bytes in use on each GPU; 0 lifts the cap.
void SetMemoryLimit(int64_t bytes);
// Drops compiled kernels, and returns free memory to the driver.
void ClearCaches();

struct Counts {
  int64_t compiled, waits, replays, fallbacks;
};
Counts CurrentCounts();

}  // namespace lull::kernels::cuda

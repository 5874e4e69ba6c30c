// What planning needs of a kind of device. backends.h finds the one for a device. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/ir/kernel.h"
#include "kernels/ir/timetable.h"
#include "kernels/memory/buffer.h"
#include "kernels/pending_checks.h"

namespace lull::kernels {

// A slot that a kernel writes.
struct SlotWrite {
  int32_t slot;
  int64_t bytes;
  int32_t output = -1;  // One of the run's outputs that it is.
};

// For one run, such a slot lies in a buffer of the caller's.
struct GivenSlot {
  SlotWrite write;
  Buffer buffer;
  bool is_new;  // The run must write it.
};

// When and where a kernel ran.
struct KernelSpan {
  std::chrono::steady_clock::time_point start;
  double ms = 0;
  std::thread::id thread;
  int stream = 0;
};

struct Launch {
  std::span<const Buffer> inputs;
  std::span<const uint64_t> arguments;
  std::span<const GivenSlot> given;
  std::vector<bool> skipped;  // For each kernel, or empty.
  // The checks of an earlier run on the same device. This one is skipped unless they pass.
  const PendingChecks* after = nullptr;
  const std::atomic<bool>* cancel = nullptr;
  std::span<KernelSpan> spans;  // To fill in, for each kernel. The run then waits for its end.
};

struct Launched {
  std::vector<Buffer> outputs;  // If the answer is clean, and it was not cancelled.
  PendingChecks::Answer answer;
  std::shared_ptr<const PendingChecks> pending_checks;  // Those that are not in the answer yet.
  bool is_cancelled = false;
};

// Kernels that are bound to a device, with their timetable.
class Sequence {
 public:
  virtual ~Sequence() = default;
  // Allocates, runs what can fail, and only if nothing did overwrites inputs. It may return before
  // the device is done. Throws MemoryError with the inputs whole, or DeviceError.
  virtual Launched Run(const Launch& launch) = 0;
};

struct BindOptions {
  bool jit;   // Whether the CPU may generate machine code.
  bool tf32;  // Whether products of f32 may round their operands to 10 bits of mantissa.
};

// Lays a run out, once its kernels' demands are known. Offsets are multiples of the alignment.
using MakeTimetable =
    absl::FunctionRef<Timetable(std::span<const Demand> demands, int64_t alignment)>;

class Backend {
 public:
  // What decides the passes that a program goes through.
  struct Traits {
    // Whether it reads a costly expression's value sooner than it computes that.
    bool computes_slowly;
    // Whether its products are lull's own code, and not a library's. They then read any stored
    // types, give a lane type, and can share a kernel.
    bool has_own_products;
    // Whether each kernel is a launch of many threads. A team of them then takes each row of a
    // chain, and small kernels that need nothing of each other can share a launch.
    bool launches_grids;
    double memo_entry_ns;  // What a kernel must cost, before keeping its value gains anything.
  };
  struct Counts {
    int64_t compiled, waits, replays, fallbacks;
  };

  virtual ~Backend() = default;

  virtual Traits traits() const = 0;
  // Empty if the device can be used.
  virtual std::string WhyUnavailable(DeviceIndex device) const = 0;

  // The host runs a kernel that its device's back end lacks.
  virtual bool Supports(KernelKind kind) const = 0;
  // The product with its loops as the back end runs them, if it gains by having them in one kernel.
  virtual std::optional<Contraction> Joined(Contraction contraction) const = 0;
  virtual std::unique_ptr<Sequence> Bind(DeviceIndex device, std::span<const Kernel* const> kernels,
                                         BindOptions options, MakeTimetable place) const = 0;

  // These four follow the device's work so far, and do not wait. The bytes that they write are ones
  // that nothing else sees yet.
  virtual Buffer Allocate(DeviceIndex device, int64_t bytes) const = 0;
  virtual void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at,
                    int64_t bytes) const = 0;
  virtual void ZeroFrom(const Buffer& buffer, int64_t first) const = 0;
  // From or to one of its devices. Only a copy to the host waits.
  virtual Buffer Transfer(const Buffer& buffer, DeviceIndex to) const = 0;
  // Waits until the contents are computed.
  virtual void Await(const Buffer& buffer) const = 0;

  // What one of its devices uses, or all that have been started.
  virtual BufferPool::Usage UsageOf(std::optional<DeviceIndex> device) const = 0;
  virtual void ResetPeaks() const = 0;
  // Caps the bytes in use on each device; 0 lifts the cap.
  virtual void SetMemoryLimit(int64_t bytes) const = 0;
  // Waits for its devices, and gives free memory back to the system.
  virtual void ReleasePool() const = 0;
  // That, and it forgets compiled code.
  virtual void ClearCaches() const = 0;
  virtual Counts counts() const = 0;
};

}  // namespace lull::kernels

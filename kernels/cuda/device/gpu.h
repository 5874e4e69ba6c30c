// One GPU: its context and streams, and the work that is in flight on it.
//
// All work joins the first stream before it is marked, so what follows a mark there follows that
// work.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "kernels/cuda/device/driver.h"
#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// A point on the first stream.
struct Mark {
  // What the work before it needs, until that is done.
  std::vector<std::shared_ptr<const void>> kept;
  // Host memory that the work writes, and its copy from when the mark is passed.
  std::span<const uint64_t> reporting;
  std::vector<uint64_t> report;

  uint64_t number = 0;
  CUevent event = nullptr;  // Until it is passed.
};

class Gpu {
 public:
  // Starts it at the first call. Throws a DeviceError that says what is missing.
  static Gpu& Get(int index);
  // The GPUs that have been started.
  static std::vector<Gpu*> Started();

  // Makes the context current on this thread, while it lives.
  class Current {
   public:
    explicit Current(const Gpu& gpu);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
  };

  // Held to enqueue, so that the work of one run is consecutive. It makes the context current.
  class Lock {
   public:
    explicit Lock(Gpu& gpu) : lock_(gpu.mutex_), current_(gpu) {}

   private:
    std::lock_guard<std::mutex> lock_;
    Current current_;
  };

  int index() const { return index_; }
  int architecture() const { return architecture_; }  // 90 for sm_90.
  // On 10.x and 11.x, a product can be wrong beside another kernel that uses tensor memory
  // (NVIDIA's issue 5807900).
  int streams_beside_cublas() const {
    return architecture_ / 10 == 10 || architecture_ / 10 == 11 ? 1 : kStreams;
  }
  CUcontext context() const { return context_; }
  CUstream stream(int number) const { return streams_[number]; }
  CUstream uploads() const { return uploads_; }
  CUstream downloads() const { return downloads_; }
  // The numbers of the last mark that was placed, and of the last that is known to be passed.
  uint64_t placed() const { return placed_; }
  uint64_t passed() const { return passed_; }

  // These need a Lock. Place waits if the host has run far ahead.
  std::shared_ptr<const Mark> Place(Mark mark);
  void Retire();
  void Drain();
  // Makes `later` wait for the work that `earlier` has now.
  void Order(CUstream earlier, CUstream later);
  // Lets copies from that GPU go directly if the hardware can, rather than through the host.
  void ReachPeer(const Gpu& peer);
  // For dependencies within one run.
  CUevent SpareEvent(size_t number);

  // These need no Lock. Wait holds none while it waits.
  void Wait(const Mark& mark);
  // Never blocks or throws, so it may say no in error.
  bool HasPassed(const Mark& mark);

 private:
  explicit Gpu(int index);

  const int index_;
  CUdevice device_ = 0;
  int architecture_ = 0;
  CUcontext context_ = nullptr;
  std::array<CUstream, kStreams> streams_{};
  CUstream uploads_ = nullptr, downloads_ = nullptr;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Mark>> in_flight_;
  std::atomic<uint64_t> placed_ = 0, passed_ = 0;
  std::vector<CUevent> free_events_, spare_events_;
  std::set<int> peers_;  // The GPUs that ReachPeer has tried.
  CUevent order_event_ = nullptr;
};

// Blocks until the event has happened, and counts that.
void Synchronize(CUevent event);

}  // namespace lull::kernels::cuda

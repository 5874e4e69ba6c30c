// Copies between devices. Those to and from the host have streams of their own, and go through
// pinned memory a piece at a time, so that they overlap with kernels and with the host's own copy.
#include "kernels/cuda/device/transfer.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "kernels/cuda/device/memory.h"

namespace lull::kernels::cuda {
namespace {

// Long enough to hide the start of a copy, which takes about as long as 100 KB.
constexpr int64_t kPieceBytes = int64_t{8} << 20;

Buffer Upload(const Buffer& from, Gpu& gpu) {
  const Gpu::Lock lock(gpu);
  gpu.Retire();
  Buffer to = Allocate(gpu, from.bytes(), /*idle=*/true);
  for (int64_t at = 0; at < from.bytes(); at += kPieceBytes) {
    const int64_t bytes = std::min(kPieceBytes, from.bytes() - at);
    const std::shared_ptr<std::byte> piece = Pinned(gpu, bytes);
    std::memcpy(piece.get(), from.data() + at, bytes);
    LULL_CUDA(cuMemcpyHtoDAsync, OnDevice(to.data() + at), piece.get(), bytes, gpu.uploads());
    gpu.Order(gpu.uploads(), gpu.stream(0));
    AllocationOf(to).written = gpu.Place({.kept = {piece}});
  }
  return to;
}

// One piece on its way to the host.
class Arrival {
 public:
  Arrival(const Buffer& from, int64_t at)
      : at_(at), bytes_(std::min(kPieceBytes, from.bytes() - at)) {
    const Allocation& source = AllocationOf(from);
    Gpu& gpu = source.gpu;
    const Gpu::Lock lock(gpu);
    piece_ = Pinned(gpu, bytes_);
    if (source.written->event != nullptr) {
      LULL_CUDA(cuStreamWaitEvent, gpu.downloads(), source.written->event, 0);
    }
    LULL_CUDA(cuMemcpyDtoHAsync, piece_.get(), OnDevice(from.data() + at), bytes_, gpu.downloads());
    CUevent event = nullptr;
    LULL_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    event_.reset(event, Driver().cuEventDestroy);
    LULL_CUDA(cuEventRecord, event, gpu.downloads());
  }

  void CopyTo(const Buffer& to) const {
    Synchronize(event_.get());
    std::memcpy(to.data() + at_, piece_.get(), bytes_);
  }

 private:
  int64_t at_, bytes_;
  std::shared_ptr<std::byte> piece_;
  std::shared_ptr<CUevent_st> event_;
};

Buffer Download(const Buffer& from) {
  const Allocation& source = AllocationOf(from);
  Buffer to(from.bytes());
  if (from.bytes() == 0) return to;
  if (source.mirror >= 0) {
    source.gpu.Wait(*source.written);
    std::memcpy(to.data(), &source.written->report[source.mirror], to.bytes());
    return to;
  }
  const Gpu::Current current(source.gpu);
  Arrival arrival(from, 0);
  for (int64_t at = kPieceBytes; at < from.bytes(); at += kPieceBytes) {
    std::exchange(arrival, Arrival(from, at)).CopyTo(to);
  }
  arrival.CopyTo(to);
  return to;
}

Buffer CopyAcross(const Buffer& from, Gpu& gpu) {
  const Allocation& source = AllocationOf(from);
  CUevent ready = nullptr;
  if (source.written != nullptr) {
    // If its event is used again before the wait below, that only orders the copy later.
    const Gpu::Lock lock(source.gpu);
    ready = source.written->event;
  }
  const Gpu::Lock lock(gpu);
  Buffer to = Allocate(gpu, from.bytes());
  if (from.bytes() == 0) return to;
  gpu.ReachPeer(source.gpu);
  if (ready != nullptr) LULL_CUDA(cuStreamWaitEvent, gpu.stream(0), ready, 0);
  LULL_CUDA(cuMemcpyPeerAsync, OnDevice(to.data()), gpu.context(), OnDevice(from.data()),
            source.gpu.context(), from.bytes(), gpu.stream(0));
  // The source's own pool knows nothing of this stream.
  AllocationOf(to).written = gpu.Place({.kept = {std::make_shared<Buffer>(from)}});
  return to;
}

}  // namespace

Buffer Transfer(const Buffer& buffer, DeviceIndex to) {
  if (to == kHost) return Download(buffer);
  Gpu& gpu = Gpu::Get(to);
  return buffer.device_memory() == nullptr ? Upload(buffer, gpu) : CopyAcross(buffer, gpu);
}

Buffer AllocateOn(DeviceIndex gpu, int64_t bytes) {
  const Gpu::Lock lock(Gpu::Get(gpu));
  return Allocate(Gpu::Get(gpu), bytes);
}

void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at, int64_t bytes) {
  Gpu& gpu = AllocationOf(to).gpu;
  const Gpu::Lock lock(gpu);
  LULL_CUDA(cuMemcpyDtoDAsync, OnDevice(to.data() + to_at), OnDevice(from.data() + from_at), bytes,
            gpu.stream(0));
  AllocationOf(to).written = gpu.Place({});
}

void ZeroFrom(const Buffer& buffer, int64_t first) {
  Gpu& gpu = AllocationOf(buffer).gpu;
  const Gpu::Lock lock(gpu);
  LULL_CUDA(cuMemsetD8Async, OnDevice(buffer.data() + first), 0, buffer.bytes() - first,
            gpu.stream(0));
  AllocationOf(buffer).written = gpu.Place({});
}

void Await(const Buffer& buffer) {
  const Allocation& allocation = AllocationOf(buffer);
  if (allocation.written != nullptr) allocation.gpu.Wait(*allocation.written);
}

}  // namespace lull::kernels::cuda

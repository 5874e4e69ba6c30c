#include "kernels/cuda/device/gpu.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/device/counters.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

// The oldest for which CUDA 13 compiles.
constexpr int kMinArchitecture = 75;
// Bounds what the marks in flight keep alive. The driver's own queue is not much longer.
constexpr size_t kMaxMarks = 512;

struct Registry {
  std::mutex mutex;
  std::map<int, Gpu*> gpus;
};

Registry& Gpus() {
  static Registry& registry = *new Registry;
  return registry;
}

CUstream NewStream() {
  CUstream stream = nullptr;
  LULL_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

CUevent NewEvent() {
  CUevent event = nullptr;
  LULL_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

}  // namespace

Gpu& Gpu::Get(int index) {
  Registry& registry = Gpus();
  const std::lock_guard lock(registry.mutex);
  if (!registry.gpus.contains(index)) registry.gpus.emplace(index, new Gpu(index));
  return *registry.gpus.at(index);
}

std::vector<Gpu*> Gpu::Started() {
  Registry& registry = Gpus();
  const std::lock_guard lock(registry.mutex);
  std::vector<Gpu*> gpus;
  gpus.reserve(registry.gpus.size());
  for (const auto& [index, gpu] : registry.gpus) gpus.push_back(gpu);
  return gpus;
}

Gpu::Gpu(int index) : index_(index) {
  int count = 0;
  LULL_CUDA(cuDeviceGetCount, &count);
  if (index >= count) {
    throw DeviceError(absl::StrCat("the driver sees ", count, count == 1 ? " GPU" : " GPUs"));
  }
  int major = 0;
  int minor = 0;
  LULL_CUDA(cuDeviceGet, &device_, index);
  LULL_CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_);
  LULL_CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device_);
  architecture_ = 10 * major + minor;
  if (architecture_ < kMinArchitecture) {
    throw DeviceError(absl::StrCat("the GPU is too old: its compute capability is ", major, ".",
                                   minor, ", and lull needs 7.5"));
  }
  LULL_CUDA(cuDevicePrimaryCtxRetain, &context_, device_);
  const Current current(*this);
  for (CUstream& stream : streams_) stream = NewStream();
  uploads_ = NewStream();
  downloads_ = NewStream();
  order_event_ = NewEvent();
}

Gpu::Current::Current(const Gpu& gpu) { LULL_CUDA(cuCtxPushCurrent, gpu.context()); }

Gpu::Current::~Current() {
  CUcontext context = nullptr;
  Driver().cuCtxPopCurrent(&context);
}

std::shared_ptr<const Mark> Gpu::Place(Mark mark) {
  if (free_events_.empty()) free_events_.push_back(NewEvent());
  LULL_CUDA(cuEventRecord, free_events_.back(), streams_[0]);
  mark.event = free_events_.back();
  free_events_.pop_back();
  mark.number = ++placed_;
  std::shared_ptr<const Mark> placed =
      in_flight_.emplace_back(std::make_shared<Mark>(std::move(mark)));
  if (in_flight_.size() > kMaxMarks) Synchronize(in_flight_[kMaxMarks / 2]->event);
  Retire();
  return placed;
}

void Gpu::Retire() {
  for (; !in_flight_.empty(); in_flight_.pop_front()) {
    Mark& mark = *in_flight_.front();
    const CUresult status = Driver().cuEventQuery(mark.event);
    if (status == CUDA_ERROR_NOT_READY) return;
    Check(status, "work on the GPU");
    mark.report.assign(mark.reporting.begin(), mark.reporting.end());
    free_events_.push_back(mark.event);
    mark.event = nullptr;
    mark.kept.clear();
    passed_ = mark.number;
  }
}

void Gpu::Drain() {
  Retire();
  if (!in_flight_.empty()) Synchronize(in_flight_.back()->event);
  Retire();
}

void Gpu::Order(CUstream earlier, CUstream later) {
  LULL_CUDA(cuEventRecord, order_event_, earlier);
  LULL_CUDA(cuStreamWaitEvent, later, order_event_, 0);
}

void Gpu::ReachPeer(const Gpu& peer) {
  if (&peer == this || !peers_.insert(peer.index_).second) return;
  int can = 0;
  LULL_CUDA(cuDeviceCanAccessPeer, &can, device_, peer.device_);
  const CUresult result =
      can != 0 ? Driver().cuCtxEnablePeerAccess(peer.context_, 0) : CUDA_SUCCESS;
  // Another library may share the context, and a GPU has only so many links.
  if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED && result != CUDA_ERROR_TOO_MANY_PEERS)
    Check(result, "cuCtxEnablePeerAccess");
}

CUevent Gpu::SpareEvent(size_t number) {
  while (spare_events_.size() <= number) spare_events_.push_back(NewEvent());
  return spare_events_[number];
}

void Gpu::Wait(const Mark& mark) {
  if (mark.number <= passed_) return;
  const Current current(*this);
  std::unique_lock lock(mutex_);
  Retire();
  if (mark.event == nullptr) return;
  // Another thread may pass the mark and use its event again, which only makes this wait longer.
  CUevent event = mark.event;
  lock.unlock();
  Synchronize(event);
  lock.lock();
  Retire();
}

bool Gpu::HasPassed(const Mark& mark) try {
  if (mark.number <= passed_) return true;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  const Current current(*this);
  Retire();
  return mark.event == nullptr;
} catch (const Error&) {
  return false;
}

void Synchronize(CUevent event) {
  ++counters.waits;
  Check(Driver().cuEventSynchronize(event), "work on the GPU");
}

}  // namespace lull::kernels::cuda

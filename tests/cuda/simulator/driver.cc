// The stand-in for the driver: devices, contexts, memory and copies.
#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <utility>

#include "tests/cuda/simulator/memory.h"
#include "tests/cuda/simulator/modules.h"
#include "tests/cuda/simulator/services.h"
#include "tests/cuda/simulator/state.h"
#include "tests/cuda/simulator/streams.h"

namespace lull::simulator {
namespace {

struct ErrorText {
  CUresult error;
  const char *name, *text;
};
constexpr ErrorText kErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {CUDA_ERROR_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {CUDA_ERROR_NOT_READY, "CUDA_ERROR_NOT_READY", "device not ready"},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS",
     "an illegal memory access was encountered"}};

CUresult Describe(CUresult error, const char* ErrorText::*part, const char** text) {
  *text = nullptr;
  for (const ErrorText& known : kErrors) {
    if (known.error == error) *text = known.*part;
  }
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

std::unique_lock<std::mutex> LockStarted(const char* call) {
  std::unique_lock lock(GetState().mutex);
  Require(GetState().started, call, ": cuInit has not succeeded");
  return lock;
}

bool Exists(CUdevice device) { return device >= 0 && device < GetState().settings.devices; }

void* Pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void RequireHeld(const Call& call, int device, const Range& range) {
  call.Require(Holds(device, range.start, range.bytes), "the ", range.bytes, " bytes of ",
               range.name, " are not in one allocation of ",
               device == kPinned ? "pinned memory" : "that device");
}

// The source is read when the copy runs.
CUresult Copy(const Call& call, int to_device, void* to, int from_device, const void* from,
              size_t bytes, CUstream stream) {
  const Range source{"the source", from, static_cast<int64_t>(bytes)};
  const Range target{"the target", to, source.bytes};
  RequireHeld(call, from_device, source);
  RequireHeld(call, to_device, target);
  call.Require(!source.Overlaps(target), "the source overlaps the target");
  const bool crosses = to_device != from_device && to_device != kPinned && from_device != kPinned;
  return Enqueue(call, stream, &Counters::copies, call.name(), [=] {
    if (GetState().settings.computes == 0) {
      if (to_device == kPinned) std::memset(to, 0, bytes);
      return;
    }
    Open(from);
    Open(to);
    std::memcpy(to, from, bytes);
    if (crosses) CloseMemory();
  });
}

CUresult EnqueueLibraryWork(CUstream stream, LibraryWork work) {
  const Call call(work.call);
  for (const Range& range : work.ranges) {
    RequireHeld(call, call.device(), range);
    for (const Range& other : work.ranges) {
      call.Require(&range == &other || !range.written || !range.Overlaps(other), range.name,
                   " overlaps ", other.name);
    }
  }
  return Enqueue(call, stream, work.counter, work.call, std::move(work.run));
}

}  // namespace

extern "C" {

extern const Services kSimulatorServices = {
    .settings = []() -> Settings& { return GetState().settings; },
    .counters =
        [] {
          const std::lock_guard lock(GetState().mutex);
          return GetState().counters;
        },
    .images = AllImages,
    .device = [](const char* call) { return Call(call).device(); },
    .may_allocate = [](const char* call) { Call(call).RequireNoCapture(); },
    .enqueue = EnqueueLibraryWork};

CUresult cuGetErrorName(CUresult error, const char** text) {
  return Describe(error, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  return Describe(error, &ErrorText::text, text);
}

CUresult cuDriverGetVersion(int* version) {
  *version = static_cast<int>(GetState().settings.driver_version);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  Require(flags == 0, "cuInit: the flags must be 0");
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  if (state.settings.init_error != 0)
    return static_cast<CUresult>(state.settings.init_error.load());
  if (state.settings.devices == 0) return CUDA_ERROR_NO_DEVICE;
  state.started = true;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  const auto lock = LockStarted(__func__);
  *count = static_cast<int>(GetState().settings.devices);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  const auto lock = LockStarted(__func__);
  if (!Exists(ordinal)) return CUDA_ERROR_INVALID_DEVICE;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  const auto lock = LockStarted(__func__);
  if (!Exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  std::snprintf(name, length, "Simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const auto lock = LockStarted(__func__);
  if (!Exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  const auto architecture = static_cast<int>(GetState().settings.architecture);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = architecture % 10; break;
    default: Fail("cuDeviceGetAttribute: attribute ", attribute, " is not simulated");
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static auto& contexts = *new std::map<int, CUctx_st>;
  const auto lock = LockStarted(__func__);
  if (!Exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  *context = &contexts.try_emplace(device, device).first->second;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  const auto lock = LockStarted(__func__);
  if (!Exists(device) || !Exists(peer)) return CUDA_ERROR_INVALID_DEVICE;
  *can = device != peer ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  const Call call(__func__);
  call.Require(flags == 0 && peer != call.context(), "it needs another context, and no flags");
  return call.context()->peers.insert(peer->device).second ? CUDA_SUCCESS
                                                           : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  Require(context != nullptr, "cuCtxPushCurrent: the context is null");
  ThisThread().contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  const Call call(__func__);
  if (context != nullptr) *context = call.context();
  ThisThread().contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const Call call(__func__);
  call.RequireNoCapture();
  call.Require(bytes > 0, "the size is 0");
  if (call.status() != CUDA_SUCCESS) return call.status();
  const int64_t left = GetState().settings.capacity - BytesInUse(call.device());
  void* const start = std::cmp_greater(bytes, left) ? nullptr : Allocate(call.device(), bytes);
  if (start == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(start);
  ++GetState().counters.allocations;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const Call call(__func__);
  if (Drain(call) != CUDA_SUCCESS) return call.status();
  Free(call.name(), call.device(), Pointer(address));
  ++GetState().counters.frees;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  const Call call(__func__);
  call.RequireNoCapture();
  call.Require(bytes > 0, "the size is 0");
  if (call.status() != CUDA_SUCCESS) return call.status();
  void* const start = Allocate(kPinned, static_cast<int64_t>(bytes));
  if (start == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = start;
  ++GetState().counters.pinned_allocations;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  const Call call(__func__);
  if (Drain(call) != CUDA_SUCCESS) return call.status();
  Free(call.name(), kPinned, address);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  const Call call(__func__);
  return Copy(call, call.device(), Pointer(to), kPinned, from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Call call(__func__);
  return Copy(call, kPinned, to, call.device(), Pointer(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Call call(__func__);
  return Copy(call, call.device(), Pointer(to), call.device(), Pointer(from), bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  const Call call(__func__);
  if (!to_context->peers.contains(from_context->device)) ++GetState().counters.staged_copies;
  return Copy(call, to_context->device, Pointer(to), from_context->device, Pointer(from), bytes,
              stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  const Call call(__func__);
  RequireHeld(call, call.device(), {"the target", Pointer(to), static_cast<int64_t>(bytes)});
  return Enqueue(call, stream, &Counters::copies, call.name(), [=] {
    if (GetState().settings.computes == 0) return;
    Open(Pointer(to));
    std::memset(Pointer(to), value, bytes);
  });
}

}  // extern "C"
}  // namespace lull::simulator

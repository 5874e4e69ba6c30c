// The stand-in for cuDNN. The real one checks each descriptor and plans each graph, for a device
// that is only described to it. What it cannot do without a GPU, make handles and execute, is ours.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

#include "tests/cuda/simulator/cache.h"
#include "tests/cuda/simulator/cudnn_descriptor.h"
#include "tests/cuda/simulator/cudnn_operations.h"
#include "tests/cuda/simulator/numbers.h"
#include "tests/cuda/simulator/services.h"
#include "tests/cuda/simulator/toolkit.h"

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

#define REAL(name) LULL_FIND(RealLibrary(), name)

namespace lull::simulator {
namespace {

using Name = Descriptor::Name;

// An H100 SXM, from its datasheet. With another version, it stands for sm_100 too.
constexpr std::string_view kDevice = R"({
"deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
"pciDeviceId": 0, "isTccDriver": 0, "multiProcessorCount": 132, "warpSize": 32,
"l2CacheSize": 52428800, "totalGlobalMem": 85000000000, "smClockRateKHz": 1980000,
"memClockRateKHz": 2619000, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
"maxCtasPerSM": 32, "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
"maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
"reservedSharedMemoryPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
"maxGridSize": [2147483647, 65535, 65535], "supportCoopLaunch": 1})";

void* RealLibrary() {
  static void* const library = [] {
    // Its attention engines look for these by name alone.
    if (dlopen(BesideThis("libplanning_driver.so").c_str(), RTLD_NOW) == nullptr) Fail(dlerror());
    OpenReal("libnvrtc-builtins.so");
    return OpenReal("libcudnn.so.9");
  }();
  return library;
}

void Succeeds(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 1024> reason{};
  REAL(cudnnGetLastErrorString)(reason.data(), reason.size() - 1);
  Fail("the real cuDNN refuses ", what, ": ", REAL(cudnnGetErrorString)(status), ": ",
       reason.data());
}

cudnnStatus_t Describe(cudnnBackendDescriptor_t device) {
  std::string text(kDevice);
  if (GetSettings().architecture == 100) text.replace(text.find("900"), 3, "1000");
  return REAL(cudnnBackendSetAttribute)(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                        CUDNN_TYPE_CHAR, std::ssize(text), text.data());
}

void AttachDevice(cudnnBackendDescriptor_t to, Name name) {
  static void* const device = [] {
    void* made = nullptr;
    Succeeds(REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made),
             "a device");
    Succeeds(Describe(made), "the device's description");
    Succeeds(REAL(cudnnBackendFinalize)(made), "the device's description");
    return made;
  }();
  Succeeds(REAL(cudnnBackendSetAttribute)(to, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device),
           "the device");
}

std::mutex& mutex = *new std::mutex;
auto& descriptors = *new std::map<const void*, std::shared_ptr<Descriptor>>;

std::shared_ptr<Descriptor> Find(const void* real) {
  const std::lock_guard lock(mutex);
  Require(descriptors.contains(real), "cuDNN got a descriptor that is null or destroyed");
  return descriptors.at(real);
}

Descriptor::Attribute AttributeOf(cudnnBackendAttributeType_t type, int64_t count,
                                  const void* values) {
  Descriptor::Attribute attribute;
  for (int64_t i = 0; i < count; ++i) {
    switch (type) {
      case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        attribute.descriptors.push_back(Find(static_cast<void* const*>(values)[i]));
        break;
      case CUDNN_TYPE_FLOAT: attribute.real = Load(Type::kF32, values, i); break;
      case CUDNN_TYPE_DOUBLE: attribute.real = Load(Type::kF64, values, i); break;
      case CUDNN_TYPE_BOOLEAN:
      case CUDNN_TYPE_CHAR:
        attribute.integers.push_back(static_cast<const char*>(values)[i]);
        break;
      case CUDNN_TYPE_INT64:
      case CUDNN_TYPE_VOID_PTR:
        attribute.integers.push_back(static_cast<const int64_t*>(values)[i]);
        break;
      default: attribute.integers.push_back(static_cast<const int32_t*>(values)[i]);
    }
  }
  return attribute;
}

// Notes what the engine of a configuration does to numbers.
void NoteEngine(Descriptor& own, cudnnBackendDescriptor_t configuration) {
  void* engine = nullptr;
  int64_t count = 0;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  Succeeds(REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine),
           "an engine");
  Succeeds(REAL(cudnnBackendGetAttribute)(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine),
           "to give an engine");
  Succeeds(
      REAL(cudnnBackendGetAttribute)(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                     CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count, notes.data()),
      "to give an engine's notes");
  REAL(cudnnBackendDestroyDescriptor)(engine);
  for (const cudnnBackendNumericalNote_t note : std::span(notes).first(count)) {
    own.uses_tensor_cores |= note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    own.is_lossy |= note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
                    note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  }
}

void RequireOwn(cudnnHandle_t handle, const char* call) {
  Require(handle != nullptr && handle->device == GetServices().device(call), call,
          ": the handle belongs to another device");
}

std::map<int64_t, void*> AddressesIn(const Descriptor& pack) {
  const auto& ids = pack.At(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).integers;
  const auto& pointers = pack.At(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).integers;
  std::map<int64_t, void*> addresses;
  for (size_t i = 0; i < ids.size(); ++i)
    addresses[ids[i]] = reinterpret_cast<void*>(pointers.at(i));
  return addresses;
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() {
  if (GetSettings().old_cudnns == 0) return REAL(cudnnGetVersion)();
  --GetSettings().old_cudnns;
  return 91000;
}
const char* cudnnGetErrorString(cudnnStatus_t status) { return REAL(cudnnGetErrorString)(status); }
void cudnnGetLastErrorString(char* text, size_t room) { REAL(cudnnGetLastErrorString)(text, room); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  GetServices().may_allocate(__func__);
  *handle = new cudnnContext{GetServices().device(__func__)};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  RequireOwn(handle, __func__);
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* real) {
  Succeeds(REAL(cudnnBackendCreateDescriptor)(type, real), "a kind of descriptor");
  if (type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
    AttachDevice(*real, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  const std::lock_guard lock(mutex);
  descriptors[*real] = std::make_shared<Descriptor>(type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t real) {
  const std::lock_guard lock(mutex);
  Require(descriptors.erase(real) == 1, __func__, ": the descriptor is null or destroyed");
  return REAL(cudnnBackendDestroyDescriptor)(real);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t real, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  const std::shared_ptr<Descriptor> own = Find(real);
  if (name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) return Describe(real);
  if (type == CUDNN_TYPE_HANDLE) {
    cudnnHandle_t handle = *static_cast<const cudnnHandle_t*>(values);
    RequireOwn(handle, __func__);
    own->device = handle->device;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
      AttachDevice(real, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    return CUDNN_STATUS_SUCCESS;
  }
  Succeeds(REAL(cudnnBackendSetAttribute)(real, name, type, count, values), "an attribute");
  own->attributes[name] = AttributeOf(type, count, values);
  if (name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH) AttachDevice(real, CUDNN_ATTR_ENGINE_DEVICEPROP);
  // A plan finds its graph as it does through the heuristics.
  if (name == CUDNN_ATTR_ENGINECFG_ENGINE)
    own->attributes[CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH] =
        own->Child(name).At(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
    NoteEngine(*own, *static_cast<void* const*>(values));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t real) {
  const std::shared_ptr<Descriptor> own = Find(real);
  const bool is_plan = own->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  if (is_plan) GetServices().may_allocate(__func__);
  if (const int64_t fault = GetSettings().cudnn_plan_status; is_plan && fault != 0)
    return static_cast<cudnnStatus_t>(fault);
  const cudnnStatus_t status = REAL(cudnnBackendFinalize)(real);
  own->finalized = status == CUDNN_STATUS_SUCCESS;
  // Any engine may turn a graph down.
  if (!is_plan && CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) {
    Succeeds(status, "a descriptor");
  }
  if (is_plan && own->finalized) {
    Succeeds(REAL(cudnnBackendGetAttribute)(real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                            CUDNN_TYPE_INT64, 1, nullptr, &own->workspace_bytes),
             "to give a workspace's size");
  }
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t real, Name name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* values) {
  Succeeds(REAL(cudnnBackendGetAttribute)(real, name, type, room, count, values),
           "to give an attribute");
  if (name != CUDNN_ATTR_ENGINEHEUR_RESULTS) return CUDNN_STATUS_SUCCESS;
  if (GetSettings().empty_heuristics != 0) *count = 0;
  // That is how a plan finds its graph.
  for (void* configuration : std::span(static_cast<void**>(values), std::min(room, *count))) {
    Find(configuration)->attributes = Find(real)->attributes;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t real_plan,
                                  cudnnBackendDescriptor_t real_pack) {
  RequireOwn(handle, __func__);
  const std::shared_ptr<Descriptor> plan = Find(real_plan), pack = Find(real_pack);
  Require(plan->finalized && pack->finalized, __func__, ": the plan or the pack is not finalized");
  Require(plan->device == handle->device, __func__, ": the plan belongs to another device");
  Require(!plan->is_lossy, __func__, ": the engine computes in a narrower type than was asked");
  const Descriptor& graph = plan->Child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                .Child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  if (plan->Child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
          .attributes.contains(CUDNN_ATTR_ENGINECFG_ENGINE))
    ++GetSettings().named_engine_calls;
  LibraryWork work = WorkOf(graph, AddressesIn(*pack), plan->uses_tensor_cores);
  if (const int64_t bytes = plan->workspace_bytes; bytes > 0) {
    const int64_t address = pack->Integer(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    Require(address % 16 == 0, __func__, ": the workspace is not aligned to 16 bytes");
    void* const workspace = reinterpret_cast<void*>(address);
    work.ranges.push_back({"the workspace", workspace, bytes, true});
    work.run = [workspace, bytes, run = std::move(work.run)] {
      Poison(workspace, bytes);
      run();
    };
  }
  const CUresult result = GetServices().enqueue(handle->stream, std::move(work));
  return result == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER;
}

}  // extern "C"
}  // namespace lull::simulator

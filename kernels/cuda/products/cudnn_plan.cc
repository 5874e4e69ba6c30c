#include "kernels/cuda/products/cudnn_plan.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/device/library.h"
#include "kernels/memory/bounded_cache.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

// The first that was built for CUDA 13.
constexpr size_t kMinVersion = 91200;
// More than a model has layers. Each may hold a kernel that was compiled for it.
constexpr size_t kCachedGraphs = 512;

std::string VersionName(size_t version) {
  // Before 9.0, the major version counted thousands.
  const size_t major = version < 10000 ? 1000 : 10000;
  return absl::StrCat(version / major, ".", version % major / 100);
}

// The version comes first, since it says more than a missing function would.
std::string WhyTooOld(const Library& library) {
  LULL_CUDA_FUNCTION(cudnnGetVersion);
  const size_t version = cudnnGetVersion();
  if (version >= kMinVersion) return "";
  return absl::StrCat("is version ", VersionName(version), ", and lull needs ",
                      VersionName(kMinVersion));
}

struct CudnnApi {
  Library library{"cuDNN", absl::StrCat("libcudnn.so.", CUDNN_MAJOR), WhyTooOld};
  LULL_CUDA_FUNCTION(cudnnGetVersion);
  LULL_CUDA_FUNCTION(cudnnGetErrorString);
  LULL_CUDA_FUNCTION(cudnnGetLastErrorString);
  LULL_CUDA_FUNCTION(cudnnCreate);
  LULL_CUDA_FUNCTION(cudnnSetStream);
  LULL_CUDA_FUNCTION(cudnnBackendCreateDescriptor);
  LULL_CUDA_FUNCTION(cudnnBackendDestroyDescriptor);
  LULL_CUDA_FUNCTION(cudnnBackendSetAttribute);
  LULL_CUDA_FUNCTION(cudnnBackendGetAttribute);
  LULL_CUDA_FUNCTION(cudnnBackendFinalize);
  LULL_CUDA_FUNCTION(cudnnBackendExecute);
};

const CudnnApi& Cudnn() {
  static const CudnnApi& cudnn = *new CudnnApi;
  return cudnn;
}

bool IsOutOfMemory(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

// A fault of the installation, though cuDNN files some of these under "not supported".
bool IsBroken(cudnnStatus_t status) {
  constexpr std::array kFaults = {CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
                                  CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
                                  CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER,
                                  CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART,
                                  CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING,
                                  CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE,
                                  CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED};
  return std::ranges::count(kFaults, status) > 0;
}

void CheckCudnn(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  Cudnn().cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  const std::string problem = absl::StrCat(call, " failed: ", Cudnn().cudnnGetErrorString(status),
                                           detail[0] != '\0' ? ": " : "", detail.data());
  if (IsOutOfMemory(status)) throw MemoryError(problem);
  throw DeviceError(problem);
}
#define LULL_CUDNN(name, ...) CheckCudnn(Cudnn().name(__VA_ARGS__), #name)

using Descriptor = std::shared_ptr<void>;
using Name = cudnnBackendAttributeName_t;
using Type = cudnnBackendAttributeType_t;

Descriptor Create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  LULL_CUDNN(cudnnBackendCreateDescriptor, type, &created);
  return {created, Cudnn().cudnnBackendDestroyDescriptor};
}

template <class T>
void Set(const Descriptor& on, Name name, Type type, const T* values, int64_t count = 1) {
  LULL_CUDNN(cudnnBackendSetAttribute, on.get(), name, type, count,
             static_cast<const void*>(values));
}

void Refer(const Descriptor& on, Name name, const Descriptor& other) {
  const void* const raw = other.get();
  Set(on, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw);
}

// Returns how many there are.
template <class T>
int64_t Get(const Descriptor& from, Name name, Type type, T* values, int64_t room = 1) {
  int64_t count = 0;
  LULL_CUDNN(cudnnBackendGetAttribute, from.get(), name, type, room, &count,
             static_cast<void*>(values));
  return count;
}

// False if cuDNN does not support what it describes.
bool Finalize(const Descriptor& descriptor) {
  const cudnnStatus_t status = Cudnn().cudnnBackendFinalize(descriptor.get());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && !IsBroken(status))
    return false;
  CheckCudnn(status, "cudnnBackendFinalize");
  return true;
}

// The problem's descriptors, and last their graph. Empty if one is not supported.
std::vector<Descriptor> BuildGraph(cudnnHandle_t handle, const CudnnProblem& problem) {
  std::vector<Descriptor> built;
  for (const auto& [type, attributes] : problem.descriptors) {
    const Descriptor descriptor = Create(type);
    for (const CudnnAttribute& attribute : attributes) {
      // Aligned for any type.
      Dims words(DivideRoundingUp(std::ssize(attribute.bytes), sizeof(int64_t)));
      std::memcpy(words.data(), attribute.bytes.data(), attribute.bytes.size());
      attribute.type == CUDNN_TYPE_BACKEND_DESCRIPTOR
          ? Refer(descriptor, attribute.name, built[words[0]])
          : Set(descriptor, attribute.name, attribute.type, words.data(), attribute.count);
    }
    if (!Finalize(descriptor)) return {};
    built.push_back(descriptor);
  }
  std::vector<void*> operations;
  operations.reserve(problem.operations.size());
  for (const CudnnId id : problem.operations)
    operations.push_back(built[static_cast<size_t>(id)].get());
  const Descriptor graph = built.emplace_back(Create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
  Set(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations.data(),
      std::ssize(operations));
  Set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle);
  if (!Finalize(graph)) return {};
  return built;
}

// Configurations of engines, the most promising first.
std::vector<Descriptor> Candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor heuristics = Create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  Refer(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  Set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
  if (!Finalize(heuristics)) return {};
  const auto fill = [&](std::span<void*> room) {
    return Get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
               room.data(), std::ssize(room));
  };
  std::vector<Descriptor> candidates(fill({}));
  std::vector<void*> raw;
  for (Descriptor& candidate : candidates) {
    candidate = Create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    raw.push_back(candidate.get());
  }
  if (!raw.empty()) candidates.resize(std::min(fill(raw), std::ssize(raw)));
  return candidates;
}

// The heuristics give attention's gradients an engine of sm_80's on sm_100 to sm_103. From 9.18 on
// there is a deterministic one for those, which cudnn-frontend names with these knobs. Null if this
// cuDNN does not take them.
Descriptor BlackwellGradients(const Descriptor& graph) {
  constexpr int64_t kEngine = 5;
  constexpr std::array<std::pair<cudnnBackendKnobType_t, int64_t>, 2> kKnobs = {
      {{CUDNN_KNOB_TYPE_KERNEL_CFG, 31}, {CUDNN_KNOB_TYPE_STAGES, 2}}};
  const auto finalize = [](const Descriptor& descriptor) {
    return Cudnn().cudnnBackendFinalize(descriptor.get()) == CUDNN_STATUS_SUCCESS;
  };
  const Descriptor engine = Create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Refer(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph);
  Set(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, &kEngine);
  if (!finalize(engine)) return nullptr;
  std::vector<Descriptor> parts = {engine};
  std::vector<void*> choices;
  for (const auto& [knob, value] : kKnobs) {
    const Descriptor& choice = parts.emplace_back(Create(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR));
    Set(choice, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, &knob);
    Set(choice, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, &value);
    if (!finalize(choice)) return nullptr;
    choices.push_back(choice.get());
  }
  const Descriptor configuration = Create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  Refer(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, engine);
  Set(configuration, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR,
      choices.data(), std::ssize(choices));
  if (!finalize(configuration)) return nullptr;
  parts.push_back(configuration);
  return {std::make_shared<std::vector<Descriptor>>(std::move(parts)), configuration.get()};
}

// Winograd's and Fourier's transforms round worse, and spread a NaN beyond its windows.
bool IsFaithful(const Descriptor& candidate, const CudnnProblem& problem) {
  const Descriptor engine = Create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  void* raw = engine.get();
  Get(candidate, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw);
  // With room for those that later versions add.
  std::array<cudnnBackendNumericalNote_t, size_t{2} * CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count = Get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                            notes.data(), std::ssize(notes));
  return std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return problem.may_use_tensor_cores;
    // Each note below this one is a loss of precision or of determinism.
    return note >= CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  });
}

// Null if the engine turns the graph down, which it may do with any status.
Descriptor ExecutionPlan(cudnnHandle_t handle, const Descriptor& candidate) {
  Descriptor plan = Create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  Set(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle);
  Refer(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
  const cudnnStatus_t status = Cudnn().cudnnBackendFinalize(plan.get());
  // The choice must not depend on how much memory happens to be free, or hide a broken library.
  if (IsOutOfMemory(status) || IsBroken(status)) CheckCudnn(status, "cudnnBackendFinalize");
  return status == CUDNN_STATUS_SUCCESS ? plan : nullptr;
}

void Execute(cudnnHandle_t handle, const Descriptor& plan, std::span<const int64_t> ids,
             std::span<const void* const> pointers, void* workspace) {
  const Descriptor pack = Create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  Set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), std::ssize(ids));
  Set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.data(),
      std::ssize(pointers));
  Set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace);
  LULL_CUDNN(cudnnBackendFinalize, pack.get());
  LULL_CUDNN(cudnnBackendExecute, handle, plan.get(), pack.get());
}

// A handle serves one thread at a time, so planning, which lacks the GPU's mutex, has its own.
struct Handles {
  cudnnHandle_t planning = nullptr;
  std::array<cudnnHandle_t, kStreams> streams{};
};

// All of them now, since that allocates, and a stream's first call may be captured.
void CreateMissing(Gpu& gpu, Handles& handles) {
  const auto create = [](cudnnHandle_t& handle) {
    cudnnHandle_t created = handle;
    if (created == nullptr) LULL_CUDNN(cudnnCreate, &created);
    handle = created;
  };
  const Gpu::Lock lock(gpu);
  for (int stream = 0; stream < kStreams; ++stream) {
    create(handles.streams[stream]);
    LULL_CUDNN(cudnnSetStream, handles.streams[stream], gpu.stream(stream));
  }
  create(handles.planning);
}

std::shared_ptr<const CudnnPlan> MakePlan(const Handles& handles, const CudnnProblem& problem,
                                          int architecture) {
  const std::vector<Descriptor> graph = BuildGraph(handles.planning, problem);
  if (graph.empty()) return nullptr;
  const auto attempt = [&](const Descriptor& candidate) -> std::shared_ptr<const CudnnPlan> {
    if (candidate == nullptr || !IsFaithful(candidate, problem)) return nullptr;
    const Descriptor plan = ExecutionPlan(handles.planning, candidate);
    if (plan == nullptr) return nullptr;
    int64_t bytes = 0;
    Get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes);
    if (bytes > problem.max_workspace_bytes) return nullptr;
    // cuDNN does not promise that a plan outlives what it was made from.
    return std::make_shared<CudnnPlan>(
        bytes,
        [handles, graph, candidate, plan](int stream, auto ids, auto pointers, void* workspace) {
          Execute(handles.streams[stream], plan, ids, pointers, workspace);
        });
  };
  if (problem.is_attention_gradients && architecture >= 100 && architecture <= 103 &&
      CudnnVersion() >= 91800) {
    if (auto plan = attempt(BlackwellGradients(graph.back()))) return plan;
  }
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& candidate : Candidates(graph.back(), mode)) {
      if (auto plan = attempt(candidate)) return plan;
    }
  }
  return nullptr;
}

struct CudnnOnGpu {
  Handles handles;
  BoundedCache<CudnnProblem, std::shared_ptr<const CudnnPlan>> plans{kCachedGraphs};
};

}  // namespace

std::shared_ptr<const CudnnPlan> PlanCudnn(Gpu& gpu, const CudnnProblem& problem) {
  static std::mutex& mutex = *new std::mutex;
  static auto& gpus = *new std::map<int, CudnnOnGpu>;
  const std::lock_guard lock(mutex);
  CudnnOnGpu& own = gpus[gpu.index()];
  if (own.handles.planning == nullptr) CreateMissing(gpu, own.handles);
  return own.plans.Get(problem, [&] { return MakePlan(own.handles, problem, gpu.architecture()); });
}

int64_t CudnnVersion() { return static_cast<int64_t>(Cudnn().cudnnGetVersion()); }

}  // namespace lull::kernels::cuda

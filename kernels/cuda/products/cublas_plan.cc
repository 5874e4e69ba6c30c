#include "kernels/cuda/products/cublas_plan.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <span>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/device/library.h"
#include "kernels/memory/bounded_cache.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

// What NVIDIA recommends for Hopper. A plan takes only what its algorithm asks for.
constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;
// Far more than a model has shapes, at a few KB each.
constexpr size_t kCachedPlans = 2048;

// The version comes first, since it says more than a missing function would.
std::string WhyCublasIsTooOld(const Library& library) {
  LULL_CUDA_FUNCTION(cublasLtGetVersion);
  const size_t version = cublasLtGetVersion();
  if (version / 10000 >= CUBLAS_VER_MAJOR) return "";
  return absl::StrCat("is version ", version / 10000, ".", version / 100 % 100, ", and lull needs ",
                      CUBLAS_VER_MAJOR, ".0");
}

struct CublasApi {
  Library library{"cuBLASLt", absl::StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR), WhyCublasIsTooOld};
  LULL_CUDA_FUNCTION(cublasLtGetStatusName);
  LULL_CUDA_FUNCTION(cublasLtCreate);
  LULL_CUDA_FUNCTION(cublasLtMatmulDescCreate);
  LULL_CUDA_FUNCTION(cublasLtMatmulDescDestroy);
  LULL_CUDA_FUNCTION(cublasLtMatmulDescSetAttribute);
  LULL_CUDA_FUNCTION(cublasLtMatrixLayoutCreate);
  LULL_CUDA_FUNCTION(cublasLtMatrixLayoutDestroy);
  LULL_CUDA_FUNCTION(cublasLtMatrixLayoutSetAttribute);
  LULL_CUDA_FUNCTION(cublasLtMatmulPreferenceCreate);
  LULL_CUDA_FUNCTION(cublasLtMatmulPreferenceDestroy);
  LULL_CUDA_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  LULL_CUDA_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  LULL_CUDA_FUNCTION(cublasLtMatmulAlgoConfigGetAttribute);
  LULL_CUDA_FUNCTION(cublasLtMatmul);
};

const CublasApi& Cublas() {
  static const CublasApi& cublas = *new CublasApi;
  return cublas;
}

void CheckCublas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string problem =
      absl::StrCat(call, " failed: ", Cublas().cublasLtGetStatusName(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw MemoryError(problem);
  throw DeviceError(problem);
}
#define LULL_CUBLAS(name, ...) CheckCublas(Cublas().name(__VA_ARGS__), #name)

using Operation = std::shared_ptr<std::remove_pointer_t<cublasLtMatmulDesc_t>>;
using Layout = std::shared_ptr<std::remove_pointer_t<cublasLtMatrixLayout_t>>;
using Preference = std::shared_ptr<std::remove_pointer_t<cublasLtMatmulPreference_t>>;

// Callers name T, since the library checks each attribute's size.
template <class T>
void Set(const Operation& on, cublasLtMatmulDescAttributes_t name, std::type_identity_t<T> value) {
  LULL_CUBLAS(cublasLtMatmulDescSetAttribute, on.get(), name, static_cast<void*>(&value),
              sizeof(T));
}
template <class T>
void Set(const Layout& on, cublasLtMatrixLayoutAttribute_t name, int64_t number) {
  const auto value = static_cast<T>(number);
  LULL_CUBLAS(cublasLtMatrixLayoutSetAttribute, on.get(), name, &value, sizeof(T));
}
template <class T>
void Set(const Preference& on, cublasLtMatmulPreferenceAttributes_t name, int64_t number) {
  const auto value = static_cast<T>(number);
  LULL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, on.get(), name, &value, sizeof(T));
}

cudaDataType_t CublasType(DType dtype) {
  if (SizeOf(dtype) == 2) return dtype == f16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == f32 ? CUDA_R_32F : CUDA_R_64F;
}

Operation OperationFor(const CublasProblem& problem) {
  const DType lane = LaneOf(problem.a.dtype);
  const cublasComputeType_t math = lane == f64    ? CUBLAS_COMPUTE_64F
                                   : problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t created = nullptr;
  LULL_CUBLAS(cublasLtMatmulDescCreate, &created, math, CublasType(lane));
  Operation operation(created, Cublas().cublasLtMatmulDescDestroy);
  const auto form = [](const auto& matrix) {
    return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  Set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, form(problem.a));
  Set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, form(problem.b));
  if (problem.bias_alignment != 0) {
    Set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  problem.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    // The heuristics take the bias's alignment from this address, and do not read there.
    Set<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                     std::bit_cast<const void*>(problem.bias_alignment));
  } else if (problem.relu) {
    Set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  }
  return operation;
}

Layout LayoutFor(const CublasProblem::Matrix& matrix, int64_t batch) {
  cublasLtMatrixLayout_t created = nullptr;
  LULL_CUBLAS(cublasLtMatrixLayoutCreate, &created, CublasType(matrix.dtype), matrix.rows,
              matrix.columns, matrix.leap);
  Layout layout(created, Cublas().cublasLtMatrixLayoutDestroy);
  if (batch > 1) {
    Set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    Set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }
  return layout;
}

Preference PreferenceFor(const CublasProblem& problem) {
  cublasLtMatmulPreference_t created = nullptr;
  LULL_CUBLAS(cublasLtMatmulPreferenceCreate, &created);
  Preference preference(created, Cublas().cublasLtMatmulPreferenceDestroy);
  Set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
  // The other schemes add the parts of a split sum in the output's type.
  Set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  Set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a.alignment);
  Set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b.alignment);
  Set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.d.alignment);
  Set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d.alignment);
  return preference;
}

// 0 or 1, in the type of the product's scales.
const void* Scale(DType lane, bool one) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const int at = one ? 1 : 0;
  return lane == f64 ? static_cast<const void*>(&kDoubles[at]) : &kFloats[at];
}

// Until CUDA 13.4 Update 1, algorithm 66 can be wrong if its splits do not divide k (NVIDIA's issue
// 6580689).
bool IsSound(const cublasLtMatmulHeuristicResult_t& result, const CublasProblem& problem) {
  if (result.state != CUBLAS_STATUS_SUCCESS) return false;
  const auto read = [&](cublasLtMatmulAlgoConfigAttributes_t name) {
    int32_t value = 0;
    size_t written = 0;
    LULL_CUBLAS(cublasLtMatmulAlgoConfigGetAttribute, &result.algo, name, &value, sizeof value,
                &written);
    return value;
  };
  const int64_t k = problem.a.transposed ? problem.a.rows : problem.a.columns;
  const int32_t splits = read(CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  return read(CUBLASLT_ALGO_CONFIG_ID) != 66 || splits == 0 || splits == 1 ||
         (splits > 1 && k % splits == 0);
}

std::shared_ptr<const CublasPlan> MakePlan(cublasLtHandle_t handle, const CublasProblem& problem) {
  const Operation operation = OperationFor(problem);
  const Layout a = LayoutFor(problem.a, problem.batch);
  const Layout b = LayoutFor(problem.b, problem.batch);
  const Layout d = LayoutFor(problem.d, problem.batch);
  std::array<cublasLtMatmulHeuristicResult_t, 16> results{};
  int found = 0;
  const cublasStatus_t status = Cublas().cublasLtMatmulAlgoGetHeuristic(
      handle, operation.get(), a.get(), b.get(), d.get(), d.get(), PreferenceFor(problem).get(),
      static_cast<int>(results.size()), results.data(), &found);
  // Whatever it says against an epilogue, the caller can do without one.
  const bool has_bias = problem.bias_alignment != 0;
  if (status == CUBLAS_STATUS_INVALID_VALUE && (has_bias || problem.relu)) return nullptr;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return nullptr;
  CheckCublas(status, "cublasLtMatmulAlgoGetHeuristic");
  const std::span offered(results.data(), found);
  const auto sound =
      std::ranges::find_if(offered, [&](const auto& result) { return IsSound(result, problem); });
  if (sound == offered.end()) return nullptr;
  const cublasLtMatmulHeuristicResult_t best = *sound;

  const void* const alpha = Scale(LaneOf(problem.a.dtype), true);
  const void* const beta = Scale(LaneOf(problem.a.dtype), problem.add);
  const auto enqueue = [=](CUstream stream, const CublasPlan::Pointers& at) {
    if (has_bias) Set<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, at.bias);
    LULL_CUBLAS(cublasLtMatmul, handle, operation.get(), alpha, at.a, a.get(), at.b, b.get(), beta,
                at.d, d.get(), at.d, d.get(), &best.algo, at.workspace, best.workspaceSize, stream);
  };
  return std::make_shared<CublasPlan>(static_cast<int64_t>(best.workspaceSize), enqueue);
}

struct OnGpu {
  cublasLtHandle_t handle = nullptr;  // It holds no stream, so all streams share it.
  BoundedCache<CublasProblem, std::shared_ptr<const CublasPlan>> plans{kCachedPlans};
};

}  // namespace

std::shared_ptr<const CublasPlan> PlanCublas(const Gpu& gpu, const CublasProblem& problem) {
  static std::mutex& mutex = *new std::mutex;
  static auto& gpus = *new std::map<int, OnGpu>;
  const std::lock_guard lock(mutex);
  OnGpu& own = gpus[gpu.index()];
  if (own.handle == nullptr) {
    cublasLtHandle_t handle = nullptr;
    LULL_CUBLAS(cublasLtCreate, &handle);
    own.handle = handle;
  }
  return own.plans.Get(problem, [&] { return MakePlan(own.handle, problem); });
}

}  // namespace lull::kernels::cuda

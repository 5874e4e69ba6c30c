// The stand-in for cuBLASLt. Its algorithms need all the alignment that a preference promises, and
// some of the workspace that it offers.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <string>
#include <vector>

#include "tests/cuda/simulator/numbers.h"
#include "tests/cuda/simulator/rules.h"
#include "tests/cuda/simulator/services.h"

struct cublasLtContext {
  int device;
  cudaStream_t stream = nullptr;  // Of its first product.
};

namespace lull::simulator {
namespace {

constexpr uint64_t kWorkspaceBytes = 4096;

// Column-major.
struct Matrix {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  int32_t bias_type = -1;
  const void* bias = nullptr;
  int64_t bias_stride = 0;

  bool adds_bias() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
};

struct Preference {
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // Of A, B, C and D.
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

struct Algorithm {
  Preference needs;
  uint64_t bias_alignment;
  uint64_t problem;  // A hash.
  int32_t id = 0, splits = 1;
};

// The major version of the compute capability.
int64_t Generation() { return GetSettings().architecture / 10; }

// Ours lie in NVIDIA's opaque structs, which a caller may have on its stack.
template <class Own, class Opaque>
Own& As(Opaque* opaque) {
  static_assert(sizeof(Own) <= sizeof(Opaque));
  Require(opaque != nullptr, "cuBLASLt got a null descriptor");
  return *std::launder(reinterpret_cast<Own*>(const_cast<std::remove_const_t<Opaque>*>(opaque)));
}

template <class Opaque, class Own>
cublasStatus_t Start(Opaque* opaque, const Own& own) {
  new (&As<Own>(opaque)) Own(own);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Opaque>
cublasStatus_t Destroy(Opaque* opaque) {
  delete opaque;
  return CUBLAS_STATUS_SUCCESS;
}

template <class Field>
cublasStatus_t Set(Field& field, const void* value, size_t bytes) {
  Require(bytes == sizeof(field), "a cuBLASLt attribute of ", sizeof(field), " bytes got ", bytes);
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

Type TypeOf(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return Type::kF16;
    case CUDA_R_16BF: return Type::kBf16;
    case CUDA_R_32F: return Type::kF32;
    case CUDA_R_64F: return Type::kF64;
    default: Fail("cuBLASLt: type ", type, " is not simulated");
  }
}

// A null address promises the most.
uint64_t AlignmentOf(const void* address) {
  const uint64_t bits = reinterpret_cast<uint64_t>(address) | 256;
  return bits & -bits;
}

struct Problem {
  Operation operation;
  Matrix a, b, c, d;

  int64_t k() const { return operation.transpose_a == CUBLAS_OP_N ? a.columns : a.rows; }
};

void CheckTypes(const Problem& problem) {
  const auto& [operation, a, b, c, d] = problem;
  const auto is = [&](cublasComputeType_t compute, cudaDataType scale, cudaDataType in,
                      cudaDataType out) {
    return operation.compute == compute && operation.scale == scale && a.type == in &&
           b.type == in && c.type == out && d.type == out;
  };
  bool supported = is(CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F, CUDA_R_64F) ||
                   is(CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F);
  for (const cublasComputeType_t compute : {CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_PEDANTIC}) {
    for (const cudaDataType in : {CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F}) {
      supported |= is(compute, CUDA_R_32F, in, in) || is(compute, CUDA_R_32F, in, CUDA_R_32F);
    }
  }
  Require(supported, "cuBLASLt has no such combination of types");
  Require(operation.bias_type == -1 || operation.bias_type == d.type,
          "cuBLASLt: the bias must have the result's type");
}

void CheckShapes(const Problem& problem) {
  const auto& [operation, a, b, c, d] = problem;
  for (const Matrix& matrix : {a, b, c, d}) {
    Require(matrix.rows > 0 && matrix.columns > 0 && matrix.batch > 0, "cuBLASLt: an empty matrix");
    Require(std::max({matrix.rows, matrix.columns, matrix.leading}) <= INT32_MAX,
            "cuBLASLt: a size needs more than 32 bits");
    Require(Generation() < 9 || Generation() > 11 ||
                matrix.leading * SizeOf(TypeOf(matrix.type)) <= INT32_MAX,
            "cuBLASLt: a leading dimension has 2^31 bytes");
    Require(Generation() != 12 || matrix.batch == 1 || matrix.batch_stride != 0,
            "cuBLASLt: a batch stride of 0 on sm_120");
    Require(matrix.leading >= matrix.rows, "cuBLASLt: a leading dimension of ", matrix.leading,
            " for ", matrix.rows, " rows");
    Require(matrix.batch == d.batch && matrix.batch_stride >= 0, "cuBLASLt: the batches differ");
  }
  const auto fits = [](const Matrix& matrix, int32_t transpose, int64_t rows, int64_t columns) {
    if (transpose != CUBLAS_OP_N) std::swap(rows, columns);
    return matrix.rows == rows && matrix.columns == columns;
  };
  Require(fits(a, operation.transpose_a, d.rows, problem.k()) &&
              fits(b, operation.transpose_b, problem.k(), d.columns) &&
              fits(c, CUBLAS_OP_N, d.rows, d.columns),
          "cuBLASLt: the shapes do not match");
  Require(d.batch == 1 || d.batch_stride >= d.leading * (d.columns - 1) + d.rows ||
              (d.batch_stride >= d.rows && d.batch_stride * (d.batch - 1) + d.rows <= d.leading),
          "cuBLASLt: the results of a batch overlap");
}

Problem ProblemOf(cublasLtHandle_t handle, const char* call, cublasLtMatmulDesc_t operation,
                  std::array<cublasLtMatrixLayout_t, 4> layouts) {
  Require(handle != nullptr && handle->device == GetServices().device(call), call,
          ": the handle belongs to another device");
  const Problem problem = {As<Operation>(operation), As<Matrix>(layouts[0]), As<Matrix>(layouts[1]),
                           As<Matrix>(layouts[2]), As<Matrix>(layouts[3])};
  Require((problem.operation.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS) == 0 ||
              problem.operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
          call, ": epilogue ", problem.operation.epilogue, " is not simulated");
  CheckTypes(problem);
  CheckShapes(problem);
  return problem;
}

uint64_t HashOf(const Problem& problem) {
  const Operation& operation = problem.operation;
  std::string text;
  const auto add = [&](auto... numbers) { ((text += std::to_string(numbers) + " "), ...); };
  add(operation.compute, operation.transpose_a, operation.transpose_b, operation.epilogue);
  for (const Matrix& matrix : {problem.a, problem.b, problem.c, problem.d}) {
    add(matrix.type, matrix.rows, matrix.columns, matrix.leading, matrix.batch_stride);
  }
  return std::hash<std::string>()(text);
}

Range RangeOf(const char* name, const Matrix& matrix, const void* start, uint32_t alignment) {
  const int64_t size = SizeOf(TypeOf(matrix.type));
  Require(AlignmentOf(start) >= std::max<uint64_t>(alignment, size), "cublasLtMatmul: ", name,
          " is less aligned than the preference said");
  const int64_t last =
      (matrix.batch - 1) * matrix.batch_stride + (matrix.columns - 1) * matrix.leading;
  return {name, start, (last + matrix.rows) * size};
}

// One matrix of a batch, transposed if it is to be, and dense.
std::vector<double> Gather(const Matrix& matrix, const void* start, int64_t item, int32_t transpose,
                           bool tf32) {
  std::vector<double> dense(matrix.rows * matrix.columns);
  for (int64_t j = 0; j < matrix.columns; ++j) {
    for (int64_t i = 0; i < matrix.rows; ++i) {
      const double x =
          Load(TypeOf(matrix.type), start, item * matrix.batch_stride + j * matrix.leading + i);
      dense[transpose == CUBLAS_OP_N ? j * matrix.rows + i : i * matrix.columns + j] =
          tf32 ? AsTf32(x) : x;
    }
  }
  return dense;
}

struct Operands {
  double alpha, beta;
  const void *a, *b, *c;
  void* d;
};

void Multiply(const Problem& problem, const Operands& at) {
  const auto& [operation, a, b, c, d] = problem;
  const bool tf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool relu = (operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0;
  const bool drops_nan = GetSettings().relu_drops_nan != 0;
  const Type type = TypeOf(d.type);
  const int64_t m = d.rows, k = problem.k();
  for (int64_t item = 0; item < d.batch; ++item) {
    const std::vector<double> left = Gather(a, at.a, item, operation.transpose_a, tf32);
    const std::vector<double> right = Gather(b, at.b, item, operation.transpose_b, tf32);
    for (int64_t j = 0; j < d.columns; ++j) {
      std::vector<double> column(m);
      for (int64_t p = 0; p < k; ++p) {
        for (int64_t i = 0; i < m; ++i) column[i] += left[p * m + i] * right[j * k + p];
      }
      for (int64_t i = 0; i < m; ++i) {
        double x = at.alpha * column[i];
        if (at.beta != 0)
          x += at.beta * Load(type, at.c, item * c.batch_stride + j * c.leading + i);
        if (operation.adds_bias())
          x += Load(type, operation.bias, item * operation.bias_stride + i);
        if (relu && (x <= 0 || (drops_nan && std::isnan(x)))) x = 0;
        Store(type, at.d, item * d.batch_stride + j * d.leading + i, x);
      }
    }
  }
}

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return 130100; }

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_EXECUTION_FAILED ? "CUBLAS_STATUS_EXECUTION_FAILED"
         : status == CUBLAS_STATUS_NOT_SUPPORTED  ? "CUBLAS_STATUS_NOT_SUPPORTED"
                                                  : "CUBLAS_STATUS_SUCCESS";
}

const char* cublasLtGetStatusString(cublasStatus_t status) { return cublasLtGetStatusName(status); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  GetServices().may_allocate(__func__);
  *handle = new cublasLtContext{GetServices().device(__func__)};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return Start(*layout = new cublasLtMatrixLayoutOpaque_t,
               Matrix{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  auto& matrix = As<Matrix>(layout);
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return Set(matrix.batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return Set(matrix.batch_stride, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_ORDER: Fail(__func__, ": row order has no epilogues");
    default: Fail(__func__, ": attribute ", attribute, " is not simulated");
  }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return Start(*operation = new cublasLtMatmulDescOpaque_t, Operation{compute, scale});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return Destroy(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& own = As<Operation>(operation);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return Set(own.transpose_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return Set(own.transpose_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return Set(own.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return Set(own.bias, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE: return Set(own.bias_stride, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return Set(own.bias_type, value, bytes);
    default: Fail(__func__, ": attribute ", attribute, " is not simulated");
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Start(*preference = new cublasLtMatmulPreferenceOpaque_t, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& own = As<Preference>(preference);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return Set(own.workspace_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return Set(own.reduction_schemes, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return Set(own.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return Set(own.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return Set(own.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return Set(own.alignments[3], value, bytes);
    default: Fail(__func__, ": attribute ", attribute, " is not simulated");
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  const Problem problem = ProblemOf(handle, __func__, operation, {a, b, c, d});
  Require(wanted > 0, __func__, ": no result is asked for");
  *count = GetSettings().empty_heuristics != 0 ? 0 : 1;
  if (*count == 0) return CUBLAS_STATUS_SUCCESS;
  Preference needs = As<Preference>(preference);
  needs.workspace_bytes = std::min(needs.workspace_bytes, kWorkspaceBytes);
  const Algorithm plain{needs, AlignmentOf(problem.operation.bias), HashOf(problem)};
  std::vector offered = {plain};
  // For a long sum, the first choice is algorithm 66 in two splits.
  if (Generation() >= 9 && Generation() <= 11 && problem.k() > 1024) {
    offered.push_back(plain);
    offered[0].id = 66;
    offered[0].splits = 2;
  }
  *count = std::min(wanted, static_cast<int>(offered.size()));
  for (int i = 0; i < *count; ++i) {
    results[i] = {.workspaceSize = needs.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    Start(&results[i].algo, offered[i]);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    void* value, size_t bytes, size_t* written) {
  Require(attribute == CUBLASLT_ALGO_CONFIG_ID || attribute == CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
          __func__, ": attribute ", attribute, " is not simulated");
  Require(bytes == sizeof(int32_t), __func__, ": it has 4 bytes");
  const auto& own = As<Algorithm>(algorithm);
  std::memcpy(value, attribute == CUBLASLT_ALGO_CONFIG_ID ? &own.id : &own.splits,
              *written = bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Problem problem =
      ProblemOf(handle, __func__, operation, {a_layout, b_layout, c_layout, d_layout});
  // With none, it asks its heuristics, for the addresses that it has.
  if (chosen == nullptr && GetSettings().empty_heuristics != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto [needs, bias_alignment, hash, id, splits] =
      chosen != nullptr ? As<Algorithm>(chosen) : Algorithm{{0, {}}, 1, HashOf(problem)};
  Require(hash == HashOf(problem), __func__, ": the algorithm was chosen for another problem");
  Require(id != 66 || problem.k() % splits == 0, __func__,
          ": algorithm 66 is wrong for uneven splits");
  Require(!problem.operation.adds_bias() || AlignmentOf(problem.operation.bias) >= 16, __func__,
          ": the bias is not aligned to 16 bytes");
  if (handle->stream == nullptr) handle->stream = stream;
  Require((Generation() != 10 && Generation() != 11) || stream == handle->stream, __func__,
          ": on this GPU, products on two streams can spoil each other");
  Require(workspace_bytes >= needs.workspace_bytes && AlignmentOf(workspace) == 256, __func__,
          ": the workspace is too small, or not aligned to 256 bytes");

  const Type scale = TypeOf(problem.operation.scale);
  const Operands at = {Load(scale, alpha, 0), Load(scale, beta, 0), a, b, c, d};
  std::vector ranges = {RangeOf("D", problem.d, d, needs.alignments[3]),
                        RangeOf("A", problem.a, a, needs.alignments[0]),
                        RangeOf("B", problem.b, b, needs.alignments[1])};
  ranges[0].written = true;
  const Range c_range = RangeOf("C", problem.c, c, needs.alignments[2]);
  if (c != d && at.beta != 0) ranges.push_back(c_range);
  if (const Operation& own = problem.operation; own.adds_bias()) {
    const Matrix bias = {problem.d.type, problem.d.rows, 1, 0, problem.d.batch, own.bias_stride};
    ranges.push_back(RangeOf("the bias", bias, own.bias, bias_alignment));
  }
  if (workspace_bytes > 0) {
    ranges.push_back({"the workspace", workspace, static_cast<int64_t>(workspace_bytes), true});
  }
  const auto run = [problem, at, workspace, used = needs.workspace_bytes] {
    Poison(workspace, static_cast<int64_t>(used));
    Multiply(problem, at);
  };
  const CUresult result =
      GetServices().enqueue(stream, {__func__, &Counters::cublas_calls, ranges, run});
  return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
}  // namespace lull::simulator

// A row-major matrix is its transpose in column-major order, so cuBLASLt computes out' = b' a'.
#include "kernels/cuda/products/cublas.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "kernels/cuda/arrays.h"
#include "kernels/cuda/device/memory.h"
#include "kernels/cuda/products/cublas_plan.h"

namespace lull::kernels::cuda {
namespace {

using Matrix = CublasProblem::Matrix;

// cuBLASLt's kernels take sizes as 32-bit integers, and some a leading dimension's bytes too
// (CUB-9572).
constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();
// An epilogue may fault on a bias with less, whatever the heuristics were told.
constexpr int64_t kMinBiasAlignment = 16;
constexpr int64_t kMaxRepeatedBytes = int64_t{256} << 20;
// Enough to fill a tile, so that the probe runs the kind of kernel that real products do.
constexpr int64_t kProbeSide = 64;

// The transpose of a view with the axes [batch, row, column].
std::optional<Matrix> TransposeOf(const View& view, const Dims& dims) {
  for (const auto& [along, across] : {std::pair(2, 1), std::pair(1, 2)}) {
    const int64_t leap = dims[across] == 1 ? dims[along] : view.strides[across];
    if ((dims[along] != 1 && view.strides[along] != 1) || leap < dims[along]) continue;
    if (std::max(leap * SizeOf(view.dtype), dims[across]) > kMaxSize) break;
    const int64_t batch_stride = dims[0] == 1 ? 0 : view.strides[0];
    const int64_t alignment = std::gcd(AlignmentOf(view.address, BytesSpanned(dims, view)),
                                       batch_stride * SizeOf(view.dtype));
    return Matrix{view.dtype, dims[along], dims[across], leap, batch_stride, alignment, along == 1};
  }
  return std::nullopt;
}

// Runs a product of NaNs, if it may on a stream where it need not wait for a plan's kernels.
bool ProbeRelu(Gpu& gpu, DType operands, DType result, bool tf32) {
  const Matrix square{operands, kProbeSide, kProbeSide, kProbeSide};
  const auto plan = PlanCublas(gpu, {.a = square,
                                     .b = square,
                                     .d = {result, kProbeSide, kProbeSide, kProbeSide},
                                     .bias_alignment = kAlignment,
                                     .relu = true,
                                     .tf32 = tf32});
  if (plan == nullptr) return false;
  constexpr int64_t kCount = kProbeSide * kProbeSide;
  constexpr int64_t kBytes = kCount * sizeof(double);

  const Gpu::Lock lock(gpu);
  CUstream stream = gpu.streams_beside_cublas() > 1 ? gpu.uploads() : gpu.stream(0);
  const std::shared_ptr<std::byte> host = Pinned(gpu, 3 * kBytes);
  // The operands, in which all ones are a NaN of every type, then the bias and the result.
  std::memset(host.get(), 0xff, kBytes);
  std::memset(host.get() + kBytes, 0, 2 * kBytes);
  const CUdeviceptr memory = AllocateUnpooled(gpu, 3 * kBytes + plan->workspace_bytes);
  const absl::Cleanup free = [&] { Driver().cuMemFree(memory); };
  CUevent done = nullptr;
  LULL_CUDA(cuEventCreate, &done, CU_EVENT_DISABLE_TIMING);
  const absl::Cleanup destroy = [&] { Driver().cuEventDestroy(done); };

  const auto at = [&](int64_t part) { return std::bit_cast<void*>(memory + part * kBytes); };
  LULL_CUDA(cuMemcpyHtoDAsync, memory, host.get(), 3 * kBytes, stream);
  plan->enqueue(stream, {at(0), at(0), at(2), at(1), plan->workspace_bytes > 0 ? at(3) : nullptr});
  LULL_CUDA(cuMemcpyDtoHAsync, host.get(), OnDevice(at(2)), kBytes, stream);
  LULL_CUDA(cuEventRecord, done, stream);
  LULL_CUDA(cuEventSynchronize, done);
  return VisitStored(result, [&]<class T>(T) {
    const auto* values = reinterpret_cast<const T*>(host.get());
    return std::all_of(values, values + kCount,
                       [](T x) { return std::isnan(static_cast<float>(x)); });
  });
}

// NVIDIA does not say whether its ReLU does.
bool ReluKeepsNan(Gpu& gpu, DType operands, DType result, bool tf32) {
  static std::mutex& mutex = *new std::mutex;
  static auto& answers = *new std::map<std::tuple<int, DType, DType, bool>, bool>;
  const std::lock_guard lock(mutex);
  const std::tuple key(gpu.index(), operands, result, tf32);
  if (!answers.contains(key)) answers.emplace(key, ProbeRelu(gpu, operands, result, tf32));
  return answers.at(key);
}

}  // namespace

bool LowerToCublas(const Gemm& gemm, Lowering& out) {
  const int64_t batch = gemm.batch[0];
  const Dims a_dims = {batch, gemm.m, gemm.k};
  const Dims b_dims = {batch, gemm.k, gemm.n};
  const Dims out_dims = {batch, gemm.m, gemm.n};
  // On sm_120, cuBLASLt reads past an operand whose batch stride is 0 (NVIDIA's issue 6040940).
  for (const auto& [operand, dims] : {std::pair(&Gemm::a, a_dims), std::pair(&Gemm::b, b_dims)}) {
    const View& shared = gemm.*operand;
    if (out.gpu->architecture() / 10 != 12 || batch == 1 || shared.strides[0] != 0) continue;
    if (Product(dims) * SizeOf(shared.dtype) > kMaxRepeatedBytes) return false;
    Gemm repeated = gemm;
    repeated.*operand = DenseScratch(dims, shared.dtype, out);
    LowerCopy(dims, shared, repeated.*operand, out);
    return LowerToCublas(repeated, out);
  }
  const std::optional<Matrix> a = TransposeOf(gemm.a, a_dims);
  const std::optional<Matrix> b = TransposeOf(gemm.b, b_dims);
  const std::optional<Matrix> d = TransposeOf(gemm.out, out_dims);
  if (!a || !b || !d || d->transposed) return false;

  const auto& [bias, relu] = gemm.epilogue;
  const bool tf32 = out.tf32 && a->dtype == f32;
  if (relu && !ReluKeepsNan(*out.gpu, a->dtype, d->dtype, tf32)) return false;
  // The bias must have the output's type.
  const int64_t bias_bytes = gemm.n * SizeOf(d->dtype);
  // Only a single number may be an argument, and so be aligned for no more than its size.
  const int64_t own_alignment =
      bias ? AlignmentOf(bias->address, gemm.n > 1 ? kAlignment : bias_bytes) : 0;
  const bool copies_bias = bias && (bias->dtype != d->dtype || own_alignment < kMinBiasAlignment);
  const int64_t bias_alignment = !bias ? 0 : copies_bias ? kAlignment : own_alignment;
  const auto plan = PlanCublas(*out.gpu, {*b, *a, *d, batch, bias_alignment, gemm.add, relu, tf32});
  if (plan == nullptr) return false;

  LibraryCall call{.operands = {{gemm.b.address, BytesSpanned(b_dims, gemm.b)},
                                {gemm.a.address, BytesSpanned(a_dims, gemm.a)},
                                {gemm.out.address, BytesSpanned(out_dims, gemm.out), true}}};
  if (copies_bias) {
    const View wide = DenseScratch({1, gemm.n}, d->dtype, out);
    LowerCopy({1, gemm.n}, *bias, wide, out);
    call.operands.push_back({wide.address, bias_bytes});
  } else if (bias) {
    call.operands.push_back({bias->address, bias_bytes});
  }
  if (const int64_t bytes = plan->workspace_bytes; bytes > 0) {
    call.operands.push_back({out.Scratch(bytes), bytes, true});
  }
  call.enqueue = [plan, has_bias = bias.has_value()](int, CUstream stream,
                                                     std::span<void* const> at) {
    plan->enqueue(stream, {at[0], at[1], at[2], has_bias ? at[3] : nullptr,
                           plan->workspace_bytes > 0 ? at.back() : nullptr});
  };
  out.launches.emplace_back(std::move(call));
  return true;
}

}  // namespace lull::kernels::cuda

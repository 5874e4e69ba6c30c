// Collectives between GPUs. The hosts agree on each one first, since NCCL itself would hang or mix
// up arrays that differ.
#include <memory>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/device/driver.h"
#include "kernels/cuda/device/gpu.h"
#include "kernels/cuda/device/library.h"
#include "kernels/cuda/device/memory.h"
#include "kernels/cuda/lowering.h"
#include "kernels/cuda/ops/nccl_api.h"
#include "kernels/ir/dtype.h"
#include "kernels/job.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

using distributed::Exchange;
using distributed::Pattern;

struct NcclApi {
  Library library{"NCCL", "libnccl.so.2"};
  LULL_CUDA_FUNCTION(ncclGetErrorString);
  LULL_CUDA_FUNCTION(ncclGetUniqueId);
  LULL_CUDA_FUNCTION(ncclCommInitRank);
  LULL_CUDA_FUNCTION(ncclAllReduce);
  LULL_CUDA_FUNCTION(ncclReduceScatter);
  LULL_CUDA_FUNCTION(ncclAllGather);
  LULL_CUDA_FUNCTION(ncclBroadcast);
};

const NcclApi& Nccl() {
  static const NcclApi& api = *new NcclApi;
  return api;
}

void CheckNccl(ncclResult_t result) {
  if (result != ncclSuccess)
    throw CommunicationError(absl::StrCat("NCCL: ", Nccl().ncclGetErrorString(result)));
}

// Made by the first collective, which every rank has begun.
ncclComm* CommunicatorOn(const Gpu& gpu) {
  static ncclComm* communicator = nullptr;
  static const Gpu* const kOwner = &gpu;
  if (kOwner != &gpu) {
    throw DeviceError(absl::StrCat("a rank's collectives must stay on one GPU, but were on cuda:",
                                   kOwner->index(), " and are now on cuda:", gpu.index()));
  }
  if (communicator != nullptr) return communicator;
  const distributed::Transport& job = *JobTransport();
  ncclUniqueId own{};
  ncclUniqueId shared{};
  if (job.rank == 0) CheckNccl(Nccl().ncclGetUniqueId(&own));
  RunExchange({Pattern::broadcast, u8, sizeof own, &own, &shared});
  CheckNccl(Nccl().ncclCommInitRank(&communicator, job.world_size, shared, job.rank));
  return communicator;
}

ncclResult_t Send(const Exchange& exchange, ncclComm* communicator, CUstream stream) {
  const auto& [pattern, dtype, count, from, to, root, may_time_out] = exchange;
  const ncclDataType_t type = dtype == f32   ? ncclFloat32
                              : dtype == f64 ? ncclFloat64
                              : dtype == i32 ? ncclInt32
                              : dtype == i64 ? ncclInt64
                                             : ncclUint8;
  switch (pattern) {
    case Pattern::all_reduce:
      return Nccl().ncclAllReduce(from, to, count, type, ncclSum, communicator, stream);
    case Pattern::reduce_scatter:
      return Nccl().ncclReduceScatter(from, to, count, type, ncclSum, communicator, stream);
    case Pattern::all_gather:
      return Nccl().ncclAllGather(from, to, count, type, communicator, stream);
    case Pattern::broadcast: break;
  }
  return Nccl().ncclBroadcast(from, to, count, type, root, communicator, stream);
}

// Waits for the work on that stream.
bool IsClosed(const void* gate, std::byte* pinned, CUstream stream) {
  CUevent event = nullptr;
  LULL_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  const std::shared_ptr<CUevent_st> owner(event, Driver().cuEventDestroy);
  LULL_CUDA(cuMemcpyDtoHAsync, pinned, OnDevice(gate), sizeof(uint64_t), stream);
  LULL_CUDA(cuEventRecord, event, stream);
  Synchronize(event);
  return *reinterpret_cast<const uint64_t*>(pinned) != 0;
}

}  // namespace

void Lower(const CollectiveKernel& kernel, Lowering& out) {
  Nccl();
  Gpu* const gpu = out.gpu;
  std::shared_ptr<std::byte> pinned;
  if (kernel.follows_checks) {
    const Gpu::Lock lock(*gpu);
    pinned = Pinned(*gpu, sizeof(uint64_t));
  }
  const int64_t ranks = JobTransport()->world_size;
  const int64_t bytes = Product(kernel.dims) * SizeOf(kernel.dtype);
  const int64_t out_bytes = kernel.kind == CollectiveKernel::kAllGather       ? bytes * ranks
                            : kernel.kind == CollectiveKernel::kReduceScatter ? bytes / ranks
                                                                              : bytes;
  const auto enqueue = [kernel, gpu, pinned](int, CUstream stream, std::span<void* const> at) {
    if (pinned != nullptr && IsClosed(at[2], pinned.get(), stream)) SpoilJob();
    if (BeginCollective(kernel, /*on_gpu=*/true))
      CheckNccl(Send(ExchangeOf(kernel, at[0], at[1]), CommunicatorOn(*gpu), stream));
  };
  out.launches.emplace_back(LibraryCall{{{kernel.values, bytes},
                                         {kernel.out, out_bytes, /*written=*/true},
                                         {{kGateSlot}, sizeof(uint64_t)}},
                                        enqueue,
                                        /*needs_host=*/true});
}

}  // namespace lull::kernels::cuda

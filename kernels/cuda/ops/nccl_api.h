// The part of NCCL 2's interface that lull calls. The CUDA toolkit does not include nccl.h, and
// only a job on GPUs needs the library.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size)
extern "C" {

struct ncclComm;
struct ncclUniqueId {
  std::array<char, 128> internal;
};
enum ncclResult_t { ncclSuccess = 0, ncclInvalidArgument = 4, ncclNumResults = 8 };
enum ncclDataType_t {
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclInt64 = 4,
  ncclFloat32 = 7,
  ncclFloat64 = 8
};
enum ncclRedOp_t { ncclSum = 0 };

const char* ncclGetErrorString(ncclResult_t result);
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRank(ncclComm** comm, int ranks, ncclUniqueId id, int rank);
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm* comm, CUstream stream);
ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm* comm, CUstream stream);
ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm* comm, CUstream stream);
ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm* comm, CUstream stream);
}
// NOLINTEND(readability-identifier-naming, performance-enum-size)

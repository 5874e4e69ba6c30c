// The stand-in for NCCL. When a collective's turn comes on its stream, each process leaves its
// array in a folder that the job's id names, and waits for the others'.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

#include "kernels/cuda/ops/nccl_api.h"
#include "tests/cuda/simulator/rules.h"
#include "tests/cuda/simulator/services.h"
#include "tests/cuda/simulator/toolkit.h"

struct ncclComm {
  std::string folder;
  int ranks, rank, device;
  int64_t called = 0;
};

namespace lull::simulator {
namespace {

using Arrays = std::vector<std::string>;

int64_t BytesOf(size_t count, ncclDataType_t type) {
  return static_cast<int64_t>(count) * (type == ncclUint8                          ? 1
                                        : type == ncclInt32 || type == ncclFloat32 ? 4
                                                                                   : 8);
}

Arrays Swap(const ncclComm& comm, const std::string& call, const Range& own) {
  const auto path = [&](int rank) { return comm.folder + "/" + call + "." + std::to_string(rank); };
  // Through a copy, since a system call cannot read the simulated device's memory.
  std::ofstream(path(comm.rank) + "~")
      << std::string(static_cast<const char*>(own.start), own.bytes);
  std::filesystem::rename(path(comm.rank) + "~", path(comm.rank));
  Arrays all;
  for (int rank = 0; rank < comm.ranks; ++rank) {
    for (int waited_ms = 0; !std::filesystem::exists(path(rank)); ++waited_ms, usleep(1000))
      Require(waited_ms < 600'000, "rank ", rank, " does not join ", call);
    all.push_back((std::ostringstream() << std::ifstream(path(rank)).rdbuf()).str());
    Require(std::ssize(all.back()) == own.bytes, call, ": the ranks' sizes differ");
  }
  return all;
}

template <class T>
void AddUp(const Arrays& all, size_t first, size_t count, void* to) {
  for (size_t i = 0; i < count; ++i) {
    T total = 0;
    for (const std::string& array : all)
      total += reinterpret_cast<const T*>(array.data())[first + i];
    static_cast<T*>(to)[i] = total;
  }
}

void AddUp(ncclDataType_t type, const Arrays& all, size_t first, size_t count, void* to) {
  Require(type != ncclUint8, "a sum of bytes");
  (type == ncclInt32     ? AddUp<uint32_t>
   : type == ncclInt64   ? AddUp<uint64_t>
   : type == ncclFloat32 ? AddUp<float>
                         : AddUp<double>)(all, first, count, to);
}

// A GPU would get to it by itself. Put off, it would leave another rank waiting for ever.
void RunNow(CUstream stream) {
  CUevent event = nullptr;
  LULL_FIND(GetDriver(), cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
  LULL_FIND(GetDriver(), cuEventRecord)(event, stream);
  LULL_FIND(GetDriver(), cuEventSynchronize)(event);
  LULL_FIND(GetDriver(), cuEventDestroy)(event);
}

ncclResult_t Collective(const char* call, ncclComm* comm, CUstream stream, const Range& from,
                        const Range& to, const std::function<void(const Arrays&)>& combine) {
  GetServices().may_allocate(call);  // lull never captures one.
  Require(GetServices().device(call) == comm->device, call,
          ": the communicator is another device's");
  const auto run = [=] { combine(Swap(*comm, std::to_string(comm->called++) + call, from)); };
  if (GetServices().enqueue(stream, {call, &Counters::copies, {from, to}, run}) != CUDA_SUCCESS)
    return ncclInvalidArgument;
  RunNow(stream);
  return ncclSuccess;
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the simulated driver refused"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string folder = "lull-nccl-" + std::to_string(getpid());
  *std::ranges::copy(folder, id->internal.begin()).out = '\0';
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm** comm, int ranks, ncclUniqueId id, int rank) {
  Require(std::string(id.internal.data()).starts_with("lull-nccl-"), "the id is not rank 0's");
  *comm = new ncclComm{std::filesystem::temp_directory_path() / id.internal.data(), ranks, rank,
                       GetServices().device(__func__)};
  std::filesystem::create_directories((*comm)->folder);
  const Arrays devices = Swap(**comm, __func__, {"device", &(*comm)->device, sizeof(int)});
  Require(std::ranges::count(devices, devices[rank]) == 1, "two ranks share a GPU");
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t /*op*/, ncclComm* comm, CUstream stream) {
  const int64_t bytes = BytesOf(count, type);
  return Collective(__func__, comm, stream, {"from", from, bytes}, {"to", to, bytes, true},
                    [=](const Arrays& all) { AddUp(type, all, 0, count, to); });
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t /*op*/, ncclComm* comm, CUstream stream) {
  const int64_t bytes = BytesOf(count, type);
  return Collective(__func__, comm, stream, {"from", from, bytes * comm->ranks},
                    {"to", to, bytes, true},
                    [=](const Arrays& all) { AddUp(type, all, comm->rank * count, count, to); });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm* comm, CUstream stream) {
  const int64_t bytes = BytesOf(count, type);
  return Collective(__func__, comm, stream, {"from", from, bytes},
                    {"to", to, bytes * comm->ranks, true}, [=](const Arrays& all) {
                      auto* next = static_cast<char*>(to);
                      for (const std::string& array : all)
                        next = std::ranges::copy(array, next).out;
                    });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm* comm, CUstream stream) {
  const int64_t bytes = BytesOf(count, type);
  return Collective(__func__, comm, stream, {"from", from, bytes}, {"to", to, bytes, true},
                    [=](const Arrays& all) { std::memcpy(to, all.at(root).data(), bytes); });
}

}  // extern "C"
}  // namespace lull::simulator

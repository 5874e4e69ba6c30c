// What carries bytes between the processes of a job. lull/mpi.h attaches one, so only the author of
// another needs this.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lull/types.h"

namespace lull::distributed {

// The first two add up i32, i64, f32 or f64, and must give every rank the same bits. The others
// move u8.
enum class Pattern : uint8_t { all_reduce, reduce_scatter, all_gather, broadcast };

struct Exchange {
  Pattern pattern;
  DType dtype;
  int64_t count;  // The elements of `from` or of `to`, whichever has fewer.
  const void* from;
  void* to;
  int root = 0;
  bool may_time_out = true;
};

// lull makes one call at a time, from any thread.
class Transport {
 public:
  virtual ~Transport() = default;
  // Every rank runs the same exchange, on the host. Throws CommunicationError.
  virtual void run(const Exchange& exchange) = 0;
  // Makes the other ranks' run throw that reason. It is the last call.
  virtual void abandon(const std::string& reason) noexcept = 0;

  int rank = 0, world_size = 1, local_rank = 0;
};

// The least CPU quota of this process's cgroup and those above it, which ranks may have to share.
struct CpuQuota {
  int64_t cores = 0;  // 0 if there is none.
  int64_t group = 0;  // The same for all of a machine's processes under that quota.
};
CpuQuota cpu_quota();

// Once, before any collective.
void attach(std::unique_ptr<Transport> transport);
// Runs the collectives that are still pending, and waits for every rank to come here. None may
// follow.
void detach();

}  // namespace lull::distributed

// The job, its collectives, and each rank's share of data and draws.
#include "graph/nodes/collectives.h"

#include <utility>

#include "graph/flush/flush.h"
#include "imperative/core/record.h"
#include "imperative/ops/quantized.h"
#include "kernels/backends.h"
#include "kernels/job.h"
#include "kernels/memory/cgroup.h"
#include "lull/distributed.h"
#include "lull/nn.h"

namespace lull::distributed {

using namespace internal;
using graph::Collective;
using kernels::JobTransport;

namespace {

// Alone too, so that the mistake shows before a job does.
void CheckOutsideBodies() {
  if (graph::tracing.body != 0 || graph::tracing.in_kernel) {
    Fail<ScopeError>(
        "a collective cannot be inside vmap, a loop, a branch, a Subgraph, a kernel or a "
        "gradient's rule");
  }
}

Tensor Exchanged(const Tensor& x, Collective what) {
  Node* const node = NodeOf(x);
  CheckOutsideBodies();
  if (JobTransport() == nullptr) return x;
  if (node->type.size() > 0) return Wrap(graph::RecordCollective(node, what));
  // There is nothing to send, but a rank that has something must hear of it.
  barrier(x);
  const Type* const type = &node->type;
  return Reshape(x, graph::RulesOf(Op::kCollective).infer({&type, 1}, what).shape);
}

Tensor Summed(const Tensor& x, Collective what, int64_t divisor = 1) {
  const DType dtype = DTypeOf(x);
  if (dtype == boolean)
    Fail<ShapeError>("booleans have no sum over ranks; convert them, or use max or min");
  const Tensor total = Exchanged(Cast(x, kernels::LaneOf(dtype)), what);
  return Cast(divisor == 1 ? total : total / divisor, dtype);
}

void CheckShardable(const Shape& shape) {
  if (shape.rank() == 0 || shape[0] % world_size() != 0) {
    Fail<ShapeError>("axis 0 of ", shape, " must divide into ", world_size(),
                     " equal parts, one for each rank");
  }
}

}  // namespace

CpuQuota cpu_quota() { return kernels::ReadCpuQuota(); }

void attach(std::unique_ptr<Transport> transport) {
  const Call call("attach", Location());
  if (JobTransport() != nullptr) Fail<ValueError>("this process is in a job already");
  if (transport == nullptr || transport->rank < 0 || transport->rank >= transport->world_size)
    Fail<ValueError>("the transport must have a rank below its world_size");
  kernels::JoinJob(std::move(transport));
}

void detach() {
  const Call call("detach", Location());
  if (JobTransport() == nullptr) return;
  graph::FlushCollectives();
  // This waits for those that a GPU has yet to run.
  for (const kernels::Backend* backend : kernels::AllBackends()) backend->ClearCaches();
  kernels::FinishJob();
}

int rank() { return JobTransport() != nullptr ? JobTransport()->rank : 0; }
int world_size() { return JobTransport() != nullptr ? JobTransport()->world_size : 1; }
int local_rank() { return JobTransport() != nullptr ? JobTransport()->local_rank : 0; }

Device device() {
  const Device best = Device::best();
  // A launcher may show each rank only its own GPU.
  const bool has_choice = best == Device::cuda() && local_rank() > 0 && Device::cuda(1).available();
  return has_choice ? Device::cuda(local_rank()) : best;
}

Tensor all_reduce(Input x, Combine how) {
  const Call call("all_reduce", x);
  const Collective what{.kind = Collective::kAllReduce};
  switch (how) {
    case Combine::sum: return Summed(x.tensor(), what);
    case Combine::mean: return Summed(Cast(x.tensor(), InexactFor(DTypeOf(x))), what, world_size());
    // MPI and NCCL may drop a NaN.
    case Combine::max: return max(all_gather(expand_dims(x, 0)), 0);
    case Combine::min: return min(all_gather(expand_dims(x, 0)), 0);
  }
  Fail<ValueError>("there is no such Combine");
}

Tensor all_gather(Input x) {
  const Call call("all_gather", x);
  return Exchanged(ShapeOf(x).rank() == 0 ? expand_dims(x, 0) : x.tensor(),
                   {.kind = Collective::kAllGather});
}

Tensor reduce_scatter(Input x) {
  const Call call("reduce_scatter", x);
  CheckShardable(ShapeOf(x));
  return Summed(x.tensor(), {.kind = Collective::kReduceScatter});
}

Tensor broadcast(Input x, int root) {
  const Call call("broadcast", x);
  if (root < 0 || root >= world_size())
    Fail<ValueError>("the root must lie in [0, ", world_size(), "), but is ", root);
  if (QuantizedOf(NodeOf(x)) != nullptr)
    return WithParts(x.tensor(), [&](const Tensor& part) { return broadcast(part, root); });
  return Exchanged(x.tensor(), {.kind = Collective::kBroadcast, .root = root});
}

Tensor barrier(Input x) {
  const Call call("barrier", x);
  const Tensor token = Exchanged(zeros({}, i32), {.kind = Collective::kBarrier});
  return where(token == 0, x, x);
}

void barrier(Location location) {
  const Call call("barrier", location, Options(Device::cpu()));
  Exchanged(zeros({}, i32), {.kind = Collective::kBarrier});
  graph::FlushCollectives();
}

Tensor shard(Input x) {
  const Call call("shard", x);
  CheckShardable(ShapeOf(x));
  const int64_t rows = ShapeOf(x)[0] / world_size();
  return world_size() == 1 ? x.tensor() : SliceAxis(x.tensor(), 0, rank() * rows, rows);
}

// Philox takes the seed as its key, so any two give unrelated draws. The large step keeps one job's
// ranks from meeting the next seed's.
void seed(uint64_t seed) { random::seed(seed + 0x9e3779b97f4a7c15 * rank()); }

}  // namespace lull::distributed

// Training on several processes, called ranks. A process that is in no job is rank 0 of 1.
//
// Every rank must call the same collectives, with the same shapes and types, and request the same
// derivatives through them, in the same order. Each may read the results when it likes, or never.
// A gradient is that of the sum of all ranks' losses. No collective may stand in the body of a
// loop, a branch, vmap, a Subgraph, a kernel or a gradient's rule.
#pragma once

#include <cstdint>
#include <string>

#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/tensor.h"
#include "lull/transport.h"

namespace lull::distributed {

int rank();
int world_size();
// Among the ranks on this machine.
int local_rank();
// The GPU of this local rank, if Device::best() is the first GPU; else that device.
Device device();

// max and min send as much as all_gather does.
enum class Combine : uint8_t { sum, mean, max, min };

// The ranks' tensors, combined element by element. All get the same bits.
Tensor all_reduce(Input x, Combine how = Combine::sum);
// The ranks' tensors, joined along axis 0. Scalars give a vector.
Tensor all_gather(Input x);
// This rank's shard of the sum.
Tensor reduce_scatter(Input x);
// The root's tensor. Of the others, only the shape and the type count.
Tensor broadcast(Input x, int root = 0);
// Gives all of the variables, trainable or not, the root's values, at the call.
void broadcast(const Parameters& parameters, int root = 0, Location = Location::current());
// x, once every rank has come here.
Tensor barrier(Input x);
// Waits at the call until every rank has come here.
void barrier(Location = Location::current());

// This rank's equal part of x along axis 0. It is no collective.
Tensor shard(Input x);
// As random::seed, with other draws for each rank. Rank 0 gets those of random::seed.
void seed(uint64_t seed);

struct DataParallelOptions {
  // Each rank keeps and updates only its part of the moments. state() is then a collective.
  bool shard_state = false;
  // Gradients are averaged in buckets of about this size, while the backward pass goes on.
  int64_t bucket_bytes = 4 << 20;
};

// Gives the optimizer, its variables and the others of their Parameters rank 0's state, and from
// then on averages the gradients over the ranks. An update is a collective, and takes effect on all
// ranks or on none. A variable that only some ranks reach has a gradient of zero on the others.
struct DataParallel : optim::Optimizer {
  explicit DataParallel(const optim::Optimizer& optimizer, DataParallelOptions options = {},
                        Location = Location::current());
};

// A collective. Rank 0 saves training_state and the extra entries, with whatever of those differs
// on another rank, while the others wait.
void save_checkpoint(const std::string& path, const Parameters& parameters,
                     const optim::Optimizer& optimizer, const NamedTensors& extra = {},
                     Location = Location::current());
// Restores that, or any training_state, and returns all of the file's entries. At the same world
// size each rank gets its own. At another, all get rank 0's, but the mean of the gradients that are
// yet to be applied, and a generator of their own. It is a collective: every rank reads the file,
// and all throw if one cannot.
NamedTensors load_checkpoint(const std::string& path, const Parameters& parameters,
                             optim::Optimizer& optimizer, optim::RestoreOptions options = {},
                             Location = Location::current());

}  // namespace lull::distributed

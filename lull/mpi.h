// Jobs under mpirun or Slurm. Include this header yourself, and depend on //:mpi.
#pragma once

namespace lull::distributed {

struct InitOptions {
  // A collective throws if a rank keeps it waiting for this long. LULL_TIMEOUT overrides it.
  double timeout_seconds = 300;
};

// Joins the job that started this process; without one it does nothing. Call it first. At exit, the
// process runs the collectives that it has not read, and waits for the other ranks.
// Unless Config::threads is set, the ranks on one machine share out its cores.
void init(InitOptions options = {});

}  // namespace lull::distributed

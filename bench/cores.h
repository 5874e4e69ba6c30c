// Puts one thread on each core, for the programs that measure the machine.
#pragma once

#include <sched.h>

#include <vector>

namespace bench {

inline std::vector<int> usable_cores() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

// The kernel can leave new threads on one core for longer than a trial lasts.
inline void pin_this_thread(int core) {
  cpu_set_t set{};
  CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace bench

// What the simulated driver offers to tests and to the other stand-ins, which do not link with it:
// its names must stay out of the global scope, where NVIDIA's real libraries would find them.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/cuda/simulator/simulator.h"

namespace lull::simulator {

struct Range {
  const char* name;
  const void* start;
  int64_t bytes;
  bool written = false;

  bool Overlaps(const Range& other) const {
    const auto distance = static_cast<const char*>(other.start) - static_cast<const char*>(start);
    return distance < bytes && -distance < other.bytes;
  }
};

struct LibraryWork {
  const char* call;
  int64_t Counters::*counter;
  std::vector<Range> ranges;  // Each must lie in one allocation of the stream's device.
  std::function<void()> run;
};

struct Services {
  Settings& (*settings)();
  Counters (*counters)();
  std::vector<std::string> (*images)();
  // These need a current context, and the second one also a thread that is not capturing.
  int (*device)(const char* call);
  void (*may_allocate)(const char* call);
  CUresult (*enqueue)(CUstream stream, LibraryWork work);
};

// For dlsym. It is the one that LULL_CUDA_PATH leads to, which may not be beside the caller.
void* GetDriver();

const Services& GetServices();

}  // namespace lull::simulator

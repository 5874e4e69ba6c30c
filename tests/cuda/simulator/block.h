// Runs a kernel's threads on the host, one at a time.
#pragma once

#include <cstdint>
#include <span>

// What compiled kernels see of the simulator. It is a macro so that their source can have it too.
#define LULL_SIMULATOR_INTERFACE                                                \
  struct Index {                                                                \
    unsigned x, y, z;                                                           \
  };                                                                            \
  struct Host {                                                                 \
    Index thread, block, block_size, grid_size;                                 \
    void (*barrier)(int site);                                                  \
    unsigned long (*shuffle)(int site, unsigned mask, unsigned long, int lane); \
    void* (*shared)(const void* key, unsigned long bytes);                      \
    float (*widen)(unsigned short);                                             \
    unsigned short (*narrow)(float);                                            \
  };                                                                            \
  struct Code {                                                                 \
    const char* name;                                                           \
    const Host** host;                                                          \
    unsigned long parameter_bytes;                                              \
    void (*run)(const void* parameters);                                        \
  };

namespace lull::simulator {

LULL_SIMULATOR_INTERFACE

inline constexpr int kBlockThreads = 256;

// Odd and even turns take the blocks, and each block's warps and lanes, in opposite orders. A warp
// runs until it meets a barrier before the next one starts.
void RunGrid(const Code& code, unsigned blocks, std::span<const char> parameters, int64_t turn);

}  // namespace lull::simulator

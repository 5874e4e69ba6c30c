// Work that is put off, and the order in which a wait runs it.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace lull::simulator {

struct Work;
// The latest work of a stream, or what an event stands for.
using Frontier = std::vector<std::shared_ptr<Work>>;

struct Work {
  CUcontext context;
  const char* what;
  std::function<void()> run;  // Empty once it has run.
  Frontier after;
  int64_t number;
};

// Adds work that follows the frontier, and becomes it.
void Append(Frontier& frontier, CUcontext context, const char* what, std::function<void()> run);
void Merge(Frontier& frontier, const Frontier& other);
bool IsDone(const Frontier& frontier);
// Runs that work and what it follows, and no more.
void Run(const Frontier& frontier);

}  // namespace lull::simulator

// Reverse mode, on a Program.
#pragma once

#include <span>
#include <vector>

#include "graph/program/value.h"
#include "graph/transforms/cotangent.h"
#include "graph/transforms/mapper.h"

namespace lull::graph {

// Where cotangents get the tags of cotangent.h.
enum class Tagging : uint8_t {
  kNone,
  kAsNeeded,  // Before any slope that is not bounded; across products only before a singular one.
  kThorough,  // Across products before a finite slope too, which may be the factor of a derivative.
};

struct BackwardPass {
  Program& program;
  Mappers& mappers;
  Provenance request;         // Where the derivative that it is for comes from.
  std::span<const Id> rules;  // A kRule for each kCustom on the way.
  Value bound;                // If there is one, the cotangent at each mark is clamped to it.
  Tagging tagging = Tagging::kAsNeeded;
};

struct Seed {
  Id y;
  Cotangent cotangent;
};

struct Target {
  Id id;
  Slope slope = Slope::kBounded;  // The steepest that its gradient will go on to meet.
  bool is_wide = false;           // It is a 16-bit leaf, whose gradient may stay in f32.
};

// Whether it is a 16-bit array of which an op has written a part.
bool IsNarrowTable(Value x);

// Appends the gradient of the sum of each y times its seed, for each target.
std::vector<Cotangent> Gradients(const BackwardPass& pass, std::span<const Seed> seeds,
                                 std::span<const Target> targets);

}  // namespace lull::graph

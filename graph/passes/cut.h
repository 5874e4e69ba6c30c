// A program in pieces that run one after another.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// Values are numbered: first the program's inputs, then what pieces compute.
struct Cut {
  // Either a program without loops, or a loop's body. A loop's outputs are its final states, its
  // stacks, and the number of its iterations.
  struct Piece {
    Program program;
    std::vector<int32_t> inputs, outputs;
    // What its own arguments and sources are in the whole program. With no sources, the same.
    std::vector<int32_t> arguments;
    std::vector<Id> sources;

    // For a loop. Its count is an argument of the whole program, or else a value.
    int32_t count_argument = kNone, count_value = kNone;
    int64_t rows = 0;
    // For a layer: an earlier one with the same program, if there is one.
    int32_t equal_piece = kNone;
  };

  int32_t value_count = 0;
  // The last is no loop. It has the program's outputs, and it alone overwrites inputs.
  std::vector<Piece> pieces;
};

}  // namespace lull::graph

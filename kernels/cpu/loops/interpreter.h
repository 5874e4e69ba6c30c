// Runs vector IR on any CPU and type: each instruction in turn, over a tile that fits the L1 cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/loops/block.h"
#include "kernels/ir/vector_ir.h"

namespace lull::kernels::cpu {

// A part of a block. A register holds its elements row after row.
struct Tile {
  const Block& block;
  std::byte* registers;
  int64_t row, column, rows, columns;

  int64_t size() const { return rows * columns; }
};

struct TileStep;
using StepFunction = void (*)(const TileStep&, const Tile&);

// An instruction, with its registers given as offsets into Tile::registers.
struct TileStep {
  StepFunction run;
  int32_t result;
  std::array<int32_t, 3> sources;
  uint64_t immediate;
};

class Interpreter {
 public:
  explicit Interpreter(const VectorCode& code);
  void operator()(const Block& block) const;

 private:
  std::vector<TileStep> steps_;
  int64_t tile_size_;
};

// For any instruction but a call.
StepFunction VectorStep(const VectorInstruction& instruction);

template <class T>
T* RegisterAt(const Tile& tile, int32_t offset) {
  return reinterpret_cast<T*>(tile.registers + offset);
}

}  // namespace lull::kernels::cpu

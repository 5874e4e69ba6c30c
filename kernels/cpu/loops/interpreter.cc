#include "kernels/cpu/loops/interpreter.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops/byte_lanes.h"
#include "kernels/cpu/loops/library.h"

namespace lull::kernels::cpu {
namespace {

// On the stack, so that a running kernel never allocates. Fusion's cap keeps the registers within.
constexpr int64_t kRegisterFileBytes = 64 << 10;
constexpr int64_t kLaneBytes = 8;
// Steps round a tile up to whole vectors.
constexpr int64_t kTileMultiple = 16;
constexpr int64_t kMaxTileSize = 512;

void CallLibrary(const TileStep& step, const Tile& tile) {
  std::memcpy(tile.registers + step.result, tile.registers + step.sources[2],
              tile.size() * kLaneBytes);
  std::bit_cast<LibraryFunction>(step.immediate)(tile.registers + step.sources[0],
                                                 tile.registers + step.sources[1],
                                                 tile.registers + step.result, tile.size());
}

}  // namespace

Interpreter::Interpreter(const VectorCode& given) {
  const VectorCode code = ActiveIsa() == Isa::kBaseline ? WithoutFormulas(given) : given;
  const std::vector<Register> last_use = LastUses(code);
  std::vector<int32_t> place(code.size());
  std::vector<int32_t> free_places;
  int32_t places = 0;
  for (Register at = 0; at < std::ssize(code); ++at) {
    // Chosen while the sources still hold theirs, since a conversion cannot run in place.
    if (free_places.empty()) free_places.push_back(places++);
    place[at] = free_places.back();
    if (last_use[at] != at) free_places.pop_back();
    const auto& sources = code[at].sources;
    for (const auto* source = sources.begin(); source != sources.end(); ++source) {
      const bool first = std::find(sources.begin(), source, *source) == source;
      if (*source != kNoRegister && last_use[*source] == at && first) {
        free_places.push_back(place[*source]);
      }
    }
  }
  tile_size_ = kRegisterFileBytes / kLaneBytes / places / kTileMultiple * kTileMultiple;
  if (tile_size_ == 0) throw std::logic_error("a fused loop needs too many registers");
  tile_size_ = std::min(tile_size_, kMaxTileSize);

  const auto offset = [&](Register id) {
    return id == kNoRegister ? 0 : static_cast<int32_t>(place[id] * tile_size_ * kLaneBytes);
  };
  steps_.reserve(code.size());
  for (Register at = 0; at < std::ssize(code); ++at) {
    const VectorInstruction& instruction = code[at];
    const auto [a, b, c] = instruction.sources;
    TileStep& step = steps_.emplace_back(TileStep{
        CallLibrary, offset(at), {offset(a), offset(b), offset(c)}, instruction.immediate});
    if (instruction.opcode == Opcode::kCall) {
      step.immediate =
          std::bit_cast<uint64_t>(FindFunction(Function(step.immediate), instruction.lane));
    } else {
      step.run = VectorStep(instruction);
    }
  }
  if (HasByteLanes(code)) tile_size_ *= kLaneBytes;
}

void Interpreter::operator()(const Block& block) const {
  alignas(64) std::array<std::byte, kRegisterFileBytes> registers;
  const int64_t columns = std::min(block.columns, tile_size_);
  const int64_t rows = tile_size_ / columns;
  for (int64_t row = 0; row < block.rows; row += rows) {
    for (int64_t column = 0; column < block.columns; column += columns) {
      const Tile tile{block,
                      registers.data(),
                      row,
                      column,
                      std::min(rows, block.rows - row),
                      std::min(columns, block.columns - column)};
      for (const TileStep& step : steps_) step.run(step, tile);
    }
  }
}

}  // namespace lull::kernels::cpu

#include "kernels/cpu/loops/block_code.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/fixed_array.h"

namespace lull::kernels::cpu {
namespace {

// Half of the L1 cache. It lies on the stack, so that a running kernel never allocates.
constexpr int64_t kStageBytes = 24 << 10;
// Shuffles transpose so many rows and columns at once.
constexpr int64_t kSide = 16;

bool TakesAllAsTheyAre(const LoopNest& loop) {
  return loop.accesses.empty() && std::ranges::all_of(loop.operands, [](const View& operand) {
           return operand.address.slot != kIndexSlot &&
                  (operand.strides.back() == 0 || operand.strides.back() == 1);
         });
}

bool VariesAlongRow(const LoopNest& loop, int32_t operand) {
  const auto varies = [&](int32_t view) { return loop.operands[view].strides.back() != 0; };
  const auto access = std::ranges::find(loop.accesses, operand, &Access::operand);
  return varies(operand) || (access != loop.accesses.end() &&
                             std::ranges::any_of(access->pieces, varies, &Access::Piece::operand));
}

int64_t WholeSides(int64_t count) { return count > kSide ? count - count % kSide : count; }

}  // namespace

BlockCode::BlockCode(const LoopNest& loop, bool jit) {
  const auto compile = [&](const LoopNest& plain) {
    if (jit) machine_code_ = Compile(plain);
    if (interpreted()) interpreter_ = std::make_shared<Interpreter>(plain.code);
  };
  if (TakesAllAsTheyAre(loop)) {
    compile(loop);
    return;
  }
  LoopNest plain{.dims = {loop.dims.back()}, .code = loop.code, .may_stream = false};
  for (VectorInstruction& instruction : plain.code) {
    if (!HasOperand(instruction.opcode)) continue;
    const auto number = static_cast<int32_t>(instruction.immediate);
    instruction.immediate =
        std::ranges::find(operands_, number, &Operand::number) - operands_.begin();
    if (instruction.immediate == operands_.size()) {
      const View& view = loop.operands[number];
      const int64_t bytes = SizeOf(view.dtype), stride = VariesAlongRow(loop, number) ? 1 : 0;
      const bool is_index = view.address.slot == kIndexSlot;
      operands_.push_back({number, bytes, false, false, is_index,
                           is_index ? IndexWriter(bytes) : BlockCopierFor(bytes)});
      column_strides_.push_back(stride * bytes);
      plain.operands.push_back({{}, view.dtype, {stride}});
    }
    operands_[instruction.immediate].is_read |= instruction.opcode != Opcode::kStore;
    operands_[instruction.immediate].is_written |= Writes(instruction.opcode);
  }
  only_copies_ = plain.code.size() == 2 && plain.code[0].opcode == Opcode::kLoad &&
                 plain.code[1].opcode == Opcode::kStore && !operands_[0].is_index &&
                 plain.operands[0].dtype == plain.operands[1].dtype;
  compile(plain);
}

void BlockCode::RunStaged(const Block& block) const {
  const auto plane_of = [&](const Operand& operand) {
    return Plane{block.pointers[operand.number], block.row_strides[operand.number],
                 block.column_strides[operand.number]};
  };
  if (only_copies_) {
    const Plane from = plane_of(operands_[0]), to = plane_of(operands_[1]);
    if (from.column_stride == operands_[0].bytes || to.column_stride == operands_[0].bytes)
      return operands_[0].copy(to, from, block.rows, block.columns);
  }
  const size_t count = operands_.size();
  absl::FixedArray<std::byte*, 256> pointers(count);
  absl::FixedArray<int64_t, 256> row_strides(count);
  const auto is_staged = [&](size_t i) {
    return operands_[i].is_index ||
           (block.columns > 1 && block.column_strides[operands_[i].number] != column_strides_[i]);
  };
  int64_t staged_bytes = 0;  // For each element.
  for (size_t i = 0; i < count; ++i) {
    pointers[i] = block.pointers[operands_[i].number];
    row_strides[i] = block.row_strides[operands_[i].number];
    if (is_staged(i)) staged_bytes += operands_[i].bytes;
  }
  if (staged_bytes == 0)
    return Run(
        {pointers.data(), row_strides.data(), column_strides_.data(), block.rows, block.columns});

  // Each operand's share starts on a cache line, unless there are very many.
  const int64_t most = kStageBytes / staged_bytes;
  const int64_t room = most - most % (most >= 64 ? 64 : 8);
  const int64_t width =
      std::min(block.columns,
               WholeSides(std::max(room / std::min(block.rows, kSide), std::min(room, kSide))));
  const int64_t height = block.rows * width <= room ? block.rows : WholeSides(room / width);
  alignas(64) std::array<std::byte, kStageBytes> stage;
  for (int64_t row = 0; row < block.rows; row += height) {
    for (int64_t column = 0; column < block.columns; column += width) {
      const int64_t rows = std::min(height, block.rows - row);
      const int64_t columns = std::min(width, block.columns - column);
      // Points the code at each operand, and copies the staged ones in or out.
      const auto transfer = [&](bool inwards) {
        std::byte* free = stage.data();
        for (size_t i = 0; i < count; ++i) {
          const Operand& operand = operands_[i];
          const int64_t down = block.row_strides[operand.number],
                        across = block.column_strides[operand.number];
          const Plane memory{block.pointers[operand.number] + row * down + column * across, down,
                             across};
          pointers[i] = memory.data;
          if (!is_staged(i)) continue;
          const int64_t own_rows = down == 0 ? 1 : rows,
                        own_columns = column_strides_[i] == 0 ? 1 : columns;
          const Plane staged{std::exchange(free, free + room * operand.bytes),
                             own_columns * operand.bytes, operand.bytes};
          pointers[i] = staged.data;
          row_strides[i] = down == 0 ? 0 : staged.row_stride;
          const bool is_there = down == 0 && across == 0 && row + column > 0;
          if (inwards && operand.is_read && !is_there)
            operand.copy(staged, memory, own_rows, own_columns);
          if (!inwards && operand.is_written) operand.copy(memory, staged, own_rows, own_columns);
        }
      };
      transfer(/*inwards=*/true);
      Run({pointers.data(), row_strides.data(), column_strides_.data(), rows, columns});
      transfer(/*inwards=*/false);
    }
  }
}

}  // namespace lull::kernels::cpu

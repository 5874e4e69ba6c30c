#include "graph/program/ops/gather.h"

#include <algorithm>
#include <array>
#include <bit>

#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Empty unless the picks are neighbours in one source.
Value AsView(Program& program, const Type& type, std::span<const Pick> picks) {
  const auto [first, source] = picks[0];
  const auto breaks = [](Pick a, Pick b) { return b.source != a.source || b.row != a.row + 1; };
  if (source == Pick::kArgument || std::ranges::adjacent_find(picks, breaks) != picks.end())
    return {};
  const Value all(program, source);
  const int64_t rows = all.type().size() / (type.size() / std::ssize(picks));
  const Value stack = ReshapeTo(all, WithSize(type.shape, 0, rows));
  return rows == std::ssize(picks) ? stack : SliceOf(stack, 0, first, std::ssize(picks));
}

// Each row becomes that row of all the elements.
Value BatchGather(const Batch& x) {
  const int64_t rows = x.y.shape()[0];
  const int64_t size = x.y.type().size() / rows;
  Batch::Operands operands;
  for (int i = 0; i < std::ssize(x.operands); ++i) {
    const Shape by_row = {x.count, x.y[i].type().size() / size, size};
    operands.push_back(MoveAxis(ReshapeTo(x.Spread(i), by_row), 0, 1));
  }
  const Value gathered = Emit(Op::kGather, {{rows, x.count, size}, x.y.dtype()}, operands, {},
                              x.y.instruction().argument);
  return ReshapeTo(MoveAxis(gathered, 1, 0), x.type().shape);
}

auto DescribeGather(Value y, Views x, const kernels::View& out) {
  const int64_t rows = y.shape()[0];
  kernels::GatherKernel kernel{.rows = rows,
                               .row_bytes = y.type().bytes() / rows,
                               .dtype = y.dtype(),
                               .table = y.instruction().argument,
                               .out = out.address};
  kernel.sources.reserve(x.size());
  for (const kernels::View* source : x) kernel.sources.push_back(source->address);
  return kernel;
}

bool FitsGather(Value y) {
  for (int64_t row = 0; row < y.shape()[0]; ++row) {
    const Pick pick = PickOf(y.program(), y.id(), row);
    if (pick.source == Pick::kArgument) continue;
    const Type source = y[pick.source].type();
    const int64_t end = (pick.row + 1) * (y.type().size() / y.shape()[0]);
    if (source.dtype != y.dtype() || source.size() < end) return false;
  }
  return true;
}

// Its derivative is in transforms/joint_pullbacks.cc.
constexpr auto kGatherOps = std::to_array<OpRules>({
    {.op = Op::kGather,
     .name = "gather",
     .kind = OpKind::kKernel,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = FitsGather,
     .batch = BatchGather,
     .kernel = kKernel<DescribeGather>},
});

}  // namespace

Value Gather(Program& program, const Type& type, std::span<const Pick> picks) {
  if (const Value view = AsView(program, type, picks)) return view;
  Instruction instruction{
      .op = Op::kGather,
      .argument = program.argument_count + static_cast<int32_t>(program.constants.size()),
      .from = program.build.appending};
  std::vector<Id> sources;
  HashMap<Id, int32_t> numbers;
  for (Pick pick : picks) {
    if (pick.source != Pick::kArgument) {
      const auto [entry, is_new] = numbers.try_emplace(pick.source, sources.size());
      if (is_new) sources.push_back(pick.source);
      pick.source = entry->second;
    }
    program.constants.push_back(std::bit_cast<uint64_t>(pick));
  }
  for (const Id source : sources) instruction.tracked |= program.instructions[source].tracked;
  instruction.has_history = instruction.tracked;
  return {program, program.Append(instruction, type, sources)};
}

Pick PickOf(const Program& program, Id gather, int64_t row) {
  const int32_t table = program.instructions[gather].argument - program.argument_count;
  return std::bit_cast<Pick>(program.constants[table + row]);
}

std::span<const OpRules> GatherOps() { return kGatherOps; }

}  // namespace lull::graph

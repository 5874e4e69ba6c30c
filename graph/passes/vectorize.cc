#include "graph/passes/vectorize.h"

#include <algorithm>
#include <cstdlib>

#include "graph/footprint.h"
#include "graph/ops/attention.h"

namespace lull::graph {
namespace {

struct Body {
  std::vector<Id> members;  // Sorted.
  // Of tracked values that the elements share, and whose gradient is made for each.
  int64_t shared_bytes = 0;
  bool draws = false;
  // Whether its draws, if it has any, come out the same in chunks. Attention makes its own, and an
  // outer vmap would lay each chunk's out differently.
  bool draws_in_chunks = true;
};

Body FindBody(const Program& program, FreePlaceholders& free, std::span<const Id> placeholders,
              std::span<const Id> outputs) {
  const auto is_own = [&](Id id) { return std::ranges::count(placeholders, id) > 0; };
  const auto varies = [&](Id id) { return std::ranges::any_of(free.Of(program, id), is_own); };
  const auto is_seed = [&](Id id) { return program.instructions[id].attribute == kSeedOffset; };
  Body body{.draws = std::ranges::any_of(placeholders, is_seed)};
  HashSet<Id> seen;
  for (std::vector<Id> stack(outputs.begin(), outputs.end()); !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (!seen.insert(id).second || !varies(id)) continue;
    body.members.push_back(id);
    const std::span<const Id> operands = program.OperandsOf(id);
    stack.insert(stack.end(), operands.begin(), operands.end());
    const Instruction& instruction = program.instructions[id];
    if (instruction.op == Op::kCheckpoint) body.draws_in_chunks = false;
    if (instruction.op != Op::kAttention) continue;
    if ((instruction.attribute & kDrops) != 0) body.draws_in_chunks = false;
    for (const Id x : operands) {
      if (program.instructions[x].tracked != 0 && !varies(x))
        body.shared_bytes = std::max(body.shared_bytes, CappedBytes(program.TypeOf(x)));
    }
  }
  for (const Id output : outputs) {
    for (const Id id : free.Of(program, output)) body.draws_in_chunks &= is_own(id) || !is_seed(id);
  }
  std::ranges::sort(body.members);
  return body;
}

int64_t ChunkSize(const Program& program, const Body& body, std::span<const Id> outputs,
                  int64_t count) {
  if (body.draws && !body.draws_in_chunks) return count;
  const auto each =
      static_cast<double>(PeakBytes(program, body.members, outputs) + 2 * body.shared_bytes);
  double results = 0;
  for (const Id id : outputs) results += static_cast<double>(CappedBytes(program.TypeOf(id)));
  const auto all = static_cast<double>(count);
  const double fitting = std::max(1.0, (1.5 * kSlackBytes + results * all) / std::max(each, 1.0));
  if (fitting >= all) return count;
  // Each chunk adds to the plan. More would take days to run, or never get their memory.
  constexpr int64_t kMaxChunks = 1 << 16;
  const int64_t chunks = kernels::DivideRoundingUp(count, static_cast<int64_t>(fitting));
  return kernels::DivideRoundingUp(count, std::min(chunks, kMaxChunks));
}

}  // namespace

std::vector<Id> Vectorize(Program& program, Mappers& mappers, int64_t attribute,
                          std::span<const Id> operands) {
  const auto [count, placeholder_count] = std::div(attribute, PackVmap(1, 0));
  const std::span<const Id> placeholders = operands.first(placeholder_count);
  const std::span<const Id> outputs = operands.subspan(placeholder_count);
  const int64_t chunk =
      ChunkSize(program, FindBody(program, mappers.free, placeholders, outputs), outputs, count);
  std::vector<std::vector<Value>> parts(outputs.size());
  for (int64_t first = 0; first == 0 || first < count; first += std::max<int64_t>(chunk, 1)) {
    const int64_t size = std::min(chunk, count - first);
    Mapper& mapper = mappers.Add(program, size, first);
    for (const Id id : placeholders) {
      const bool is_seed = program.instructions[id].attribute == kSeedOffset;
      const Value value = is_seed ? Fill(program, {{size}, i64}, 0) : Iota(program, {size});
      mapper.Bind(id, is_seed || first == 0 ? value : value + static_cast<double>(first));
    }
    for (size_t i = 0; const Id part : mapper.Map(outputs)) parts[i++].emplace_back(program, part);
  }
  std::vector<Id> results;
  results.reserve(parts.size());
  for (const std::vector<Value>& own : parts) results.push_back(Concat(own, 0).id());
  return results;
}

}  // namespace lull::graph

#include "graph/transforms/vectorize.h"

#include <algorithm>
#include <cstdlib>

#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

struct Body {
  std::vector<Id> members;  // Sorted.
  // The largest tracked value that the elements share, and whose gradient is made for each.
  int64_t shared_bytes = 0;
};

Body FindBody(const Program& program, FreePlaceholders& free, std::span<const Id> placeholders,
              std::span<const Id> outputs) {
  const auto is_own = [&](Id id) { return std::ranges::count(placeholders, id) > 0; };
  const auto varies = [&](Id id) { return std::ranges::any_of(free.Of(program, id), is_own); };
  Body body;
  HashSet<Id> seen;
  for (std::vector<Id> stack(outputs.begin(), outputs.end()); !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (!seen.insert(id).second || !varies(id)) continue;
    body.members.push_back(id);
    const std::span<const Id> operands = program.OperandsOf(id);
    stack.insert(stack.end(), operands.begin(), operands.end());
    if (program.instructions[id].op != Op::kAttention) continue;
    for (const Id x : operands) {
      if (program.instructions[x].tracked != 0 && !varies(x))
        body.shared_bytes = std::max(body.shared_bytes, CappedBytes(program.TypeOf(x)));
    }
  }
  std::ranges::sort(body.members);
  return body;
}

int64_t ChunkSize(const Program& program, const Body& body, std::span<const Id> outputs,
                  int64_t count) {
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

std::vector<Id> Vectorize(Program& program, Mappers& mappers, VmapSpec vmap,
                          std::span<const Id> operands) {
  const int64_t count = vmap.count, placeholder_count = vmap.placeholders;
  const std::span<const Id> placeholders = operands.first(placeholder_count);
  const std::span<const Id> outputs = operands.subspan(placeholder_count);
  const int64_t chunk =
      ChunkSize(program, FindBody(program, mappers.free, placeholders, outputs), outputs, count);
  std::vector<std::vector<Value>> parts(outputs.size());
  for (int64_t first = 0; first == 0 || first < count; first += std::max<int64_t>(chunk, 1)) {
    const int64_t size = std::min(chunk, count - first);
    Mapper& mapper = mappers.Add(program, size, size == count ? Chunk{} : Chunk{first, count});
    for (const Id id : placeholders) {
      const bool is_seed = program.Attr<Role>(id) == Role::kSeedOffset;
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

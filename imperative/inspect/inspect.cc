// Plans, graphs and live tensors, as text.
#include "lull/inspect.h"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <vector>

#include "graph/flush/explain.h"
#include "graph/flush/in_flight_flushes.h"
#include "graph/nodes/dot.h"
#include "imperative/core/record.h"
#include "imperative/inspect/table.h"
#include "imperative/ops/sparse.h"
#include "kernels/memory/hash_map.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

std::string explain(const Tensors& tensors, Location location) {
  const Call call("explain", location);
  return graph::ExplainFlush(StoredNodes(tensors));
}

std::string to_dot(const Tensors& tensors, Location location) {
  const Call call("to_dot", location);
  return graph::ToDot(NodesOf(tensors));
}

std::vector<LiveTensor> largest_tensors(size_t count) {
  const Call call("largest_tensors", Location());
  graph::CloseInFlightFlushes();
  const std::lock_guard lock(graph::GraphMutex());
  std::vector<graph::Edge> nodes = graph::NodesWithValues();
  // Among nodes that share a buffer, a variable says most, and then what the user holds.
  std::ranges::sort(nodes, std::greater(), [](const graph::Edge& node) {
    const bool held = node->is_held();
    return std::tuple(node->value.bytes(), held && node->op == Op::kVersion, held,
                      node->op != Op::kIdentity);
  });
  std::vector<LiveTensor> largest;
  HashSet<uint64_t> seen;
  for (const graph::Edge& node : nodes) {
    if (largest.size() == count) break;
    if (!seen.insert(node->value.identity()).second) continue;
    const graph::Origin& origin = node->origin;
    largest.push_back({.bytes = node->value.bytes(),
                       .shape = node->type.shape,
                       .dtype = node->type.dtype,
                       .device = graph::DeviceAt(node->device),
                       .variable = VariableState::NameOf(node.get()),
                       .held = node->is_held(),
                       .op = origin.name != nullptr ? origin.name : "",
                       .scope = graph::PathOf(origin.in.scope),
                       .location = origin.location});
  }
  return largest;
}

std::string memory_report(size_t count) {
  std::vector<Row> rows = {{"bytes", "tensor", "device", "kept by", "op", "scope", "line"}};
  for (const LiveTensor& tensor : largest_tensors(count)) {
    const std::string owner = !tensor.held              ? "another op"
                              : tensor.variable.empty() ? "a handle"
                                                        : tensor.variable;
    rows.push_back({FormatBytes(tensor.bytes), graph::Text(tensor.dtype, " ", tensor.shape),
                    graph::Text(tensor.device), owner, tensor.op, tensor.scope,
                    FormatLine(tensor.location)});
  }
  const Memory total = memory();
  return graph::Text(Tabulate(rows, 1), FormatBytes(total.bytes), " in ", total.buffers,
                     " buffers, ", FormatBytes(total.pooled_bytes), " pooled, and ",
                     FormatBytes(total.peak_bytes), " at the peak\n");
}

}  // namespace lull

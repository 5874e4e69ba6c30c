#include <utility>
#include <vector>

#include "graph/trace.h"
#include "imperative/record.h"

namespace lull {

using namespace internal;

MultiFunction checkpoint(MultiFunction function) {
  if (!function) Fail<ValueError>("checkpoint: the function is empty");
  return [function = std::move(function)](const Tensors& inputs) {
    graph::Trace trace;
    const Tensors outputs = function(inputs);
    const Call call("checkpoint", Location());
    std::vector<Node*> nodes;
    for (const Tensor& output : outputs) nodes.push_back(NodeOf(output));
    Tensors results;
    for (Handle& result : trace.Close(Op::kCheckpoint, nodes))
      results.push_back(Wrap(std::move(result)));
    return results;
  };
}

Function checkpoint(Function function) {
  MultiFunction many;
  if (function)
    many = [function = std::move(function)](const Tensors& xs) { return Tensors{function(xs[0])}; };
  return [run = checkpoint(std::move(many))](const Tensor& x) { return run({x})[0]; };
}

}  // namespace lull

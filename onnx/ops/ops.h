// ONNX's ops, in lull's. Each keeps ONNX's types, where lull would promote.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "onnx/import/builder.h"

namespace lull::onnx::detail {

void AddElementwiseOps(OpTable& ops);
void AddActivations(OpTable& ops);
void AddShapeOps(OpTable& ops);
void AddCreationOps(OpTable& ops);
void AddIndexingOps(OpTable& ops);
void AddReductions(OpTable& ops);
void AddProducts(OpTable& ops);
void AddQuantizedOps(OpTable& ops);
void AddConvolutions(OpTable& ops);
void AddPools(OpTable& ops);
void AddNorms(OpTable& ops);
void AddAttentionOps(OpTable& ops);
void AddResamplingOps(OpTable& ops);
void AddRecurrentOps(OpTable& ops);
void AddLosses(OpTable& ops);
void AddSignalOps(OpTable& ops);
void AddDetectionOps(OpTable& ops);
void AddControlFlow(OpTable& ops);
void AddSequenceOps(OpTable& ops);

// For the host. NaN wins.
inline Exact Larger(const Exact* e) { return e[0] < e[1] || std::isnan(e[1]) ? e[1] : e[0]; }
inline Exact Smaller(const Exact* e) { return e[1] < e[0] || std::isnan(e[1]) ? e[1] : e[0]; }

using Widths = std::vector<std::pair<int64_t, int64_t>>;

// A vector as a shape that broadcasts along that axis of so many. Any other shape stays.
Tensor AlongAxis(const Tensor& x, int axis, int rank);
// With that axis at another place, and the others in their order.
Tensor Moved(const Tensor& x, int from, int to);
// Throws ShapeError unless there are so many.
template <class T>
std::vector<T> Exactly(size_t count, std::vector<T> all, const char* what) {
  if (all.size() != count)
    Fail<ShapeError>("it needs ", count, " ", what, ", but has ", all.size());
  return all;
}
// Distinct axes of x in [0, rank), by default all.
Ints AxesOf(const Value& x, const std::optional<Ints>& given);
// From an attribute in the older opsets, and from an input in the newer.
inline std::optional<Ints> ListFrom(const std::optional<Ints>& attribute, const Value& input) {
  return input.defined() ? input.integers() : attribute;
}

// Softmax and its kin before opset 13 take all axes from theirs on as one.
struct SoftmaxAxis {
  explicit SoftmaxAxis(Builder& node)
      : flattens(node.opset() < 13), axis(node.Int("axis", flattens ? 1 : -1)) {}
  Tensor Apply(Tensor (*op)(Input, int), const Value& x) const;

  bool flattens;
  int64_t axis;
};

}  // namespace lull::onnx::detail

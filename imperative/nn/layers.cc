// Linear layers and embeddings.
#include "imperative/core/record.h"
#include "imperative/nn/initializers.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/ops/lookup.h"
#include "lull/convolution.h"
#include "lull/nn.h"

namespace lull::nn {

using namespace internal;

namespace {

Tensor RowsOfTable(const Tensor& table, const Tensor& rows, Storage gradient) {
  if (gradient == Storage::dense || QuantizedOf(NodeOf(table)) != nullptr)
    return TakeChecked(table, rows, 0);
  const bool in_body = graph::tracing.body != 0;
  graph::Detail detail = graph::LookupDetail{in_body};
  const Tensor found = Wrap(graph::Record({.op = Op::kTake,
                                           .inputs = std::array{NodeOf(table), NodeOf(rows)},
                                           .attribute = graph::TakeAxes{},
                                           .detail = &detail}));
  // A body's rows are found by their gradient's tags, and the copy selects each that it looked up.
  return Reshape(in_body ? Apply(Op::kCopy, {NodeOf(found)}) : found,
                 graph::Joined(ShapeOf(rows), {ShapeOf(table)[1]}));
}

}  // namespace

Linear::Linear(const Parameters& parameters, int64_t in, int64_t out, LinearOptions options,
               Location location) {
  const Call call("nn::Linear", location);
  weight = LayerVariable(parameters, "weight", {out, in}, UniformFor(in));
  if (options.bias) bias = LayerVariable(parameters, "bias", {out}, UniformFor(in));
}

Tensor Linear::operator()(Input x) const { return linear(x, weight, bias); }

Embedding::Embedding(const Parameters& parameters, int64_t count, int64_t width, Storage gradient,
                     Location location)
    : Embedding(parameters, count, width, EmbeddingOptions{.gradient = gradient}, location) {}

Embedding::Embedding(const Parameters& parameters, int64_t count, int64_t width,
                     EmbeddingOptions options, Location location)
    : gradient_storage(options.gradient), padding_idx(options.padding_idx) {
  const Call call("nn::Embedding", location);
  if (gradient_storage != Storage::dense && gradient_storage != Storage::row_sparse)
    Fail<ValueError>("the gradient must be dense or row_sparse, not ", gradient_storage);
  if (padding_idx && (*padding_idx < -count || *padding_idx >= count))
    Fail<ValueError>("padding_idx is ", *padding_idx, ", but there are ", count, " rows");
  if (padding_idx && *padding_idx < 0) *padding_idx += count;
  weight = LayerVariable(parameters, "weight", {count, width}, [&](const Shape& shape) {
    const Tensor drawn = init::normal(1)(shape);
    return padding_idx ? where(IotaAlong(shape, 0, i64) == *padding_idx, 0, drawn) : drawn;
  });
}

// Not take, for which -1, a common mark of padding, would be the last row.
Tensor Embedding::operator()(Input indices) const {
  const Call call("nn::Embedding", indices);
  const Tensor table = weight;
  const Tensor rows = CheckedNumbers(indices.tensor(), ShapeOf(table)[0], "index", "rows");
  const Tensor found = RowsOfTable(table, rows, gradient_storage);
  if (!padding_idx || !NodeOf(found)->tracked) return found;
  return where(expand_dims(rows, -1) == *padding_idx, Detach(found), found);
}

}  // namespace lull::nn

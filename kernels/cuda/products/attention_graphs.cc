#include "kernels/cuda/products/attention_graphs.h"

#include <array>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cuda/arrays.h"

namespace lull::kernels::cuda {
namespace {

using Tensor = CudnnTensor;

class Builder {
 public:
  Builder(const AttentionKernel& kernel, const AttentionExtras& extras, CudnnGraph& graph)
      : kernel_(kernel),
        extras_(extras),
        graph_(graph),
        dtype_(kernel.q.dtype),
        q_(graph.Input(Queries(kernel.width), kernel.q)),
        k_transposed_(graph.Input(LastTwoSwapped(Keys(kernel.width)), Transposed(kernel.k))),
        scale_(Scalar(kernel.scale)) {}

  void Attend() {
    const Tensor scores = Masked(Scores());
    const Tensor top = Reduce(CUDNN_REDUCE_TENSOR_MAX, scores, Wide(Queries(1)));
    const Tensor grown = Map(CUDNN_POINTWISE_EXP, {Map(CUDNN_POINTWISE_SUB, {scores, top})});
    const Tensor total = Reduce(CUDNN_REDUCE_TENSOR_ADD, grown, Wide(Queries(1)));
    const Tensor logarithm = Map(CUDNN_POINTWISE_LOG, {total});
    MapTo(CUDNN_POINTWISE_ADD, {top, logarithm}, graph_.Output(Queries(1), extras_.statistics));
    const auto narrow = [&] { return graph_.Virtual(scores.dims, dtype_); };
    Tensor weights =
        MapTo(CUDNN_POINTWISE_DIV, {grown, total}, kernel_.dropout ? Wide(scores.dims) : narrow());
    if (kernel_.dropout) {
      const Tensor boosted = Map(CUDNN_POINTWISE_MUL, {weights, Scalar(extras_.factors)});
      weights =
          MapTo(CUDNN_POINTWISE_MUL, {boosted, graph_.Input(scores.dims, extras_.kept)}, narrow());
    }
    const Tensor v = graph_.Input(Keys(kernel_.value_width), kernel_.v);
    Multiply(weights, v, graph_.Output(Queries(kernel_.value_width), kernel_.out));
  }

  void Pull(const View& dots) {
    const auto& [to_q, to_k, to_v] = kernel_.gradients;
    const Tensor cotangent = graph_.Input(Queries(kernel_.value_width), *kernel_.cotangent);
    const Tensor products =
        Map(CUDNN_POINTWISE_MUL, {cotangent, graph_.Input(cotangent.dims, kernel_.out)});
    const Tensor sums = Reduce(CUDNN_REDUCE_TENSOR_ADD, products, Wide(Queries(1)));
    // The pattern has this factor even without a dropout.
    const Tensor share =
        kernel_.dropout ? Scalar(Shifted(extras_.factors, 4)) : graph_.Constant(f32, 1);
    const Tensor dot = MapTo(CUDNN_POINTWISE_MUL, {sums, share}, graph_.Output(Queries(1), dots));

    const Tensor scores = Scores();
    std::optional<Tensor> kept, boost;
    if (kernel_.dropout) {
      kept = graph_.Input(scores.dims, extras_.kept);
      boost = Scalar(extras_.factors);
    }
    const auto times = [&](const Tensor& x, const std::optional<Tensor>& factor) {
      return factor ? Map(CUDNN_POINTWISE_MUL, {x, *factor}) : x;
    };
    const Tensor shifted =
        Map(CUDNN_POINTWISE_SUB, {scores, graph_.Input(Queries(1), extras_.statistics)});
    const Tensor weights = Map(CUDNN_POINTWISE_EXP, {Masked(shifted)});
    Gather(times(times(weights, kept), boost), cotangent, to_v);

    const Tensor v_transposed =
        graph_.Input(LastTwoSwapped(Keys(kernel_.value_width)), Transposed(kernel_.v));
    const Tensor pulled = times(Multiply(cotangent, v_transposed, Wide(scores.dims)), kept);
    const Tensor centered = Map(CUDNN_POINTWISE_SUB, {pulled, dot});
    const Tensor slopes = times(times(times(centered, weights), boost), scale_);
    Gather(slopes, q_, to_k);

    // With a sum in f32 memory in between, cuDNN would add to that atomically, in no fixed order.
    const Tensor k =
        Reshape(k_transposed_, graph_.Virtual(Keys(kernel_.width), dtype_, kernel_.k.strides));
    Multiply(slopes, k, graph_.Output(q_.dims, to_q));
  }

 private:
  Dims Queries(int64_t width) const {
    return {kernel_.batch[0], kernel_.heads, kernel_.queries, width};
  }
  Dims Keys(int64_t width) const {
    return {kernel_.batch[0], kernel_.key_heads, kernel_.keys, width};
  }
  Tensor Scalar(const Address& address) {
    return graph_.Input(Dims(4, 1), {address, f32, Dims(4, 1)});
  }
  Tensor Wide(const Dims& dims) { return graph_.Virtual(dims, f32); }

  // Each of these returns its result.
  Tensor MapTo(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands, Tensor result,
               DType math = f32, std::optional<int64_t> axis = std::nullopt) {
    std::vector<CudnnAttribute> settings = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CudnnType(math)}};
    if (axis) settings.emplace_back(CUDNN_ATTR_POINTWISE_AXIS, Dims{*axis});
    std::vector<CudnnAttribute> attributes = {
        {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
         graph_.Describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, std::move(settings))},
        {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.id}};
    constexpr std::array kNames = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                   CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                   CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    for (size_t i = 0; i < operands.size(); ++i) attributes.emplace_back(kNames[i], operands[i].id);
    graph_.Operate(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, std::move(attributes));
    return result;
  }

  Tensor Map(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands) {
    return MapTo(mode, operands, Wide(operands[0].dims));
  }

  Tensor Reduce(cudnnReduceTensorOp_t mode, const Tensor& x, Tensor result) {
    const CudnnId settings =
        graph_.Describe(CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
                        {{CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode},
                         {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT}});
    graph_.Operate(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                   {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings},
                    {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.id},
                    {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.id}});
    return result;
  }

  Tensor Multiply(const Tensor& a, const Tensor& b, Tensor result) {
    const CudnnId settings = graph_.Describe(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                                             {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT}});
    graph_.Operate(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                   {{CUDNN_ATTR_OPERATION_MATMUL_DESC, settings},
                    {CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.id},
                    {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.id},
                    {CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.id}});
    return result;
  }

  // A view of x's memory, with the result's strides.
  Tensor Reshape(const Tensor& x, Tensor result) {
    graph_.Operate(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
                   {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.id},
                    {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.id}});
    return result;
  }

  Tensor Scores() {
    const Tensor scores = Map(CUDNN_POINTWISE_MUL,
                              {Multiply(q_, k_transposed_, Wide(Queries(kernel_.keys))), scale_});
    if (!kernel_.mask) return scores;
    // cuDNN broadcasts an axis of size 1, and checks its stride.
    View mask = *kernel_.mask;
    Dims dims = scores.dims;
    for (size_t axis = 3; axis-- > 0;) {
      if (mask.strides[axis] == 0) dims[axis] = 1;
      if (dims[axis] == 1) mask.strides[axis] = dims[axis + 1] * mask.strides[axis + 1];
    }
    return Map(CUDNN_POINTWISE_ADD, {scores, graph_.Input(dims, mask)});
  }

  // The last row sees all the keys.
  Tensor Masked(const Tensor& scores) {
    if (!kernel_.causal) return scores;
    const auto integers = [&] { return graph_.Virtual(scores.dims, i32); };
    Tensor row = MapTo(CUDNN_POINTWISE_GEN_INDEX, {scores}, integers(), f32, 2);
    const Tensor column = MapTo(CUDNN_POINTWISE_GEN_INDEX, {scores}, integers(), f32, 3);
    if (kernel_.queries != kernel_.keys) {
      for (const auto& [mode, count] : {std::pair(CUDNN_POINTWISE_ADD, kernel_.keys),
                                        std::pair(CUDNN_POINTWISE_SUB, kernel_.queries)}) {
        const Tensor shift = graph_.Constant(i32, static_cast<double>(count));
        row = MapTo(mode, {row, shift}, integers(), i32);
      }
    }
    const Tensor visible =
        MapTo(CUDNN_POINTWISE_CMP_GE, {row, column}, graph_.Virtual(scores.dims, boolean), boolean);
    const Tensor hidden = graph_.Constant(f32, -std::numeric_limits<double>::infinity());
    return Map(CUDNN_POINTWISE_BINARY_SELECT, {scores, hidden, visible});
  }

  // A key's gradient is the transpose of the square times the rows, over all heads that share it.
  void Gather(const Tensor& square, const Tensor& rows, const View& gradient) {
    const Tensor transposed =
        Reshape(square, graph_.Virtual(LastTwoSwapped(square.dims), dtype_,
                                       LastTwoSwapped(DenseStrides(square.dims))));
    const Tensor result = graph_.Output(Keys(rows.dims[3]), gradient);
    if (kernel_.heads == kernel_.key_heads) {
      Multiply(transposed, rows, result);
      return;
    }
    const Dims by_head = {kernel_.batch[0], kernel_.heads, kernel_.keys, rows.dims[3]};
    Reduce(CUDNN_REDUCE_TENSOR_ADD, Multiply(transposed, rows, graph_.Virtual(by_head, dtype_)),
           result);
  }

  const AttentionKernel& kernel_;
  const AttentionExtras& extras_;
  CudnnGraph& graph_;
  DType dtype_;
  Tensor q_, k_transposed_, scale_;
};

}  // namespace

void AddAttention(const AttentionKernel& kernel, const AttentionExtras& extras, CudnnGraph& graph) {
  Builder(kernel, extras, graph).Attend();
}

void AddAttentionGradients(const AttentionKernel& kernel, const AttentionExtras& extras,
                           const View& dots, CudnnGraph& graph) {
  Builder(kernel, extras, graph).Pull(dots);
}

}  // namespace lull::kernels::cuda

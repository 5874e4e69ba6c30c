#include "tests/differential/cases.h"

#include "tests/testing/op_tables.h"

namespace lull::test {
namespace {

// The expression's inputs are x[0], x[1] and so on, and its parameters p.
#define CASE(name, ...)                                                                \
  {name, []([[maybe_unused]] const Tensors& x, [[maybe_unused]] const Parameters& p) { \
     return __VA_ARGS__;                                                               \
   }}

Tensor Definite(const Tensor& x) {
  return matmul(x, swapaxes(x, -1, -2)) / 8 + eye(x.size(-1), x.dtype());
}

Tensor TwoBatches(const nn::BatchNorm& norm, const Tensor& x) {
  const Tensor first = norm(x, /*training=*/true);
  return first + norm(x * x, /*training=*/true);
}

Tensor TwoSteps(const nn::LstmCell& cell, const Tensor& x) {
  const auto [hidden, state] = cell(x[1], cell(x[0]));
  return stack({hidden, state});
}

Tensor TwoSteps(const nn::GruCell& cell, const Tensor& x) { return cell(x[1], cell(x[0])); }

Tensor Whole(const nn::RecurrentResult<Tensor>& result) {
  return concat({flatten(result.output), flatten(result.state)});
}

Tensor Whole(const nn::RecurrentResult<nn::LstmState>& result) {
  return Whole(
      nn::RecurrentResult<Tensor>{result.output, stack({result.state.hidden, result.state.cell})});
}

// Fits input 0 and 1 as a weight and a bias, with a falling rate.
template <class Optimizer, class Settings>
Tensor Train(const Tensors& x, const Parameters& p, const Settings& settings) {
  const Variable weight = p.at("0"), bias = p.at("1");
  Optimizer optimizer({weight, bias}, settings);
  for (int i = 0; i < 20; ++i) {
    const Step step;
    optimizer.minimize(sum(square(tanh(linear(x[2][i], weight, bias)) - 0.5)));
    optimizer.set_learning_rate(optimizer.learning_rate() * 0.9);
  }
  return weight;
}

std::map<std::string, Case> ListedCases() {
  return {
      CASE("digamma", digamma(x[0])),
      CASE("erfinv", erfinv(x[0])),
      CASE("log_ndtr", log_ndtr(x[0])),
      CASE("ndtri", ndtri(x[0])),
      CASE("cholesky", linalg::cholesky(Definite(x[0]))),
      CASE("solve", linalg::solve(Definite(x[0]), x[0])),
      CASE("slogdet", linalg::slogdet(Definite(x[0])).log),
      CASE("expm", linalg::expm(x[0] / 4)),
      CASE("qr", linalg::qr(Definite(x[0])).q),
      CASE("eigvalsh", linalg::eigvalsh(x[0] + swapaxes(x[0], -1, -2))),
      CASE("svdvals", linalg::svdvals(x[0])),
      CASE("pinv", linalg::pinv(Definite(x[0])[{ellipsis, Slice{1, {}}}])),
      CASE("fft", imag(fft::fft(sqrt(complex(x[0], x[0] * x[0]))))),
      CASE("irfftn", fft::irfftn(conj(fft::rfftn(x[0])) * complex(0, ones({}, x[0].dtype())))),
      CASE("stft", real(fft::stft(flatten(x[0]), 8, {.hop = 3}))),
      CASE("quantile", quantile(x[0], 0.25, -1)),
      CASE("cov", cov(reshape(x[0], {-1, x[0].size(-1)}))),
      CASE("equal", x[0] == x[1]),
      CASE("not_equal", x[0] != x[1]),
      CASE("less", x[0] < x[1]),
      CASE("less_equal", x[0] <= x[1]),
      CASE("greater", x[0] > x[1]),
      CASE("greater_equal", x[0] >= x[1]),
      CASE("and", x[0] & x[1]),
      CASE("or", x[0] | x[1]),
      CASE("xor", x[0] ^ x[1]),
      CASE("not", ~x[0]),
      CASE("isnan", isnan(x[0])),
      CASE("isinf", isinf(x[0])),
      CASE("isfinite", isfinite(x[0])),
      CASE("clip", clip(x[0], 1, 2)),
      CASE("where", where(x[0] > 1, x[0], x[1])),
      CASE("host numbers", (2 - x[0]) * 0.5 + pow(x[0], 2)),

      CASE("sum", sum(x[0], {0, 2})),
      CASE("prod", prod(x[0], 1)),
      CASE("mean", mean(x[0], -1, true)),
      CASE("max", max(x[0], {0, 1})),
      CASE("min", min(x[0], 2)),
      CASE("var", var(x[0], 1)),
      CASE("stddev", stddev(x[0], {1, 2}, false, 1)),
      CASE("l2_norm", l2_norm(x[0], 0)),
      CASE("logsumexp", logsumexp(x[0], 1)),
      CASE("any_of", any_of(x[0] > 2, 1)),
      CASE("all_of", all_of(x[0] > -2, 1)),
      CASE("argmax", argmax(x[0], 1)),
      CASE("argmin", argmin(x[0])),
      CASE("cumsum", cumsum(x[0], 1)),
      CASE("cumprod", cumprod(x[0], 1)),
      CASE("sort", sort(x[0], 1)),
      CASE("argsort", argsort(x[0])),
      CASE("topk values", topk(x[0], 2, 1).values),
      CASE("topk indices", topk(x[0], 1).indices),
      CASE("nonzero", nonzero(x[0])),
      CASE("unique", unique(x[0])),

      CASE("reshape", reshape(transpose(x[0], {1, 2, 0}), {x[0].shape()[1], -1})),
      CASE("flatten", squeeze(expand_dims(flatten(swapaxes(x[0], 0, 1), 1), 0), 0)),
      CASE("broadcast_to", broadcast_to(x[0], {2, 3, 4, 5})),
      CASE("flip", flip(x[0], {0, 2})),
      CASE("roll", roll(x[0], -7, 2)),
      CASE("tile", tile(x[0], {2, 1, 1, 3})),
      CASE("repeat", repeat(x[0], 3, 1)),
      CASE("tril", tril(x[0], 1)),
      CASE("triu", triu(x[0], -1)),
      CASE("concat", concat({x[0], x[1], x[0]}, 1)),
      CASE("stack", stack({x[0], x[1]}, -2)),
      CASE("split", split(x[0], 2, 1)[1]),
      CASE("pad", pad(x[0], {{0, 1}, {0, 0}, {2, 3}}, 1)),
      CASE("slices", x[0][{Slice{1, {}}, new_axis, -1, Slice{{}, -1, 2}}]),
      CASE("index tensors", x[0][{x[1], ellipsis, x[1] - 2}]),
      CASE("take", take(x[0], x[1], 1)),
      CASE("take_along_axis", take_along_axis(x[0], x[1], 1)),
      CASE("scatter_add", scatter_add(x[0], x[1], x[2], 1)),
      CASE("updated slices", updated(x[0], {Slice{1, {}}, 2, Slice{{}, {}, 2}}, x[1])),
      CASE("updated rows", updated(x[0], {ellipsis, tensor({3, -1, 0})}, x[1])),
      CASE("one_hot", one_hot(x[0], 4)),

      CASE("matmul", matmul(x[0], x[1])),
      CASE("linear", linear(x[0], x[1], x[2])),
      CASE("csr product", matmul(to_storage(x[0], Storage::csr), x[1])),
      CASE("einsum bhqd,bhkd->bhqk", einsum("bhqd,bhkd->bhqk", x)),
      CASE("einsum ...ij,...j", einsum("...ij,...j", x)),
      CASE("einsum iji->j", einsum("iji->j", x)),
      CASE("einsum ba", einsum("ba", x)),
      CASE("einsum ij,kl,jk,ml->m", einsum("ij,kl,jk,ml->m", x)),
      CASE("einsum i,j,->ji", einsum("i,j,->ji", x)),
      CASE("conv1d", conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 3, .dilation = 2})),
      CASE("conv2d", conv2d(x[0], x[1], x[2])),
      CASE("conv3d", conv3d(x[0], x[1], x[2], {{2, 1, 1}, {1, 0, 2}})),
      CASE("conv_transpose3d", conv_transpose3d(x[0], x[1], x[2], {2, {0, 1, 1}, 1, 1, {1, 0, 1}})),
      CASE("conv2d options", conv2d(x[0], x[1], {}, {{2, 1}, {1, 2}, {1, 2}, 2})),
      CASE("conv_transpose1d", conv_transpose1d(x[0], x[1], x[2], {.stride = 3, .padding = 1})),
      CASE("conv_transpose2d", conv_transpose2d(x[0], x[1], x[2], {2, {1, 0}, {1, 3}, 2, {1, 2}})),
      CASE("max_pool2d", max_pool2d(x[0], 2)),
      CASE("max_pool2d options", max_pool2d(x[0], {3, 2}, {2, 1, true})),
      CASE("avg_pool2d", avg_pool2d(x[0], 3, {2, 1, true})),
      CASE("avg_pool2d options", avg_pool2d(x[0], {2, 3}, {1, 1, false, false})),
      CASE("adaptive_max_pool2d", adaptive_max_pool2d(x[0], {3, 2})),
      CASE("adaptive_avg_pool2d", adaptive_avg_pool2d(x[0], {3, 7})),
      CASE("attention", attention(x[0], x[1], x[2])),
      CASE("attention causal", attention(x[0], x[1], x[2], {.causal = true, .scale = 0.2})),
      CASE("attention flags", attention(x[0], x[1], x[2], {.mask = x[3] > 0})),
      CASE("attention bias", attention(x[0], x[1], x[2], {.mask = x[3]})),
      CASE("rotary_embedding", rotary_embedding(x[0], {.offset = 3})),
      CASE("softmax", softmax(x[0], 1)),
      CASE("log_softmax", log_softmax(x[0])),
      CASE("layer_norm", layer_norm(x[0], x[1], x[2])),
      CASE("rms_norm", rms_norm(x[0], x[1], 1e-3)),
      CASE("cross_entropy", cross_entropy(x[0], x[1])),
      CASE("cross_entropy soft", cross_entropy(x[0], x[1])),
      CASE("cross_entropy options", cross_entropy(x[0], x[1], {0.1, 2, Reduction::none})),
      CASE("mse_loss", mse_loss(x[0], x[1])),
      CASE("binary_cross_entropy", binary_cross_entropy_with_logits(x[0], x[1], Reduction::sum)),

      CASE("Linear", nn::Linear(p, 5, 7)(x[0])),
      CASE("Conv1d", nn::Conv1d(p, 4, 6, 3, {.padding = 1})(x[0])),
      CASE("Conv2d", nn::Conv2d(p, 4, 6, {3, 2}, {.stride = 2, .groups = 2}, {false})(x[0])),
      CASE("ConvTranspose2d", nn::ConvTranspose2d(p, 4, 6, 2, {.stride = 2, .groups = 2})(x[0])),
      CASE("MultiHeadAttention self", nn::MultiHeadAttention(p, 6, 2)(x[0], x[0], x[0])),
      CASE("MultiHeadAttention cross", nn::MultiHeadAttention(p, 6, 3)(x[0], x[1], x[2])),
      CASE("Embedding", nn::Embedding(p, 3, 7)(x[0])),
      CASE("LayerNorm", nn::LayerNorm(p, 5, {.epsilon = 1e-2})(x[0])),
      CASE("RmsNorm", nn::RmsNorm(p, 5)(x[0])),
      CASE("GroupNorm", nn::GroupNorm(p, 2, 4)(x[0])),
      CASE("BatchNorm training", TwoBatches(nn::BatchNorm(p, 4, {.momentum = 0.3}), x[0])),
      CASE("BatchNorm inference", nn::BatchNorm(p, 4)(x[0], false)),
      CASE("LstmCell", TwoSteps(nn::LstmCell(p, 5, 6), x[0])),
      CASE("GruCell", TwoSteps(nn::GruCell(p, 5, 6), x[0])),

      CASE("Sgd", Train<optim::Sgd>(x, p, optim::SgdOptions{})),
      CASE("Sgd options", Train<optim::Sgd>(x, p, optim::SgdOptions{0.05, 0.8, 0.1, 2})),
      CASE("Adam", Train<optim::Adam>(x, p, optim::AdamOptions{})),
      CASE("Adam options",
           Train<optim::Adam>(x, p, optim::AdamOptions{0.05, 0.8, 0.9, 1e-3, 0.1, 2})),
      CASE("AdamW", Train<optim::AdamW>(x, p, optim::AdamWOptions{})),
      CASE("AdamW options",
           Train<optim::AdamW>(x, p, optim::AdamWOptions{0.05, 0.8, 0.9, 1e-3, 0.5, 2})),

      CASE("left_shift", left_shift(x[0], x[1])),
      CASE("right_shift", right_shift(x[0], x[1] % 9)),
      CASE("split sizes", split(x[0], {1, 0, 3}, 1)[2]),
      CASE("pad reflect", pad(x[0], {{0, 0}, {0, 0}, {3, 1}, {0, 4}}, PadMode::reflect)),
      CASE("pad edge", pad(x[0], {{0, 0}, {0, 0}, {3, 1}, {0, 4}}, PadMode::edge)),
      CASE("pad wrap", pad(x[0], {{0, 0}, {0, 0}, {3, 1}, {0, 4}}, PadMode::wrap)),
      CASE("scatter_along_axis",
           scatter_along_axis(x[0], argsort(x[1], 1)[{Slice{}, Slice{0, 2}}], x[2], 1)),
      CASE("scatter sum", scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::sum, true})),
      CASE("scatter sum alone",
           scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::sum, false})),
      CASE("scatter prod", scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::prod, true})),
      CASE("scatter prod alone",
           scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::prod, false})),
      CASE("scatter mean", scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::mean, true})),
      CASE("scatter mean alone",
           scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::mean, false})),
      CASE("scatter max", scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::max, true})),
      CASE("scatter max alone",
           scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::max, false})),
      CASE("scatter min", scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::min, true})),
      CASE("scatter min alone",
           scatter_along_axis(x[0], x[1], x[2], 1, {ScatterReduce::min, false})),
      CASE("bincount", bincount(x[0], {x[1], 5})),
      CASE("unique inverse", unique_all(x[0]).inverse),
      CASE("unique counts", unique_all(x[0]).counts),
      CASE("conv2d same", conv2d(x[0], x[1], {}, {.dilation = {1, 3}, .same = true})),
      CASE("conv2d uneven",
           conv2d(x[0], x[1], {}, {.stride = 2, .padding = {2, 0}, .padding_after = 1})),
      CASE("max_pool1d", max_pool1d(x[0], 3, {2, 1, true})),
      CASE("avg_pool1d", avg_pool1d(x[0], 3, {2, 1, true, false})),
      CASE("adaptive_max_pool1d", adaptive_max_pool1d(x[0], 3)),
      CASE("adaptive_avg_pool1d", adaptive_avg_pool1d(x[0], 3)),
      CASE("max_pool3d", max_pool3d(x[0], {3, 2, 3}, {2, 1, true})),
      CASE("avg_pool3d", avg_pool3d(x[0], {3, 2, 3}, {2, 1, true, false})),
      CASE("adaptive_max_pool3d", adaptive_max_pool3d(x[0], {3, 2, 3})),
      CASE("adaptive_avg_pool3d", adaptive_avg_pool3d(x[0], {3, 2, 3})),
      CASE("unfold", unfold(x[0], {3, 2}, {2, {1, 0}, {1, 2}})),
      CASE("fold", fold(x[0], {5, 4}, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}})),
      CASE("interpolate nearest", interpolate(x[0], {.size = {10, 4}})),
      CASE("interpolate doubled", interpolate(x[0], {.scale = {2}})),
      CASE("interpolate exact",
           interpolate(x[0], {.scale = {1.7}, .mode = Interpolation::nearest_exact})),
      CASE("interpolate linear",
           interpolate(x[0], {.scale = {2.3}, .mode = Interpolation::linear})),
      CASE("interpolate bilinear",
           interpolate(x[0],
                       {.size = {4, 11}, .mode = Interpolation::linear, .align_corners = true})),
      CASE("interpolate trilinear",
           interpolate(x[0], {.size = {7, 3, 9}, .mode = Interpolation::linear})),
      CASE("interpolate bicubic",
           interpolate(x[0], {.scale = {1.5, 0.7}, .mode = Interpolation::cubic})),
      CASE("interpolate bilinear antialias",
           interpolate(x[0], {.size = {3, 9}, .mode = Interpolation::linear, .antialias = true})),
      CASE("interpolate bicubic antialias",
           interpolate(x[0], {.size = {4, 5}, .mode = Interpolation::cubic, .antialias = true})),
      CASE("grid_sample nearest zeros",
           grid_sample(x[0], x[1], {Interpolation::nearest, GridPadding::zeros, false})),
      CASE("grid_sample nearest border",
           grid_sample(x[0], x[1], {Interpolation::nearest, GridPadding::border, true})),
      CASE("grid_sample nearest reflection",
           grid_sample(x[0], x[1], {Interpolation::nearest, GridPadding::reflection, false})),
      CASE("grid_sample linear zeros",
           grid_sample(x[0], x[1], {Interpolation::linear, GridPadding::zeros, true})),
      CASE("grid_sample linear border",
           grid_sample(x[0], x[1], {Interpolation::linear, GridPadding::border, false})),
      CASE("grid_sample linear reflection",
           grid_sample(x[0], x[1], {Interpolation::linear, GridPadding::reflection, true})),
      CASE("grid_sample cubic zeros",
           grid_sample(x[0], x[1], {Interpolation::cubic, GridPadding::zeros, false})),
      CASE("grid_sample cubic border",
           grid_sample(x[0], x[1], {Interpolation::cubic, GridPadding::border, true})),
      CASE("grid_sample cubic reflection",
           grid_sample(x[0], x[1], {Interpolation::cubic, GridPadding::reflection, false})),
      CASE("affine_grid", affine_grid(x[0], {3, 4})),
      CASE("cross_entropy weighted",
           cross_entropy(x[0], x[1], {0.1, 2, Reduction::mean, stop_gradient(x[2] + 4)})),
      CASE("cross_entropy soft weighted",
           cross_entropy(x[0], x[1], {.weight = stop_gradient(x[2])})),
      CASE("huber_loss", huber_loss(x[0], x[1], {.delta = 0.5})),
      CASE("kl_div", kl_div(x[0], x[1], {.reduction = Reduction::batch_mean})),
      CASE("kl_div logs", kl_div(x[0], x[1], {true, Reduction::none})),
      CASE("ctc_loss", ctc_loss(log_softmax(x[0]), x[1] + 1, tensor({9, 4, 1, 6}),
                                tensor({4, 2, 3, 0}), {.zero_infinity = true})),
      CASE("Embedding padded", nn::Embedding(p, 3, 7, {.padding_idx = -2})(x[0])),
      CASE("Lstm", Whole(nn::Lstm(p, 5, 3, {.layers = 2, .bidirectional = true})(x[0]))),
      CASE("Gru", Whole(nn::Gru(p, 5, 3, {.layers = 2, .bias = false, .batch_first = true})(x[0]))),
      CASE("Lstm lengths",
           Whole(nn::Lstm(p, 5, 3, {.bidirectional = true})(x[0], {}, {tensor({3, 1, 2, 3})}))),
      CASE("Sgd nesterov", Train<optim::Sgd>(x, p, optim::SgdOptions{0.05, 0.8, 0.1, 2, true})),
      CASE("RmsProp", Train<optim::RmsProp>(x, p, optim::RmsPropOptions{})),
      CASE("RmsProp options",
           Train<optim::RmsProp>(x, p, optim::RmsPropOptions{0.02, 0.8, 1e-3, 0.5, 0.1, 2, true})),
  };
}

}  // namespace

const std::map<std::string, Case>& Cases() {
  static const auto kCases = [] {
    std::map<std::string, Case> cases = ListedCases();
    for (const UnaryOp& op : UnaryOps()) {
      cases[op.name] = [&op](const Tensors& x, const Parameters&) { return op.op(x[0]); };
    }
    for (const BinaryOp& op : BinaryOps()) {
      cases[op.name] = [&op](const Tensors& x, const Parameters&) { return op.op(x[0], x[1]); };
    }
    return cases;
  }();
  return kCases;
}

}  // namespace lull::test

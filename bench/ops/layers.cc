// The rows of norms, losses, pooling, optimizers and loops.
#include "bench/ops/inputs.h"
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

// A decaying average of the rows.
Tensor Smoothed(const Tensor& rows) {
  const auto body = [](const Tensors& row, const Tensors& state) {
    const Tensor next = 0.9 * state[0] + row[0];
    return LoopResult{{next}, {next}};
  };
  return scan(body, {rows}, {zeros_like(rows[0])}).outputs[0];
}

Tensor HalvedUntilSmall(const Tensor& x) {
  const auto test = [](const Tensors& state) { return max(state[0]) > 0.01; };
  const auto body = [](const Tensors& state) { return LoopResult{.states = {state[0] * 0.5}}; };
  return while_loop(test, body, {x}, 20).states[0];
}

Tensors DoubledOrNegated(const Tensor& test, const Tensor& x) {
  return cond(test, [&] { return Tensors{x * 2}; }, [&] { return Tensors{-x}; });
}

// A cache that holds x as its keys and as its values.
KeyValueCache CacheOf(const Tensor& x) {
  KeyValueCache cache;
  const KeysAndValues all = cache.append(x, x);
  eval({all.keys, all.values});
  return cache;
}

// Replaces the last position. Only that one is returned, since the peer's result is a view.
Tensor ReplaceLast(KeyValueCache& cache, const Tensor& x) {
  cache.truncate(cache.size() - 1);
  const KeysAndValues all = cache.append(x, x);
  return all.keys[{ellipsis, -1, Slice{}}] + all.values[{ellipsis, -1, Slice{}}];
}

Tensor Reordered(KeyValueCache cache, const Tensor& rows) {
  cache.reorder(rows);
  return cache.read().keys + cache.read().values;
}

Tensor WholeCtcLoss(const Tensor& logits, const Tensor& labels) {
  const auto lengths = [&](int64_t length) { return full(labels.size(0), length, i64); };
  return ctc_loss(log_softmax(logits), labels + 1, lengths(logits.size(0)),
                  lengths(labels.size(1)));
}

// clang-format off
constexpr Row kRows[] = {
  {"softmax rows", "RxC", kFloats, OP(softmax(a)), "a.softmax(1)"},
  {"softmax columns", "RxC", "f32 backward", OP(softmax(a, 0)), "a.softmax(0)"},
  {"log_softmax", "RxC", kFloats, OP(log_softmax(a)), "a.log_softmax(1)"},
  {"layer_norm", "RxC C C", kFloats, OP(layer_norm(a, b, c)), "F.layer_norm(a, b.shape, b, c)"},
  {"rms_norm", "RxC C", kFloats, OP(rms_norm(a, b)), "F.rms_norm(a, b.shape, b, 1e-5)"},
  {"dropout", "N", "f32 f64 bf16 backward random", OP(dropout(a, 0.1)), "F.dropout(a, 0.1)"},
  {"cross_entropy", "RxC i64<C:R", kFloats, OP(cross_entropy(a, b)), "F.cross_entropy(a, b)"},
  {"cross_entropy smoothed", "RxC i64<C:R", "f32 backward", OP(cross_entropy(a, b, {.label_smoothing = 0.1})), "F.cross_entropy(a, b, label_smoothing=0.1)"},
  {"cross_entropy soft", "RxC fixed:pos:RxC", "f32 backward", OP(cross_entropy(a, b)), "F.cross_entropy(a, b)"},
  {"mse_loss", "N N", kFloats, OP(mse_loss(a, b)), "F.mse_loss(a, b)", "np.square(a - b).mean()"},
  {"cross_entropy weighted", "RxC i64<C:R fixed:pos:C", "f32 backward", OP(cross_entropy(a, b, {.weight = c})), "F.cross_entropy(a, b, c)"},
  {"huber_loss", "N N", kFloats, OP(huber_loss(a, b)), "F.huber_loss(a, b)"},
  {"kl_div", "N fixed:pos:N", "f32 backward", OP(kl_div(a, b)), "F.kl_div(a, b)"},
  {"ctc_loss", "KxBx30 i64<29:Bx5", "f64 f32 backward", OP(WholeCtcLoss(a, b)), "F.ctc_loss(a.log_softmax(2), b + 1, [len(a)] * len(b), [5] * len(b))"},
  {"binary_cross_entropy_with_logits", "N fixed:N", kFloats, OP(binary_cross_entropy_with_logits(a, b)), "F.binary_cross_entropy_with_logits(a, b)"},
  {"KeyValueCache::reorder", "4x4xKx32 i64<4:4", "f32 bf16", WITH(CacheOf(a), Reordered(m, b)), "a[b] + a[b]"},
  {"rotary_embedding", "Bx4xKx64", kFloats, OP(rotary_embedding(a)), "m = rotation(a); rotated(a, *m)"},
  {"KeyValueCache::append", "Bx4xKx64 Bx4x1x64", "f32 bf16", WITH(CacheOf(a), ReplaceLast(m, b)), "k, v, last = a.clone(), a.clone(), np.s_[..., -1:, :]; assigned(k, last, b)[..., -1, :] + assigned(v, last, b)[..., -1, :]"},

  {"max_pool2d", "Bx32xHxH", kFloats, OP(max_pool2d(a, 2)), "F.max_pool2d(a, 2)"},
  {"avg_pool2d", "Bx32xHxH", kFloats, OP(avg_pool2d(a, 3, {.stride = 2, .padding = 1})), "F.avg_pool2d(a, 3, 2, 1)"},
  {"adaptive_max_pool2d", "Bx32xHxH", kFloats, OP(adaptive_max_pool2d(a, 7)), "F.adaptive_max_pool2d(a, 7)"},
  {"adaptive_avg_pool2d", "Bx32xHxH", kFloats, OP(adaptive_avg_pool2d(a, 1)), "F.adaptive_avg_pool2d(a, 1)"},
  {"max_pool1d", "Bx32x1000", "f32 backward", OP(max_pool1d(a, 4)), "F.max_pool1d(a, 4)"},
  {"max_pool3d", "Bx4x8xHxH", "f32 backward", OP(max_pool3d(a, 2)), "F.max_pool3d(a, 2)"},
  {"adaptive_max_pool1d", "Bx32x1000", "f32", OP(adaptive_max_pool1d(a, 7)), "F.adaptive_max_pool1d(a, 7)"},
  {"adaptive_max_pool3d", "Bx4x8xHxH", "f32", OP(adaptive_max_pool3d(a, 3)), "F.adaptive_max_pool3d(a, 3)"},
  {"avg_pool1d", "Bx32x1000", "f32 backward", OP(avg_pool1d(a, 4)), "F.avg_pool1d(a, 4)"},
  {"avg_pool3d", "Bx4x8xHxH", "f32 backward", OP(avg_pool3d(a, 2)), "F.avg_pool3d(a, 2)"},
  {"adaptive_avg_pool1d", "Bx32x1000", "f32", OP(adaptive_avg_pool1d(a, 7)), "F.adaptive_avg_pool1d(a, 7)"},
  {"adaptive_avg_pool3d", "Bx4x8xHxH", "f32", OP(adaptive_avg_pool3d(a, 3)), "F.adaptive_avg_pool3d(a, 3)"},
  {"unfold", "Bx8xHxH", "f32 backward", OP(unfold(a, 3, {.padding = 1})), "F.unfold(a, 3, padding=1)"},
  {"fold", "Bx72x900", "f32 backward", OP(fold(a, 30, 3, {.padding = 1})), "F.fold(a, 30, 3, padding=1)"},
  {"interpolate nearest", "Bx8xHxH", "f32 u8 backward", OP(interpolate(a, {.scale = {2}})), "F.interpolate(a, scale_factor=2)"},
  {"interpolate linear", "Bx8xHxH", "f32 bf16 backward", OP(interpolate(a, {.scale = {2}, .mode = Interpolation::linear})), "F.interpolate(a, scale_factor=2, mode='bilinear')"},
  {"interpolate cubic", "Bx8xHxH", "f32", OP(interpolate(a, {.size = {57}, .mode = Interpolation::cubic})), "F.interpolate(a, 57, mode='bicubic')"},
  {"interpolate antialias", "Bx3xKxK", "f32", OP(interpolate(a, {.size = {50}, .mode = Interpolation::linear, .antialias = true})), "F.interpolate(a, 50, mode='bilinear', antialias=True)"},
  {"resample", "Bx32xK", "f32", OP(resample(a, std::vector{0.5, 2.5, 4.5, 6.5}, 2)), "F.interpolate(a[..., :8], 4, mode='linear')"},
  {"grid_sample", "Bx16xHxH BxHxHx2", "f32 backward", OP(grid_sample(a, b)), "F.grid_sample(a, b, align_corners=False)"},
  {"affine_grid", "Bx2x3", "f32 backward", OP(affine_grid(a, {100, 100})), "F.affine_grid(a, (len(a), 1, 100, 100), False)"},

  {"nn::Embedding", "i64<1000:K 1", kFloatsForward, WITH(Layer<nn::Embedding>(b, 1000, 200), m(a)), "m = layer(b, nn.Embedding(1000, 200)); m(a)"},
  {"nn::LayerNorm", "KxBx96", "f32 backward", WITH(Layer<nn::LayerNorm>(a, 96), m(a)), "m = layer(a, nn.LayerNorm(96)); m(a)"},
  {"nn::RmsNorm", "KxBx96", "f32 backward", WITH(Layer<nn::RmsNorm>(a, 96), m(a)), "m = layer(a, nn.RMSNorm(96, 1e-5)); m(a)"},
  {"nn::GroupNorm", "Bx32xHxH", kFloats, WITH(Layer<nn::GroupNorm>(a, 8, 32), m(a)), "m = layer(a, nn.GroupNorm(8, 32)); m(a)"},
  {"nn::BatchNorm training", "Bx32xHxH", kFloats, WITH(Layer<nn::BatchNorm>(a, 32), m(a, true)), "m = layer(a, nn.BatchNorm2d(32)); m(a)"},
  {"nn::BatchNorm features", "RxC", "f32 backward", WITH(Layer<nn::BatchNorm>(a, a.shape()[1]), m(a, true)), "m = layer(a, nn.BatchNorm1d(a.shape[1])); m(a)"},
  {"nn::BatchNorm inference", "Bx32xHxH", "f32", WITH(Layer<nn::BatchNorm>(a, 32), m(a, false)), "m = layer(a, nn.BatchNorm2d(32)).eval(); m(a)"},

  {"optim::Sgd", "KxK", kFloatsForward, WITH(Training(a, 8, MakeSgd), m.Apply()), "m = Training(a, 8, optim.SGD); m.apply()"},
  {"optim::Adam", "KxK", "f32 f64", WITH(Training(a, 8, MakeAdam), m.Apply()), "m = Training(a, 8, optim.Adam); m.apply()"},
  {"optim::AdamW", "KxK", kFloatsForward, WITH(Training(a, 8, MakeAdamW), m.Apply()), "m = Training(a, 8, optim.AdamW); m.apply()"},
  {"optim::RmsProp", "KxK", "f32", WITH(Training(a, 8, MakeRmsProp), m.Apply()), "m = Training(a, 8, optim.RMSprop); m.apply()"},
  {"optim::LossScaler", "N", "f32", WITH(Training(a, 1, MakeSgd), m.MinimizeScaled()), "m = Training(a, 1, optim.SGD); m.minimize_scaled()"},
  {"optim::Optimizer::apply clipped", "KxK", "f32", WITH(Training(a, 8, MakeClippedSgd), m.Apply()), "m = Training(a, 8, optim.SGD, momentum=0.9); m.clip_and_apply()"},
  {"optim::Optimizer::minimize", "N", "f32", WITH(Training(a, 1, MakeAdam), m.Minimize()), "m = Training(a, 1, optim.Adam); m.minimize()"},
  {"optim::Optimizer::step", "N", "f32", WITH(Training(a, 1, MakeSgd), m.BackwardAndStep()), "m = Training(a, 1, optim.SGD); m.minimize()"},

  {"scan", "KxK", "f32 f64 backward", OP(Smoothed(a)), "torch.stack(smoothed(a))", "np.stack(smoothed(a))"},
  {"while_loop", "N", "f32 backward", OP(HalvedUntilSmall(a)), "halved_until_small(a)", "halved_until_small(a)"},
  {"cond", "bool:1 N", "f32 backward", OP(DoubledOrNegated(a, b)), "b * 2 if a else -b", "b * 2 if a else -b"},
};
// clang-format on

}  // namespace

Rows LayerRows() { return kRows; }

}  // namespace bench::ops

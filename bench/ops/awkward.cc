// The group "awkward": single cases, in shapes and types that no workload is tuned to.
// Keep it as it is, so that its figures can be compared over time.
#include "bench/ops/inputs.h"
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

Tensors Unstacked(const Tensor& x) {
  Tensors rows;
  for (int64_t i = 0, count = x.shape()[0]; i < count; ++i) rows.push_back(x[i]);
  return rows;
}

// clang-format off
constexpr Row kProductRows[] = {
  {"mm_64", "64x64 64x64", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"mm_1024", "1024x1024 1024x1024", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"mm_odd", "257x511 511x129", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"mm_tn", "8192x200 8192x200", "", OP(matmul(transpose(a), b)), "a.T @ b", "a.T @ b"},
  {"mm_skinny_nt", "8x2048 2048x2048", "", OP(linear(a, b)), "F.linear(a, b)", "a @ b.T"},
  {"mm_tall", "200000x3 3x3", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"mm_deep", "100000x10 100000x10", "", OP(matmul(transpose(a), b)), "a.T @ b", "a.T @ b"},
  {"gemv", "2000x2000 2000", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"gevm", "2000 2000x2000", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"bmm_tiny", "20000x4x4 20000x4x4", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"bmm_bwd", "128x48x48 128x48x48", "backward", OP(matmul(a, b)), "a @ b"},
  {"mm_f64", "f64:768x768 f64:768x768", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"mm_bf16", "bf16:1024x1024 bf16:1024x1024", "", OP(matmul(a, b)), "a @ b"},
  {"gemv_bf16", "bf16:1x4096 bf16:4096x4096", "", OP(linear(a, b)), "F.linear(a, b)"},
  {"linear_bf16_bwd", "bf16:512x768 bf16:768x768", "backward", OP(linear(a, b)), "F.linear(a, b)"},
  {"mm_f16", "f16:256x256 f16:256x256", "", OP(matmul(a, b)), "a @ b"},
  {"mm_i32", "i32<100:256x256 i32<100:256x256", "", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"mm_i8_to_i32", "i8<100:512x512 i8<100:512x512", "", OP(matmul(a, b, i32)), "torch._int_mm(a, b)"},
  {"einsum_bilinear", "256x64 64x64x32 256x64", "", OP(einsum("bi,ijk,bj->bk", {a, b, c})), "torch.einsum('bi,ijk,bj->bk', a, b, c)"},
  {"einsum_rowdot", "20000x64 20000x64", "", OP(einsum("ij,ij->i", {a, b})), "torch.einsum('ij,ij->i', a, b)", "np.einsum('ij,ij->i', a, b)"},
  {"einsum_heads", "4x200x8x48 4x200x8x48", "", OP(einsum("bqhd,bkhd->bhqk", {a, b})), "torch.einsum('bqhd,bkhd->bhqk', a, b)"},

  {"conv1x1", "8x256x28x28 64x256x1x1", "", OP(conv2d(a, b)), "F.conv2d(a, b)"},
  {"conv3x3_small", "1x8x16x16 8x8x3x3", "", OP(conv2d(a, b, {}, {.padding = 1})), "F.conv2d(a, b, padding=1)"},
  {"conv3x3_bwd", "8x48x30x30 48x48x3x3", "backward", OP(conv2d(a, b, {}, {.padding = 1})), "F.conv2d(a, b, padding=1)"},
  {"conv7x7s2", "4x3x224x224 64x3x7x7", "", OP(conv2d(a, b, {}, {.stride = 2, .padding = 3})), "F.conv2d(a, b, stride=2, padding=3)"},
  {"conv7x7s2_bwd", "fixed:4x3x224x224 64x3x7x7", "backward", OP(conv2d(a, b, {}, {.stride = 2, .padding = 3})), "F.conv2d(a, b, stride=2, padding=3)"},
  {"conv_depthwise", "8x96x56x56 96x1x3x3", "", OP(conv2d(a, b, {}, {.padding = 1, .groups = 96})), "F.conv2d(a, b, padding=1, groups=96)"},
  {"conv_depthwise7_bwd", "4x96x28x28 96x1x7x7", "backward", OP(conv2d(a, b, {}, {.padding = 3, .groups = 96})), "F.conv2d(a, b, padding=3, groups=96)"},
  {"conv_grouped_bwd", "4x128x28x28 128x4x3x3", "backward", OP(conv2d(a, b, {}, {.padding = 1, .groups = 32})), "F.conv2d(a, b, padding=1, groups=32)"},
  {"conv_dilated", "2x64x64x64 64x64x3x3", "", OP(conv2d(a, b, {}, {.padding = 4, .dilation = 4})), "F.conv2d(a, b, padding=4, dilation=4)"},
  {"conv_transposed", "8x128x16x16 128x64x4x4", "", OP(conv_transpose2d(a, b, {}, {.stride = 2, .padding = 1})), "F.conv_transpose2d(a, b, stride=2, padding=1)"},
  {"conv_blur", "1x1x1000x1000 1x1x5x5", "", OP(conv2d(a, b, {}, {.padding = 2})), "F.conv2d(a, b, padding=2)"},
  {"conv1d_bwd", "8x64x2000 64x64x5", "backward", OP(conv1d(a, b, {}, {.padding = 2})), "F.conv1d(a, b, padding=2)"},
  {"conv_bf16", "bf16:8x64x28x28 bf16:64x64x3x3", "", OP(conv2d(a, b, {}, {.padding = 1})), "F.conv2d(a, b, padding=1)"},
  {"conv_f64", "f64:4x32x28x28 f64:32x32x3x3", "", OP(conv2d(a, b, {}, {.padding = 1})), "F.conv2d(a, b, padding=1)"},

  {"attn_long_causal", "1x2x4096x64 1x2x4096x64 1x2x4096x64", "", OP(attention(a, b, c, {.causal = true})), "attention(a, b, c, is_causal=True)"},
  {"attn_masked", "4x8x200x64 4x8x200x64 4x8x200x64 bool:4x1x200x200", "", OP(attention(a, b, c, {.mask = d})), "attention(a, b, c, d)"},
  {"attn_gqa", "1x16x384x128 1x4x384x128 1x4x384x128", "", OP(attention(a, b, c, {.causal = true})), "attention(a, b, c, is_causal=True, enable_gqa=True)"},
  {"attn_decode", "1x32x1x128 1x8x2048x128 1x8x2048x128", "", OP(attention(a, b, c)), "attention(a, b, c, enable_gqa=True)"},
  {"attn_decode_bf16", "bf16:1x16x1x128 bf16:1x16x2048x128 bf16:1x16x2048x128", "", OP(attention(a, b, c)), "attention(a, b, c)"},
  {"attn_bf16", "bf16:1x8x1024x64 bf16:1x8x1024x64 bf16:1x8x1024x64", "", OP(attention(a, b, c)), "attention(a, b, c)"},
  {"attn_bwd", "1x4x1024x64 1x4x1024x64 1x4x1024x64", "backward", OP(attention(a, b, c)), "attention(a, b, c)"},
  {"attn_windows_bwd", "128x3x49x32 128x3x49x32 128x3x49x32", "backward", OP(attention(a, b, c)), "attention(a, b, c)"},
};

constexpr Row kRows[] = {
  {"maxpool_bwd", "8x64x56x56", "backward", OP(max_pool2d(a, 3, {.stride = 2, .padding = 1})), "F.max_pool2d(a, 3, 2, 1)"},
  {"avgpool", "16x3x224x224", "", OP(avg_pool2d(a, 2)), "F.avg_pool2d(a, 2)"},
  {"adaptive_avgpool", "8x128x30x30", "", OP(adaptive_avg_pool2d(a, 7)), "F.adaptive_avg_pool2d(a, 7)"},
  {"batchnorm_bwd", "16x64x28x28", "backward", WITH(Layer<nn::BatchNorm>(a, 64), m(a, true)), "m = layer(a, nn.BatchNorm2d(64)); m(a)"},
  {"batchnorm_eval", "32x512x7x7", "", WITH(Layer<nn::BatchNorm>(a, 512), m(a, false)), "m = layer(a, nn.BatchNorm2d(512)).eval(); m(a)"},
  {"groupnorm_bwd", "4x128x32x32", "backward", WITH(Layer<nn::GroupNorm>(a, 32, 128), m(a)), "m = layer(a, nn.GroupNorm(32, 128)); m(a)"},
  {"layernorm", "2048x1000 1000 1000", "", OP(layer_norm(a, b, c)), "F.layer_norm(a, b.shape, b, c)"},
  {"layernorm_narrow_bwd", "50000x12 12 12", "backward", OP(layer_norm(a, b, c)), "F.layer_norm(a, b.shape, b, c)"},
  {"layernorm_bf16_bwd", "bf16:1024x1024 bf16:1024 bf16:1024", "backward", OP(layer_norm(a, b, c)), "F.layer_norm(a, b.shape, b, c)"},

  {"add_1k", "1000 1000", "", OP(a + b), "a + b", "a + b"},
  {"add_4m", "4000000 4000000", "", OP(a + b), "a + b", "a + b"},
  {"log", "pos:1000000", "", OP(log(a)), "a.log()", "np.log(a)"},
  {"erf", "1000000", "", OP(erf(a)), "a.erf()"},
  {"gelu_bwd", "1000000", "backward", OP(gelu(a)), "F.gelu(a)"},
  {"sin", "1000000", "", OP(sin(a)), "a.sin()", "np.sin(a)"},
  {"cos_bwd", "1000000", "backward", OP(cos(a)), "a.cos()"},
  {"asin", "1000000", "", OP(asin(a)), "a.asin()", "np.arcsin(a)"},
  {"sinh", "1000000", "", OP(sinh(a)), "a.sinh()", "np.sinh(a)"},
  {"atan2", "1000000 1000000", "", OP(atan2(a, b)), "a.atan2(b)", "np.arctan2(a, b)"},
  {"pow_tensor", "pos:1000000 1000000", "", OP(pow(a, b)), "a ** b", "np.power(a, b)"},
  {"pow_cube", "1000000", "", OP(pow(a, 3)), "a ** 3"},
  {"mod_float", "1000000", "", OP(a % 0.3), "a % 0.3", "a % 0.3"},
  {"muladd_f64", "f64:500000 f64:500000", "", OP(a * b + 1), "a * b + 1", "a * b + 1"},
  {"exp_f64", "f64:500000", "", OP(exp(a)), "a.exp()", "np.exp(a)"},
  {"log_f64", "pos:f64:500000", "", OP(log(a)), "a.log()", "np.log(a)"},
  {"tanh_f64", "f64:500000", "", OP(tanh(a)), "a.tanh()", "np.tanh(a)"},
  {"sin_f64", "f64:500000", "", OP(sin(a)), "a.sin()", "np.sin(a)"},
  {"add_bf16", "bf16:1000000 bf16:1000000", "", OP(a + b), "a + b"},
  {"silu_bf16", "bf16:1000000", "", OP(silu(a)), "F.silu(a)"},
  {"add_u8", "u8<256:4000000 u8<256:4000000", "", OP(a + b), "a + b", "a + b"},
  {"and_bool", "bool:4000000 bool:4000000", "", OP(a & b), "a & b", "np.logical_and(a, b)"},
  {"floordiv_i32", "i32<1000000:1000000", "", OP(floor_divide(a, 7)), "a // 7", "a // 7"},
  {"mod_i64", "i64<1000000:1000000", "", OP(a % 1000), "a % 1000", "a % 1000"},
  {"where", "bool:1000000 1000000 1000000", "", OP(where(a, b, c)), "torch.where(a, b, c)", "np.where(a, b, c)"},
  {"broadcast_nx3_row", "300000x3 3", "", OP(a + b), "a + b", "a + b"},
  {"broadcast_nx3_column", "300000x3 300000x1", "", OP(a * b), "a * b", "a * b"},
  {"pairwise_distance", "700x1x3 1x700x3", "", OP(sqrt(sum(square(a - b), -1))), "(a - b).square().sum(-1).sqrt()"},
  {"cast_f32_bf16", "2000000", "", OP(a.to(bf16)), "a.bfloat16()"},
  {"cast_u8_hwc_chw", "u8<256:8x224x224x3", "", OP(transpose(a, {0, 3, 1, 2}).to(f32) / 255), "a.permute(0, 3, 1, 2).contiguous().float() / 255", "a.transpose(0, 3, 1, 2).astype(np.float32, order='C') / 255"},

  {"sum_all", "2000x2000", "", OP(sum(a)), "a.sum()", "np.sum(a)"},
  {"sum_axis0", "2000x2000", "", OP(sum(a, 0)), "a.sum(0)", "a.sum(0)"},
  {"sum_middle", "200x500x10", "", OP(sum(a, 1)), "a.sum(1)", "a.sum(1)"},
  {"sum_nx3_axis0", "300000x3", "", OP(sum(a, 0)), "a.sum(0)", "a.sum(0)"},
  {"sum_nx3_axis1", "300000x3", "", OP(sum(a, 1)), "a.sum(1)", "a.sum(1)"},
  {"max_u8", "u8<256:2000x2000", "", OP(max(a, 1)), "a.amax(1)", "a.max(1)"},
  {"any_bool", "bool:2000x2000", "", OP(any_of(a, 0)), "a.any(0)", "a.any(0)"},
  {"argmax_rows", "64x50000", "", OP(argmax(a, 1)), "a.argmax(1)", "a.argmax(1)"},
  {"argmax_narrow", "100000x10", "", OP(argmax(a, 1)), "a.argmax(1)", "a.argmax(1)"},
  {"cumsum_rows", "1000x1000", "", OP(cumsum(a, 1)), "a.cumsum(1)", "a.cumsum(1)"},
  {"cumsum_axis0_f64", "f64:1000x1000", "", OP(cumsum(a, 0)), "a.cumsum(0)", "a.cumsum(0)"},
  {"prod_rows", "1000x1000", "", OP(prod(a * 0.01 + 1, 1)), "(a * 0.01 + 1).prod(1)", "(a * 0.01 + 1).prod(1)"},
  {"var_axis0", "2000x1000", "", OP(var(a, 0)), "a.var(0, correction=0)", "a.var(0)"},
  {"logsumexp", "1000x1000", "", OP(logsumexp(a, 1)), "a.logsumexp(1)"},
  {"softmax_channels_bwd", "4x21x128x128", "backward", OP(softmax(a, 1)), "a.softmax(1)"},
  {"softmax_narrow", "200000x5", "", OP(softmax(a, 1)), "a.softmax(1)"},
  {"softmax_f64", "f64:500x1000", "", OP(softmax(a, 1)), "a.softmax(1)"},

  {"transpose_2048", "2048x2048", "", OP(transpose(a)), "a.T.contiguous()", "dense(a.T)"},
  {"transpose_bf16", "bf16:1500x1500", "", OP(transpose(a)), "a.T.contiguous()"},
  {"permute_nchw_nhwc", "8x64x56x56", "", OP(transpose(a, {0, 2, 3, 1})), "a.permute(0, 2, 3, 1).contiguous()", "dense(a.transpose(0, 2, 3, 1))"},
  {"permute_heads", "8x256x12x64", "", OP(transpose(a, {0, 2, 1, 3})), "a.permute(0, 2, 1, 3).contiguous()", "dense(a.transpose(0, 2, 1, 3))"},
  {"concat_axis0", "1000x1000 1000x1000", "", OP(concat({a, b}, 0)), "torch.cat((a, b))", "np.concatenate((a, b))"},
  {"stack_last", "300000 300000 300000", "", OP(stack({a, b, c}, -1)), "torch.stack((a, b, c), -1)", "np.stack((a, b, c), -1)"},
  {"stack_many", "1000x64", "", OP(stack(Unstacked(a))), "torch.stack(a.unbind())", "np.stack(list(a))"},
  {"pad_image", "16x64x30x30", "", OP(pad(a, {{0, 0}, {0, 0}, {1, 1}, {1, 1}})), "F.pad(a, (1, 1, 1, 1))", "np.pad(a, ((0, 0), (0, 0), (1, 1), (1, 1)))"},
  {"roll", "1000x1000", "", OP(roll(a, 7, 1)), "a.roll(7, 1)", "np.roll(a, 7, 1)"},
  {"flip_last", "1000x1000", "", OP(flip(a, 1)), "a.flip(1)", "dense(a[:, ::-1])"},
  {"flip_u8_image", "u8<256:8x224x224x3", "", OP(flip(a, 2)), "a.flip(2)", "dense(a[:, :, ::-1])"},
  {"tile", "250x250", "", OP(tile(a, {4, 4})), "a.repeat(4, 4)", "np.tile(a, (4, 4))"},
  {"repeat_upsample", "4x64x32x32", "", OP(repeat(repeat(a, 2, 2), 2, 3)), "F.interpolate(a, scale_factor=2)", "a.repeat(2, 3).repeat(2, 2)"},
  {"tril", "1000x1000", "", OP(tril(a)), "a.tril()", "np.tril(a)"},
  {"strided_slice_bwd", "1000x1000", "backward", OP(a[{Slice{}, Slice{{}, {}, 2}}]), "a[:, ::2].contiguous()"},

  {"take_rows", "50000x128 i64<50000:10000", "", OP(take(a, b)), "a.index_select(0, b)", "a.take(b, 0)"},
  {"take_elements", "100000 i64<100000:1000000", "", OP(take(a, b)), "a.gather(0, b)", "np.take(a, b)"},
  {"take_columns", "1000x1000 i64<1000:500", "", OP(take(a, b, 1)), "a.index_select(1, b)", "a.take(b, 1)"},
  {"take_along_axis", "1000x1000 i64<1000:1000x1000", "", OP(take_along_axis(a, b, 1)), "a.gather(1, b)", "np.take_along_axis(a, b, 1)"},
  {"take_along_axis_bwd", "1000x1000 i64<1000:1000x500", "backward", OP(take_along_axis(a, b, 1)), "a.gather(1, b)"},
  {"scatter_add_histogram", "1000 i64<1000:1000000 1000000", "", OP(scatter_add(a, b, c)), "a.scatter_add(0, b, c)"},
  {"scatter_add_rows", "5000x32 i64<5000:100000 100000x32", "", OP(scatter_add(a, b, c)), "a.index_add(0, b, c)"},
  {"embedding_bwd", "30000x256 i64<30000:4096", "backward", OP(take(a, b)), "F.embedding(b, a)"},
  {"one_hot", "i64<1000:2000", "", OP(one_hot(a, 1000)), "one_hot(a, 1000)"},
  {"updated_block", "1000x1000 100x100", "", OP(updated(a, {Slice{200, 300}, Slice{400, 500}}, b)), "assigned(a.clone(), np.s_[200:300, 400:500], b)", "assigned(a.copy(), np.s_[200:300, 400:500], b)"},

  {"sort_1d", "300000", "", OP(sort(a)), "a.sort().values", "np.sort(a)"},
  {"sort_rows", "2000x100", "", OP(sort(a)), "a.sort().values", "np.sort(a)"},
  {"argsort_i64", "i64<1000000:300000", "", OP(argsort(a)), "a.argsort(stable=True)", "a.argsort(stable=True)"},
  {"topk_vocabulary", "16x50000", "", OP(topk(a, 50).values), "a.topk(50).values"},
  {"topk_experts", "20000x16", "", OP(topk(a, 2).values), "a.topk(2).values"},
  {"unique", "i64<1000:300000", "", OP(unique(a)), "a.unique()", "np.unique(a)"},
  {"nonzero", "bool:1000x1000", "", OP(nonzero(a)), "a.nonzero().contiguous()", "dense(np.argwhere(a))"},

  {"random_uniform", "", "random", OP(random::uniform({1000000})), "torch.rand(1000000)", "rng.random(1000000, np.float32)"},
  {"random_normal", "", "random", OP(random::normal({1000000})), "torch.randn(1000000)", "rng.standard_normal(1000000, np.float32)"},
  {"random_integers", "", "random", OP(random::integers(1000, {1000000})), "torch.randint(1000, (1000000,))", "rng.integers(1000, size=1000000)"},
  {"random_permutation", "", "random", OP(random::permutation(500000)), "torch.randperm(500000)", "rng.permutation(500000)"},
  {"random_dropout_bwd", "1000x1000", "backward random", OP(dropout(a, 0.1)), "F.dropout(a, 0.1)"},
  {"random_categorical", "8x50000", "random", OP(random::categorical(a)), "torch.multinomial(a.softmax(-1), 1).view(-1)"},

  {"cross_entropy_50k", "128x50000 i64<50000:128", "", OP(cross_entropy(a, b)), "F.cross_entropy(a, b)"},
  {"cross_entropy_50k_bwd", "128x50000 i64<50000:128", "backward", OP(cross_entropy(a, b)), "F.cross_entropy(a, b)"},
  {"adamw_500_small", "256", "", WITH(Training(a, 500, MakeAdamW), m.Apply()), "m = Training(a, 500, optim.AdamW); m.apply()"},
  {"adamw_4_large", "1500x1500", "", WITH(Training(a, 4, MakeAdamW), m.Apply()), "m = Training(a, 4, optim.AdamW); m.apply()"},
  {"sgd_clip_200", "64x64", "", WITH(Training(a, 200, MakeClippedSgd), m.Apply()), "m = Training(a, 200, optim.SGD, momentum=0.9); m.clip_and_apply()"},

  {"from_data", "1000x1000", "", WITH(a.to_vector(), from_data(m, a.shape())), "m = a.numpy(); torch.tensor(m)", "np.array(a)"},
  {"to_vector", "1000x1000", "", OP(a.to_vector()), "a.clone().numpy().ravel()", "np.array(a).ravel()"},
  {"item", "1", "", OP(a.item()), "a.item()", "a.item()"},
  {"item_indexed", "100x100", "", OP(a[{3, 4}].item()), "a[3, 4].item()", "a[3, 4].item()"},
  {"tiny_op_and_read", "1", "", OP((a + 1).item()), "(a + 1).item()", "(a + 1).item()"},
  {"save_200mb", "1000x1000", "", WITH(Weights(a, 50), (Saved("w.safetensors", m), Results())), "m = weights(a, 50); saved('w.safetensors', m)"},
  {"load_200mb", "1000x1000", "", WITH(Saved("w.safetensors", Weights(a, 50)), ValuesOf(load(m))), "m = saved('w.safetensors', weights(a, 50)); loaded(m)"},

  {"csr_vector", "100000x10 i64<10000:100000x10 100000", "", WITH(BandedCsr(a, b, 100000), matmul(m, c)), "m = banded_csr(a, b, 100000); m @ c"},
  {"csr_8_columns", "50000x10 i64<5000:50000x10 50000x8", "", WITH(BandedCsr(a, b, 50000), matmul(m, c)), "m = banded_csr(a, b, 50000); m @ c"},
  {"csr_bwd", "fixed:10000x10 i64<1000:10000x10 10000x100", "backward", WITH(BandedCsr(a, b, 10000), matmul(m, c)), "m = banded_csr(a, b, 10000); m @ c"},
  {"csr_from_dense", "i32<100:1000x1000", "", OP(parts(to_storage((a == 0).to(f32), Storage::csr))[0]), "(a == 0).float().to_sparse_csr().values()"},
};
// clang-format on

}  // namespace

Rows AwkwardRows() { return kRows; }
Rows AwkwardProductRows() { return kProductRows; }

}  // namespace bench::ops

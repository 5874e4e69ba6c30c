// The rows of products, convolutions and attention.
#include "bench/ops/inputs.h"
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

// clang-format off
constexpr Row kRows[] = {
  {"matmul", "KxK KxK", kFloats, OP(matmul(a, b)), "a @ b", "a @ b"},
  {"matmul of integers", "HxK KxH", "i32 i64", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"matmul by a vector", "RxC C", kFloats, OP(matmul(a, b)), "a @ b", "a @ b"},
  {"matmul of vectors", "N N", "f32 f64 backward", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"matmul batched", "KxHxH KxHxH", "f32 backward", OP(matmul(a, b)), "a @ b", "a @ b"},
  {"einsum", "BxKxH BxHxK", kFloats, OP(einsum("bij,bjk->bki", {a, b})), "torch.einsum('bij,bjk->bki', a, b).contiguous()"},
  {"linear", "KxK KxK K", kFloats, OP(linear(a, b, c)), "F.linear(a, b, c)", "a @ b.T + c"},

  {"conv1d", "Bx16xK 32x16x5 32", kFloats, OP(conv1d(a, b, c)), "F.conv1d(a, b, c)"},
  {"conv2d", "Bx16xHxH 32x16x3x3 32", kFloats, OP(conv2d(a, b, c, {.padding = 1})), "F.conv2d(a, b, c, padding=1)"},
  {"conv2d of patches", "Bx3xHxH 96x3x8x8", "f32 bf16 backward", OP(conv2d(a, b, {}, {.stride = 8})), "F.conv2d(a, b, stride=8)"},
  {"conv3d", "Bx16x6xHxH 32x16x3x3x3 32", kFloats, OP(conv3d(a, b, c, {.padding = 1})), "F.conv3d(a, b, c, padding=1)"},
  {"conv_nd", "Bx24x4xHxH 24x1x3x3x3", "f32 backward", OP(conv_nd(a, b, {}, {.padding = 1, .groups = 24})), "F.conv3d(a, b, padding=1, groups=24)"},
  {"conv_transpose1d", "Bx16xK 16x32x4", kFloats, OP(conv_transpose1d(a, b, {}, {.stride = 2})), "F.conv_transpose1d(a, b, stride=2)"},
  {"conv_transpose2d", "Bx16xHxH 16x8x4x4", kFloats, OP(conv_transpose2d(a, b, {}, {.stride = 2})), "F.conv_transpose2d(a, b, stride=2)"},
  {"conv_transpose3d", "Bx32x4xHxH 32x16x2x2x2", kFloats, OP(conv_transpose3d(a, b, {}, {.stride = 2})), "F.conv_transpose3d(a, b, stride=2)"},
  {"conv_transpose_nd", "Bx16x3xHxH 16x16x3x3x3", "f32 backward", OP(conv_transpose_nd(a, b)), "F.conv_transpose3d(a, b)"},
  {"attention", "1x4xKx32 1x4xKx32 1x4xKx32", kFloats, OP(attention(a, b, c, {.causal = true})), "attention(a, b, c, is_causal=True)"},
  {"attention window", "1x4xKx32 1x4xKx32 1x4xKx32", "f32 backward", OP(attention(a, b, c, {.causal = true, .window = 16})), "m = torch.ones(a.shape[2], a.shape[2], dtype=torch.bool).tril().triu(-15); attention(a, b, c, m)"},
  {"attention capped", "1x4xKx32 1x4xKx32 1x4xKx32", "f32 backward", OP(attention(a, b, c, {.scale = 1, .soft_cap = 2})), "(2 * (a @ b.mT / 2).tanh()).softmax(-1) @ c"},
  // Weights of 1 and -1 lose nothing, so the peer's floats give the same values.
  {"quantize and decode", "Kx256", "f32 bf16", WITH(Stored(sign(a)), to_storage(quantize(m), Storage::dense)), "m = a.sign(); g = m.view(-1, 32); ((g / (s := g.abs().amax(1, True) / 64)).round().to(torch.int8) * s).view_as(m)"},
  {"linear quantized", "Kx256 fixed:512x256", "f32", WITH(Stored(quantize(minimum(sign(b), 0.5), {4})), linear(sign(a), m)), "m = b.sign().clamp(max=0.5); F.linear(a.sign(), m)"},

  {"nn::Linear", "Kx96", "f32 backward", WITH(Layer<nn::Linear>(a, 96, 200), m(a)), "m = layer(a, nn.Linear(96, 200)); m(a)"},
  {"nn::Conv1d", "Bx16xK", "f32 backward", WITH(Layer<nn::Conv1d>(a, 16, 24, 3), m(a)), "m = layer(a, nn.Conv1d(16, 24, 3)); m(a)"},
  {"nn::Conv2d", "Bx3xHxH", "f32 backward", WITH(Layer<nn::Conv2d>(a, 3, 24, 5), m(a)), "m = layer(a, nn.Conv2d(3, 24, 5)); m(a)"},
  {"nn::Conv3d", "Bx1x8xHxH", "f32 backward", WITH(Layer<nn::Conv3d>(a, 1, 16, 3), m(a)), "m = layer(a, nn.Conv3d(1, 16, 3)); m(a)"},
  {"nn::ConvTranspose3d", "Bx8x4xHxH", "f32 backward", WITH(Layer<nn::ConvTranspose3d>(a, 8, 3, 3), m(a)), "m = layer(a, nn.ConvTranspose3d(8, 3, 3)); m(a)"},
  {"nn::ConvTranspose2d", "Bx8xHxH", "f32 backward", WITH(Layer<nn::ConvTranspose2d>(a, 8, 3, 3), m(a)), "m = layer(a, nn.ConvTranspose2d(8, 3, 3)); m(a)"},
  {"nn::LstmCell", "Kx48 Kx96 Kx96", kFloats, WITH(Layer<nn::LstmCell>(a, 48, 96), m(a, {b, c}).hidden), "m = layer(a, nn.LSTMCell(48, 96)); m(a, (b, c))[0]"},
  {"nn::Lstm", "HxBx48", "f32 backward", WITH(Layer<nn::Lstm>(a, 48, 96, nn::RecurrentOptions{.layers = 2, .bidirectional = true}), m(a).output), "m = layer(a, nn.LSTM(48, 96, 2, bidirectional=True)); m(a)[0]"},
  {"nn::Gru", "HxBx48", "f32 backward", WITH(Layer<nn::Gru>(a, 48, 96), m(a).output), "m = layer(a, nn.GRU(48, 96)); m(a)[0]"},
  {"conv2d same", "Bx32xHxH 32x32x4x4", "f32 backward", OP(conv2d(a, b, {}, {.same = true})), "F.conv2d(a, b, padding='same')"},
  {"nn::GruCell", "Kx48 Kx96", kFloats, WITH(Layer<nn::GruCell>(a, 48, 96), m(a, b)), "m = layer(a, nn.GRUCell(48, 96)); m(a, b)"},
  {"nn::MultiHeadAttention", "BxHx96", kFloats, WITH(Layer<nn::MultiHeadAttention>(a, 96, 4), m(a, a, a)), "m = layer(a, nn.MultiheadAttention(96, 4, batch_first=True)).eval(); m(a, a, a, need_weights=False)[0].contiguous()"},
};
// clang-format on

}  // namespace

Rows ProductRows() { return kRows; }

}  // namespace bench::ops

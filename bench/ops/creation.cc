// The rows of new tensors, random draws, host copies and files. Most use a only for its shape and
// type.
#include "bench/ops/inputs.h"
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

// clang-format off
constexpr Row kRows[] = {
  // NumPy's zeros only reserves pages, so its side fills them.
  {"zeros", "N", kWidthsForward, OP(zeros(a.shape(), a.dtype())), "torch.zeros(a.shape, dtype=a.dtype)", "np.full(a.shape, 0, a.dtype)"},
  {"ones", "N", "f32", OP(ones(a.shape())), "torch.ones(a.shape)", "np.ones(a.shape, a.dtype)"},
  {"full", "N", kWidthsForward, OP(full(a.shape(), 7, a.dtype())), "torch.full(a.shape, 7, dtype=a.dtype)", "np.full(a.shape, 7, a.dtype)"},
  {"zeros_like", "N", "f32", OP(zeros_like(a)), "torch.zeros_like(a)", "np.zeros_like(a)"},
  {"ones_like", "N", "f32", OP(ones_like(a)), "torch.ones_like(a)", "np.ones_like(a)"},
  {"eye", "C", kWidthsForward, OP(eye(a.size(), a.dtype())), "n = len(a); torch.eye(n, dtype=a.dtype)", "n = len(a); np.eye(n, dtype=a.dtype)"},
  {"arange", "N", "i64 i32 f32 f64", OP(arange(a.size(), a.dtype())), "n = len(a); torch.arange(n, dtype=a.dtype)", "n = len(a); np.arange(n, dtype=a.dtype)"},
  {"linspace", "N", "f32 f64", OP(linspace(-1, 2, a.size(), a.dtype())), "n = len(a); torch.linspace(-1, 2, n, dtype=a.dtype)", "n = len(a); np.linspace(-1, 2, n, dtype=a.dtype)"},
  {"tensor", "", "f32", OP(tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}})), "torch.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])", "np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], np.float32)"},

  {"random::uniform", "N", "f32 f64 bf16 random", OP(random::uniform(a.shape(), a.dtype())), "torch.rand_like(a)", "rng.random(a.shape, a.dtype)"},
  {"random::normal", "N", "f32 f64 bf16 random", OP(random::normal(a.shape(), a.dtype())), "torch.randn_like(a)", "rng.standard_normal(a.shape, a.dtype)"},
  {"random::integers", "N", "i64 i32 u8 random", OP(random::integers(100, a.shape(), a.dtype())), "torch.randint_like(a, 100)", "rng.integers(100, size=a.shape, dtype=a.dtype)"},
  {"random::bernoulli", "N", "f32 f64 bool random", OP(random::bernoulli(0.3, a.shape(), a.dtype())), "torch.empty_like(a).bernoulli_(0.3)", "(rng.random(a.shape, np.float32) < 0.3).astype(a.dtype)"},
  {"random::permutation", "N", "i64 i32 random", OP(random::permutation(a.size(), a.dtype())), "n = len(a); torch.randperm(n, dtype=a.dtype)", "n = len(a); rng.permutation(np.arange(n, dtype=a.dtype))"},
  {"random::categorical", "RxC", "f32 f64 bf16 random", OP(random::categorical(a)), "torch.multinomial(a.softmax(-1), 1).view(-1)"},

  {"from_data", "N", "f32", WITH(a.to_vector(), from_data(m, a.shape())), "m = a.numpy(); torch.tensor(m)", "np.array(a)"},
  {"from_data converted", "N", "f64", WITH(a.to_vector<double>(), from_data(m, a.shape(), f32)), "m = a.numpy(); torch.tensor(m, dtype=torch.float32)", "np.array(a, np.float32)"},
  {"from_pixels", "KxKx4", "u8", WITH(a.to_vector<uint8_t>(), from_pixels(m, a.shape()[0], a.shape()[1])), "a[..., :3].int()", "a[..., :3].astype(np.int32)"},
  {"Tensor::to_vector", "N", "f32 f64 bf16 i32 u8", OP(a.to_vector<float>()), "a.to(torch.float32, copy=True).numpy()", "a.astype(np.float32)"},
  {"Tensor::item", "1", "f32 i64", OP(a.item()), "a.item()", "a.item()"},

  {"save", "N", "f32 bf16", WITH(Weights(a, 4), (Saved("w.safetensors", m), Results())), "m = weights(a, 4); saved('w.safetensors', m)"},
  {"save npz", "N", "f32", WITH(Weights(a, 4), (Saved("w.npz", m), Results())), "", "m = weights(a, 4); saved('w.npz', m)"},
  {"save_array", "N", "f32", OP((SavedArray(a), Results())), "", "saved('array.npy', a)"},
  {"load", "N", "f32 bf16", WITH(Saved("w.safetensors", Weights(a, 4)), ValuesOf(load(m))), "m = saved('w.safetensors', weights(a, 4)); loaded(m)"},
  {"load npz", "N", "f32", WITH(Saved("w.npz", Weights(a, 4)), ValuesOf(load(m))), "", "m = saved('w.npz', weights(a, 4)); list(np.load(m).values())"},
  {"load_array", "N", "f32 u8", WITH(SavedArray(a), load_array(m)), "", "m = saved('array.npy', a); np.load(m)"},
};
// clang-format on

}  // namespace

Rows CreationRows() { return kRows; }

}  // namespace bench::ops

// What every generated kernel starts with. NVRTC has no standard headers.
#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {

static_assert(kBlockThreads == 256);

const std::string_view kPrelude = R"(
using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

#define INLINE __device__ __forceinline__
constexpr int kBlockThreads = 256;

template <int kCount> struct Parameters { i64 words[kCount]; };
template <int kCount> struct Numbers {
  static constexpr int size = kCount;
  const i64* values;
  INLINE i64 operator[](int i) const { return values[i]; }
};
INLINE bool IsStopped(const i64* words) { return words[0] != 0 && *(const i64*)words[0] != 0; }
// A negative word stands for an entry of the table, so that a recorded launch can follow a value.
INLINE char* AddressAt(const i64* words, int i) {
  return words[i] < 0 ? ((char* const*)words[1])[~words[i]] : (char*)words[i];
}

template <int kCount> struct Addresses {
  static constexpr int size = kCount;
  const i64* words;
  int first;
  INLINE char* operator[](i64 i) const { return AddressAt(words, first + (int)i); }
};

// Elements that one instruction moves, or two.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack { T at[kCount]; };

template <class To, class From> INLINE To As(From from) {
  static_assert(sizeof(To) == sizeof(From), "");
  union { From from; To to; } both = {from};
  return both.to;
}
// The compiler sometimes splits an assignment of 16 bytes to global memory into four stores.
INLINE void StoreWords(void* to, const u32* words) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :: "l"(__cvta_generic_to_global(to)), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
template <class P> INLINE void StorePack(P& to, const P& from) {
  if constexpr (sizeof(P) % 16 != 0) {
    to = from;
  } else {
    const auto words = As<Pack<u32, sizeof(P) / 4>>(from);
#pragma unroll
    for (int i = 0; i < sizeof(P) / 16; ++i) StoreWords((char*)&to + 16 * i, words.at + 4 * i);
  }
}
template <class T> INLINE T Min(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T Max(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T Infinity() { return (T)As<f32>(0x7f800000); }

// Between stored types and those in which they are computed. Narrow rounds to even.
template <class T> INLINE T Widen(T x) { return x; }
INLINE i32 Widen(u8 x) { return x; }
INLINE i32 Widen(i8 x) { return x; }
INLINE f32 Widen(bf16 x) { return As<f32>((u32)x.bits << 16); }
INLINE f32 Widen(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
template <class To, class From> INLINE To Narrow(From x) { return (To)x; }
template <> INLINE f16 Narrow<f16, f32>(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return {bits};
}
template <> INLINE bf16 Narrow<bf16, f32>(f32 x) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return {bits};
#else
  const u32 bits = As<u32>(x);
  return {(u16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

// Integers wrap.
template <class T> INLINE T Add(T a, T b) { return a + b; }
INLINE i32 Add(i32 a, i32 b) { return (i32)((u32)a + (u32)b); }
INLINE i64 Add(i64 a, i64 b) { return (i64)((u64)a + (u64)b); }
template <class T> INLINE T Subtract(T a, T b) { return a - b; }
INLINE i32 Subtract(i32 a, i32 b) { return (i32)((u32)a - (u32)b); }
INLINE i64 Subtract(i64 a, i64 b) { return (i64)((u64)a - (u64)b); }
template <class T> INLINE T Multiply(T a, T b) { return a * b; }
INLINE i32 Multiply(i32 a, i32 b) { return (i32)((u32)a * (u32)b); }
INLINE i64 Multiply(i64 a, i64 b) { return (i64)((u64)a * (u64)b); }
template <class T> INLINE T MultiplyAdd(T a, T b, T c) { return Add(Multiply(a, b), c); }
INLINE f32 MultiplyAdd(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
INLINE f64 MultiplyAdd(f64 a, f64 b, f64 c) { return fma(a, b, c); }

// The offset of an array's element, by its number in row-major order.
template <int kRank> INLINE i64 OffsetOf(u64 index, Numbers<kRank> dims, Numbers<kRank> strides) {
  i64 offset = 0;
#pragma unroll
  for (int axis = kRank - 1; axis > 0; --axis) {
    offset += (i64)(index % (u64)dims[axis]) * strides[axis];
    index /= (u64)dims[axis];
  }
  return offset + (i64)index * strides[0];
}

// NaN wins in the last two.
struct Sum { template <class T> INLINE T operator()(T a, T b) const { return Add(a, b); } };
struct Largest { template <class T> INLINE T operator()(T a, T b) const { return a > b || a != a ? a : b; } };
struct Smallest { template <class T> INLINE T operator()(T a, T b) const { return a < b || a != a ? a : b; } };

// Folds over the threads whose numbers differ only in the bits from `low` up to `high`, which are
// powers of two, and gives each the result. Every thread of the block must call it.
template <class Op, class T> INLINE T Fold(T value, int low, int high) {
  for (int bit = low; bit < high && bit < 32; bit *= 2) {
    const T other = __shfl_xor_sync(0xffffffff, value, bit);
    value = (threadIdx.x & bit) != 0 ? Op()(other, value) : Op()(value, other);
  }
  const int step = low > 32 ? low : 32;
  if (high <= step) return value;
  __shared__ T values[kBlockThreads];
  values[threadIdx.x] = value;
  __syncthreads();
  const T* const first = values + (threadIdx.x & ~(high - step));
  value = first[0];
  for (int at = step; at < high; at += step) value = Op()(value, first[at]);
  __syncthreads();
  return value;
}
)";

const std::string_view kPhiloxText = R"(
INLINE Pack<u32, 4> Philox(u64 key, u64 low, u64 high) {
  Pack<u32, 4> block = {{(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)}};
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = (u64)0xd2511f53u * block.at[0], second = (u64)0xcd9e8d57u * block.at[2];
    block = {{(u32)(second >> 32) ^ block.at[1] ^ ((u32)key + round * 0x9e3779b9u), (u32)second,
              (u32)(first >> 32) ^ block.at[3] ^ ((u32)(key >> 32) + round * 0xbb67ae85u), (u32)first}};
  }
  return block;
}
INLINE f32 UnitFloat(u32 bits) { return (f32)(bits >> 8) * 0x1p-24f; }
INLINE f32 UniformFloat(u64 seed, u64 draw, i64 element) {
  const Pack<u32, 4> block = Philox(seed, element >> 2, draw);
  const u32 even = (element & 2) != 0 ? block.at[2] : block.at[0];
  const u32 odd = (element & 2) != 0 ? block.at[3] : block.at[1];
  return UnitFloat((element & 1) != 0 ? odd : even);
}
)";

}  // namespace lull::kernels::cuda

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/jit/x86/amx.h"
#include "kernels/cpu/products/method.h"
#include "kernels/ir/philox.h"
#include "kernels/ir/vector_math.h"
#include "kernels/memory/buffer.h"

namespace lull::kernels {
namespace {

bool HasGeneratedCode() {
  const char* isa = std::getenv("LULL_ISA");
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         (isa == nullptr || std::string(isa) != "baseline");
}

void RunLoop(const LoopNest& loop, std::vector<std::byte*> slots, bool jit) {
  const Executable executable = cpu::Bind(FusedKernel{.loops = {loop}}, jit);
  const Buffer scratch(executable.scratch_bytes);
  executable.run({slots.data(), nullptr}, scratch.data());
}

// Elements that end where an unmapped page begins, or start where one ends.
template <class T>
class Guarded {
 public:
  explicit Guarded(int64_t count, bool at_start = false)
      : bytes_(RoundUp(count * int64_t{sizeof(T)}, page_)),
        pages_(static_cast<std::byte*>(
            mmap(nullptr, bytes_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(at_start ? reinterpret_cast<T*>(pages_ + page_)
                       : reinterpret_cast<T*>(pages_ + page_ + bytes_) - count) {
    mprotect(pages_ + page_, bytes_, PROT_READ | PROT_WRITE);
  }
  Guarded(const Guarded&) = delete;
  ~Guarded() { munmap(pages_, bytes_ + 2 * page_); }

  T& operator[](int64_t i) { return data_[i]; }
  std::byte* bytes() { return reinterpret_cast<std::byte*>(data_); }

 private:
  int64_t page_ = sysconf(_SC_PAGE_SIZE), bytes_;
  std::byte* pages_;
  T* data_;
};

// The known answers that Random123 publishes.
TEST(Philox, MatchesKnownAnswers) {
  EXPECT_EQ(Philox(0, 0, 0), (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox(~0ULL, ~0ULL, ~0ULL),
            (PhiloxBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(Philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e),
            (PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Loops, TouchNothingPastTheirTails) {
  for (const bool jit : {true, false}) {
    for (int64_t n = 1; n <= 40; ++n) {
      Guarded<float> x(n), y(n), total(1);
      Guarded<int8_t> in(n), out(n);
      for (int64_t i = 0; i < n; ++i) x[i] = static_cast<float>(in[i] = static_cast<int8_t>(i - 9));
      LoopNest loop{
          .dims = {n},
          .operands = {
              {{0}, f32, {1}}, {{1}, i8, {1}}, {{2}, f32, {1}}, {{3}, i8, {1}}, {{4}, f32, {0}}}};
      const Vector sum = Load(loop.code, f32, 0) + Convert(Load(loop.code, i8, 1), f32);
      Store(sum, f32, 2);
      Store(Cast(sum, f32, i8), i8, 3);
      Apply(Opcode::kReduceSum, sum, 4);
      RunLoop(loop, {x.bytes(), in.bytes(), y.bytes(), out.bytes(), total.bytes()}, jit);
      for (int64_t i = 0; i < n; ++i) {
        ASSERT_EQ(y[i], 2 * (i - 9));
        ASSERT_EQ(out[i], 2 * (i - 9));
      }
      ASSERT_EQ(total[0], n * (n - 19));
    }
  }
}

TEST(Loops, GathersAndSixteenBitFloatsStayWithinTheirArrays) {
  for (const DType dtype : {f16, bf16}) {
    for (int64_t n = 1; n <= 40; ++n) {
      Guarded<float> x(3 * n - 2);
      Guarded<uint16_t> in(n), out(n);
      for (int64_t i = 0; i < n; ++i) {
        x[3 * i] = static_cast<float>(i);
        in[i] = ElementBits(dtype, -2.0 * i);
      }
      LoopNest loop{.dims = {n},
                    .operands = {{{0}, f32, {3}}, {{1}, dtype, {1}}, {{2}, dtype, {1}}}};
      Store(RoundTo(Load(loop.code, f32, 0) - Load(loop.code, dtype, 1), dtype), dtype, 2);
      RunLoop(loop, {x.bytes(), in.bytes(), out.bytes()}, /*jit=*/true);
      for (int64_t i = 0; i < n; ++i) ASSERT_EQ(out[i], ElementBits(dtype, 3.0 * i));
    }
  }
}

// Each is tried with its elements against the end of a page, and against the start of one.
template <class T>
void ExpectStagedWithinBounds(DType dtype) {
  for (const bool at_start : {false, true}) {
    for (const int64_t rows : {2, 3, 4, 5, 17}) {
      for (const int64_t columns : {15, 16, 17, 64, 67}) {
        for (const int64_t way : {1, -1}) {
          Guarded<T> in(rows * columns, at_start), out(rows * columns, at_start),
              back(rows * columns, at_start);
          for (int64_t i = 0; i < rows * columns; ++i) in[i] = static_cast<T>(i % 101);
          const int64_t first = way > 0 ? 0 : (columns - 1) * rows * SizeOf(dtype);
          LoopNest loop{.dims = {rows, columns},
                        .operands = {{{0, first}, dtype, {1, way * rows}},
                                     {{1}, dtype, {columns, 1}},
                                     {{2}, dtype, {1, rows}}}};
          const Vector value = Load(loop.code, dtype, 0);
          Store(value, dtype, 1);
          Store(value, dtype, 2);
          RunLoop(loop, {in.bytes(), out.bytes(), back.bytes()}, /*jit=*/true);
          for (int64_t i = 0; i < rows * columns; ++i) {
            const int64_t row = i / columns, column = i % columns;
            ASSERT_EQ(out[i], in[row + rows * (way > 0 ? column : columns - 1 - column)]);
            ASSERT_EQ(back[row + rows * column], out[i]);
          }
        }
      }
    }
    for (const int64_t step : {-1, 2}) {
      for (int64_t n = 2; n <= 140; ++n) {
        const int64_t span = std::abs(step) * (n - 1) + 1, first = step < 0 ? n - 1 : 0;
        Guarded<T> in(span, at_start), out(n, at_start);
        for (int64_t i = 0; i < span; ++i) in[i] = static_cast<T>(i % 101);
        LoopNest loop{.dims = {n},
                      .operands = {{{0, first * SizeOf(dtype)}, dtype, {step}}, {{1}, dtype, {1}}}};
        Store(Load(loop.code, dtype, 0), dtype, 1);
        RunLoop(loop, {in.bytes(), out.bytes()}, /*jit=*/true);
        for (int64_t i = 0; i < n; ++i) ASSERT_EQ(out[i], in[first + i * step]);
      }
    }
  }
}

TEST(Loops, TransposesAndReversalsStayWithinTheirArrays) {
  ExpectStagedWithinBounds<uint8_t>(u8);
  ExpectStagedWithinBounds<_Float16>(f16);
  ExpectStagedWithinBounds<float>(f32);
  ExpectStagedWithinBounds<int64_t>(i64);
}

TEST(Loops, PiecesAndLookupsStayWithinTheirArrays) {
  for (const bool jit : {true, false}) {
    for (const bool at_start : {false, true}) {
      for (int64_t n = 1; n <= 600; n += n < 40 ? 1 : 70) {
        constexpr int64_t kMargin = 20;
        const int64_t padded = n + 2 * kMargin;
        Guarded<uint8_t> values(n, at_start), fill(1, at_start), out(padded, at_start),
            taken(padded, at_start);
        Guarded<int64_t> places(padded, at_start);
        fill[0] = 200;
        for (int64_t i = 0; i < n; ++i) values[i] = i % 199;
        for (int64_t i = 0; i < padded; ++i) places[i] = i * 7 % n;
        LoopNest pad{.dims = {padded},
                     .operands = {{{1}, u8, {0}},
                                  {{0, -kMargin}, u8, {1}},
                                  {{kIndexSlot, -8 * kMargin}, i64, {1}},
                                  {{2}, u8, {1}}},
                     .accesses = {{0, {{1, {{2, n}}}}}}};
        Store(Load(pad.code, u8, 0), u8, 3);
        RunLoop(pad, {values.bytes(), fill.bytes(), out.bytes()}, jit);
        LoopNest take{.dims = {padded},
                      .operands = {{{0}, u8, {0}}, {{1}, i64, {1}}, {{2}, u8, {1}}}};
        Store(LookUp(Load(take.code, i64, 1), u8, 0), u8, 2);
        RunLoop(take, {values.bytes(), places.bytes(), taken.bytes()}, jit);
        for (int64_t i = 0; i < padded; ++i) {
          ASSERT_EQ(out[i], i < kMargin || i >= n + kMargin ? 200 : (i - kMargin) % 199);
          ASSERT_EQ(taken[i], i * 7 % n % 199);
        }
      }
    }
  }
}

TEST(Draws, IntegersAreTheRemaindersOfWholeBlocks) {
  for (const int64_t limit : {int64_t{1}, int64_t{7}, int64_t{1} << 20, (int64_t{1} << 31) - 1,
                              int64_t{1} << 31, INT64_MAX}) {
    constexpr int64_t kCount = 3000, kFirst = (int64_t{1} << 32) - 100;
    std::array<int64_t, 2> scalars = {12345, limit};
    std::vector<int64_t> out(kCount);
    const std::array slots = {reinterpret_cast<std::byte*>(scalars.data()),
                              reinterpret_cast<std::byte*>(out.data())};
    const uint64_t draw = 9;
    cpu::Bind(RandomKernel{Distribution::kInteger, i64, kCount, 0, {0}, {0, 8}, {1}, kFirst},
              /*jit=*/true)
        .run({slots.data(), &draw}, nullptr);
    for (int64_t i = 0; i < kCount; ++i)
      ASSERT_EQ(out[i], static_cast<int64_t>(
                            std::bit_cast<__uint128_t>(Philox(12345, kFirst + i, draw)) % limit));
  }
}

// Each narrower type fills only part of its register here.
TEST(GeneratedCode, MixesSixtyFourBitLanesWithAllOthers) {
  for (const DType narrow : {i8, f16, bf16, f32}) {
    for (int64_t n = 1; n <= 20; ++n) {
      Guarded<double> x(2 * n - 1), roots(n), total(1);
      Guarded<int64_t> counts(n), count_total(1);
      Guarded<std::byte> in(n * SizeOf(narrow)), out(n * SizeOf(narrow));
      const auto holds = [&](int64_t i, double value) {
        const uint64_t bits = ElementBits(narrow, value);
        return std::memcmp(&out[i * SizeOf(narrow)], &bits, SizeOf(narrow)) == 0;
      };
      for (int64_t i = 0; i < n; ++i) {
        x[2 * i] = static_cast<double>(i * i + 3 * i);
        counts[i] = (int64_t{1} << 40) + i;
        const uint64_t bits = ElementBits(narrow, -3.0 * i);
        std::memcpy(&in[i * SizeOf(narrow)], &bits, SizeOf(narrow));
      }
      LoopNest loop{.dims = {n},
                    .operands = {{{0}, f64, {2}},
                                 {{1}, narrow, {1}},
                                 {{2}, f64, {1}},
                                 {{3}, narrow, {1}},
                                 {{4}, f64, {0}},
                                 {{5}, i64, {1}},
                                 {{6}, i64, {0}}}};
      const Vector squares = Load(loop.code, f64, 0) + Convert(Load(loop.code, narrow, 1), f64);
      const Vector root = Call(Function::kPow, squares, squares.Constant(0.5));
      Store(root, f64, 2);
      Store(Cast(root - 7, f64, narrow), narrow, 3);
      Apply(Opcode::kReduceMax, squares, 4);
      Apply(Opcode::kReduceSum, Load(loop.code, i64, 5), 6);
      cpu::ClearCodeCache();
      const int64_t compiled = cpu::CompiledCount();
      RunLoop(loop,
              {x.bytes(), in.bytes(), roots.bytes(), out.bytes(), total.bytes(), counts.bytes(),
               count_total.bytes()},
              /*jit=*/true);
      ASSERT_EQ(cpu::CompiledCount() - compiled, HasGeneratedCode() ? 1 : 0);
      for (int64_t i = 0; i < n; ++i) {
        ASSERT_EQ(roots[i], i);
        ASSERT_TRUE(holds(i, i - 7.0));
      }
      ASSERT_EQ(total[0], (n - 1) * (n - 1));
      ASSERT_EQ(count_total[0], (n << 40) + n * (n - 1) / 2);
    }
  }
}

TEST(GeneratedCode, SpillsMoreLiveValuesThanThereAreRegisters) {
  LoopNest loop{.dims = {21}, .operands = {{{0}, f32, {1}}, {{1}, f32, {1}}}};
  const Vector x = Load(loop.code, f32, 0);
  std::vector<Vector> terms(100);
  for (int k = 0; k < 100; ++k) terms[k] = x + k;
  Vector sum = x.Constant(0);
  for (int k = 0; k < 100; ++k) sum = MultiplyAdd(terms[k], terms[99 - k], sum);
  Store(sum, f32, 1);

  Guarded<float> in(21), out(21);
  for (int i = 0; i < 21; ++i) in[i] = static_cast<float>(i);
  const int64_t compiled = cpu::CompiledCount();
  RunLoop(loop, {in.bytes(), out.bytes()}, /*jit=*/true);
  EXPECT_EQ(cpu::CompiledCount() - compiled, HasGeneratedCode() ? 1 : 0);
  for (int i = 0; i < 21; ++i) EXPECT_EQ(out[i], 100 * i * i + 9900 * i + 161700);

  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) EXPECT_EQ(line.find(" rwx"), std::string::npos);
}

TEST(Buffer, AReusedBlockHasANewIdentity) {
  Buffer first(1000);
  const std::byte* data = first.data();
  const uint64_t identity = first.identity();
  first.MarkOverwritten();
  EXPECT_EQ(first.version(), 1);
  first = {};
  const Buffer second(1001);
  EXPECT_EQ(second.data(), data);
  EXPECT_NE(second.identity(), identity);
  EXPECT_EQ(second.version(), 0);
}

TEST(Buffer, ThePoolStaysBoundedAsSizesGrow) {
  constexpr int64_t kMegabyte = 1 << 20;
  for (int64_t size = kMegabyte; size <= 200 * kMegabyte; size += kMegabyte) Buffer{size};
  EXPECT_LT(BufferPool::usage().pooled_bytes, 3 * 200 * kMegabyte);
  BufferPool::Clear();
  EXPECT_EQ(BufferPool::usage().pooled_bytes, 0);
}

// AMX's registers, and its product of bf16 pairs, as Intel's manual defines them.
struct AmxModel {
  void ClearSums() { std::fill_n(registers.begin(), 4, Rows{}); }
  template <int kTo>
  void Load(const void* from, int64_t stride) {
    for (int row = 0; row < 16; ++row)
      std::memcpy(&registers[kTo][row], static_cast<const char*>(from) + row * stride, 64);
  }
  template <int kFrom>
  void Store(void* to, int64_t stride) {
    for (int row = 0; row < 16; ++row)
      std::memcpy(static_cast<char*>(to) + row * stride, &registers[kFrom][row], 64);
  }
  template <int kSums, int kA, int kB>
  void Multiply() {
    for (int i = 0; i < 16 * 16 * 32; ++i) {
      const int m = i / 512, n = i / 32 % 16, k = i % 32;
      const auto half = [k](uint32_t word) {
        return std::bit_cast<float>(word >> 16 * (k % 2) << 16);
      };
      uint32_t& sum = registers[kSums][m][n];
      sum = std::bit_cast<uint32_t>(std::bit_cast<float>(sum) +
                                    half(registers[kA][m][k / 2]) * half(registers[kB][k / 2][n]));
    }
  }

  using Rows = std::array<std::array<uint32_t, 16>, 16>;
  std::array<Rows, 8> registers;
};

TEST(Amx, ItsKernelMultipliesOnAModel) {
  for (const Dims& x :
       {Dims{32, 2, 64, 1, 384}, {1, 1, 5, 1, 3}, {17, 1, 48, 9, 5}, {20, 1, 33, 2, 16}}) {
    const int64_t rows = x[0], panels = x[1], columns = x[2], segments = x[3], depth = x[4],
                  terms = 2 * segments * depth;
    const auto a_at = [](int64_t i, int64_t k) {
      return static_cast<float>((i * 7 + k * 3) % 5 - 2);
    };
    const auto b_at = [](int64_t k, int64_t j) {
      return static_cast<float>((k * 5 + j * j) % 7 - 3);
    };
    // Whatever it should not read is NaN.
    std::vector<BFloat16> a(rows * terms), b((panels * terms + 32) * 64, BFloat16(NAN));
    std::vector<const std::byte*> table(segments * rows);
    for (int64_t i = 0; i < rows * terms; ++i) a[i] = BFloat16(a_at(i / terms, i % terms));
    for (int64_t i = 0; i < segments * rows; ++i)
      table[i] = reinterpret_cast<std::byte*>(&a[i % rows * terms + i / rows * 2 * depth]);
    for (int64_t k = 0; k < terms; ++k) {
      for (int64_t j = 0; j < panels * columns; ++j)
        b[(j / 64 * terms + k / 2 * 2) * 64 + j % 64 * 2 + k % 2] = BFloat16(b_at(k, j));
    }
    std::vector<float> c(33 * 130, 1), expected = c;
    for (int64_t i = 0; i < rows * panels * columns * terms; ++i) {
      const int64_t k = i % terms, j = i / terms % (panels * columns),
                    row = i / terms / (panels * columns);
      expected[row * 130 + j] += a_at(row, k) * b_at(k, j);
    }
    cpu::MultiplyWithAmx<AmxModel, float>({.a = table.data(),
                                           .rows = rows,
                                           .segments = segments,
                                           .segment_stride = 8 * rows,
                                           .depth = depth,
                                           .b = reinterpret_cast<std::byte*>(b.data()),
                                           .b_stride = 256,
                                           .panels = panels,
                                           .panel_stride = 128 * terms,
                                           .columns = columns,
                                           .c = reinterpret_cast<std::byte*>(c.data()),
                                           .c_stride = 520,
                                           .add = 1});
    EXPECT_EQ(c, expected) << rows << " rows";
  }
}

// The share of all workers' time that goes to the product, if they take its parts in turn.
double BalanceOf(const cpu::Method& method, int workers) {
  const auto [matrices, rows, columns] = method.dims;
  const cpu::Extents tile = cpu::CutTiles(method.dims, method.tiles, workers, method.shares);
  std::vector<int64_t> busy(workers);
  for (int64_t share = 0; share < method.shares; ++share) {
    for (int64_t i = 0; i < matrices; i += tile.matrices) {
      for (int64_t column = 0; column < columns; column += tile.columns) {
        for (int64_t row = 0; row < rows; row += tile.rows)
          *std::ranges::min_element(busy) += std::min(tile.matrices, matrices - i) *
                                             std::min(tile.rows, rows - row) *
                                             std::min(tile.columns, columns - column);
      }
    }
  }
  return static_cast<double>(method.shares * matrices * rows * columns) /
         static_cast<double>(workers * std::ranges::max(busy));
}

// The bytes of all the shares' sums, from one workspace that is checked for overruns.
std::vector<std::byte> SumsByTiles(const cpu::Method& method, DType lane, const Frame& frame,
                                   int workers) {
  constexpr int64_t kGuard = 4096;
  const auto [matrices, rows, columns] = method.dims;
  const cpu::Extents size = cpu::CutTiles(method.dims, method.tiles, workers, method.shares);
  std::vector<std::byte> sums(method.shares * matrices * rows * columns * SizeOf(lane));
  const Buffer scratch(method.worker_bytes + kGuard);
  std::memset(scratch.data(), 0xee, scratch.bytes());
  cpu::Workspace workspace{scratch.data()};
  const cpu::Matrix all{sums.data(), lane, columns};
  for (int64_t share = 0; share < method.shares; ++share) {
    for (int64_t i = 0; i < matrices; i += size.matrices) {
      // Backwards, so that a tile that writes past its end spoils one that is done.
      for (int64_t column = (columns - 1) / size.columns * size.columns; column >= 0;
           column -= size.columns) {
        for (int64_t row = (rows - 1) / size.rows * size.rows; row >= 0; row -= size.rows) {
          const cpu::Extents sizes{std::min(size.matrices, matrices - i),
                                   std::min(size.rows, rows - row),
                                   std::min(size.columns, columns - column)};
          method.compute(
              frame,
              {{i, row, column}, sizes, share, all.At((share * matrices + i) * rows + row, column)},
              workspace);
        }
      }
    }
  }
  EXPECT_EQ(std::count(scratch.data() + method.worker_bytes, scratch.data() + scratch.bytes(),
                       std::byte{0xee}),
            kGuard);
  return sums;
}

TEST(Products, TheCutForAnyNumberOfWorkersChangesNoBit) {
  std::mt19937 draws(1);
  const auto pick = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[draws() % choices.size()];
  };
  // Each pair of bytes is a bf16 near 1, so any type reads finite numbers.
  constexpr int64_t kElements = 1 << 18;
  std::vector<uint16_t> data(4 * kElements + 64);
  for (uint16_t& each : data) each = 0x3f00 | (draws() & 0x80ff);
  const std::array slots = {reinterpret_cast<std::byte*>(data.data()),
                            reinterpret_cast<std::byte*>(&data[32]),
                            reinterpret_cast<std::byte*>(&data[64])};
  const Frame frame{slots.data()};
  for (int i = 0; i < 600; ++i) {
    const DType stored = std::array{f32, f32, bf16, i8, f64}[i % 5], lane = LaneOf(stored);
    cpu::Method method;
    if (i % 3 == 0) {
      const int64_t count = pick({1, 1, 20}), m = pick({1, 3, 16, 50, 300}),
                    n = pick({1, 4, 33, 700}), k = pick({1, 7, 130, 2500});
      if (count * k * std::max(m, n) > kElements) continue;
      const View a{{0}, stored, draws() % 2 == 0 ? Dims{m * k, k, 1} : Dims{m * k, 1, m}};
      const View b{{1}, stored, draws() % 2 == 0 ? Dims{n * k, n, 1} : Dims{n * k, 1, k}};
      method = cpu::MethodFor(
          MatmulKernel{.batch = {count}, .m = m, .n = n, .k = k, .a = a, .b = b, .dtype = lane});
    } else {
      const auto axis = [&](int64_t size, int64_t length) {
        const int64_t stride = pick({1, 1, 1, 2, 3, 6}), padding = size / 2;
        return SweepAxis{
            {size, stride, padding}, length, (length + 2 * padding - size) / stride + 1};
      };
      const int64_t size = pick({1, 2, 3, 3, 3, 21}), groups = pick({1, 1, 3, 32, 70}),
                    batch = pick({1, 3});
      const int64_t in = groups > 3 ? 1 : pick({1, 3, 16, 40}),
                    out = groups > 3 ? 1 : pick({1, 5, 20, 70});
      if (size > 3 && in * out > 20) continue;
      Sweep sweep{axis(size, pick({1, 7, 12})), axis(size, pick({7, 30}))};
      if (i % 4 == 1 && size <= 3 && batch == 1) sweep.insert(sweep.begin(), axis(size, 3));
      const auto part = static_cast<ConvolutionKernel::Part>(draws() % 3);
      method = cpu::MethodFor(ConvolutionKernel{
          part, lane, batch, groups, in, out, sweep, {{{0}, {1}, {2}}}, {stored, stored, stored}});
    }
    const std::vector<std::byte> alone = SumsByTiles(method, lane, frame, 1);
    for (const int workers : {2, 7, 64})
      ASSERT_TRUE(SumsByTiles(method, lane, frame, workers) == alone) << i << " on " << workers;
  }
}

// A tile that had only a few places of each phase would pack all the weights for those.
TEST(Products, TheGradientOfAPatchEmbeddingTakesWholePatches) {
  const SweepAxis axis{{16, 16}, 224, 14};
  const cpu::Method method =
      cpu::MethodFor(ConvolutionKernel{ConvolutionKernel::kInput, f32, 4, 1, 3, 192, {axis, axis}});
  for (const int workers : {1, 64})
    EXPECT_EQ(cpu::CutTiles(method.dims, method.tiles, workers, method.shares).rows % (16 * 224),
              0);
}

TEST(Products, TheirPartsKeepFewCoresOrManyBusy) {
  std::vector<cpu::Method> methods;
  for (const Dims& x : {Dims{1, 1024, 1024, 1024},
                        {1, 4096, 256, 768},
                        {1, 256, 4096, 768},
                        {1, 1000, 3000, 500},
                        {1, 1, 16384, 4096},
                        {1, 100'000, 64, 64},
                        {1, 64, 64, 200'000},
                        {96, 200, 200, 64},
                        {100'000, 3, 3, 3}}) {
    const int64_t m = x[1], n = x[2], k = x[3];
    methods.push_back(cpu::MethodFor(
        MatmulKernel{{x[0]}, m, n, k, {{}, f32, {m * k, k, 1}}, {{}, f32, {k * n, 1, k}}}));
  }
  struct Layer {
    int64_t groups, in, out, side, size, stride;
  };
  for (const auto [groups, in, out, side, size, stride] : {Layer{1, 64, 64, 56, 3, 1},
                                                           {1, 64, 128, 56, 3, 2},
                                                           {1, 256, 256, 14, 3, 1},
                                                           {1, 3, 64, 224, 7, 2},
                                                           {144, 1, 1, 56, 3, 1}}) {
    const SweepAxis axis{{size, stride, size / 2}, side, side / stride};
    using enum ConvolutionKernel::Part;
    for (const auto part : {kInput, kWeights, kOutput})
      methods.push_back(
          cpu::MethodFor(ConvolutionKernel{part, f32, 32, groups, in, out, {axis, axis}}));
  }
  for (size_t i = 0; i < methods.size(); ++i) {
    for (const int workers : {2, 3, 8, 24, 64})
      EXPECT_GE(BalanceOf(methods[i], workers), workers == 2 ? 0.95 : 0.75)
          << i << " on " << workers;
  }
}

}  // namespace
}  // namespace lull::kernels

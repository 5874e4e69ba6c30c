// Borrowed memory, spans and DLPack.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

#include "tests/testing/guarded.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Borrow, CopiesNothing) {
  const std::vector<float> data = {1, 2, 3, 4, 5, 6};
  const int64_t before = memory().bytes;
  const Tensor x = borrow(data, {2, 3}, {});
  EXPECT_EQ(memory().bytes, before);
  EXPECT_EQ(as_span(x).data(), data.data());
  EXPECT_TRUE(Is(x * 2, {{2, 4, 6}, {8, 10, 12}}));
  const bool flags[] = {true, false};
  EXPECT_TRUE(Matches(borrow(flags, {2}, {}), boolean, {{2}, {1, 0}}));
  EXPECT_TRUE(Is(sum(borrow(std::span<const double>(), {0, 3}, {}), 0), {0, 0, 0}));
}

TEST(Borrow, TheDeleterRunsOnceWhenTheLastReaderIsDone) {
  const std::vector<float> data = {1, 2};
  int calls = 0;
  const Tensor pending = borrow(data, {2}, [&] { ++calls; }) + 1;
  EXPECT_EQ(calls, 0);
  eval(pending);
  EXPECT_EQ(calls, 1);

  const Variable w(tensor({3.0, 4.0}));
  {
    const Step step;
    const Tensor loss = sum(w * borrow(data, {2}, [&] { ++calls; }));
    eval(loss);
    EXPECT_EQ(calls, 1);  // The gradient needs it yet.
    EXPECT_TRUE(Is(gradient(loss, w), {1, 2}));
  }
  EXPECT_EQ(calls, 2);

  Span<float> span = as_span(borrow(data, {2}, [&] { ++calls; }));
  EXPECT_EQ(calls, 2);
  std::thread([&] { span = {}; }).join();
  EXPECT_EQ(calls, 3);
}

TEST(Borrow, TheDeleterMayCallLull) {
  const std::vector<float> data = {1, 2};
  Variable w(tensor({3.0, 4.0}));
  optim::Sgd sgd({w}, {.learning_rate = 1});
  Values seen;
  const auto batch = [&] {
    return borrow(data, {2}, [&] { seen.push_back(sum(w).item() + sgd.learning_rate()); });
  };
  Tensor loss = sum(w * batch());
  sgd.minimize(loss);  // It dies in a flush,
  {
    const Step step;  // as a step closes,
    loss = sum(w * batch());
    eval(loss);
  }
  w.assign(batch());  // and in a write.
  w.assign(tensor({10.0, 20.0}));
  EXPECT_EQ(sum(w).item(), 30);
  EXPECT_EQ(seen, Values({5, 5, 31}));
}

TEST(Borrow, EachBorrowIsANewValue) {
  std::vector<float> data(3);
  const Stats counts = StatsOf([&] {
    for (int step = 0; step < 10; ++step) {
      bool returned = false;
      std::ranges::fill(data, step);
      const Tensor total = sum(borrow(data, {3}, [&] { returned = true; }));
      EXPECT_EQ(total.item(), 3 * step);
      ASSERT_TRUE(returned);
    }
  });
  EXPECT_LE(counts.plans_built, 1);
}

TEST(Borrow, IsNeverWritten) {
  const Tensor start = tensor({1.0, 2.0, 3.0});
  Variable added(Guarded(start, true)), scattered(Guarded(start, true));
  Variable trained(Guarded(start, true));
  added += 1;
  scattered.scatter_add(tensor({0}), tensor({5.0}));
  optim::Sgd({trained}, {.learning_rate = 1}).minimize(sum(trained));
  EXPECT_TRUE(Is(added, {2, 3, 4}));
  EXPECT_TRUE(Is(scattered, {6, 2, 3}));
  EXPECT_TRUE(Is(trained, {0, 1, 2}));
  const Tensor dying = exp(Guarded(start, true) * 0);
  EXPECT_TRUE(Is(dying, {1, 1, 1}));
}

// lull's own buffers are aligned and have room to spare, and a caller's need not.
TEST(Borrow, KernelsStayInsideIt) {
  const std::function<Tensor(const Tensor&)> ops[] = {
      [](const Tensor& x) { return x.to(f32) + 1; },
      [](const Tensor& x) { return transpose(x) * flip(transpose(x)); },
      [](const Tensor& x) { return x[{Slice{}, Slice{{}, {}, 2}}] > 0; },
      [](const Tensor& x) { return sum(x, 0) + max(x); },
      [](const Tensor& x) { return softmax(x) + sin(x) + cumsum(x, 0); },
      [](const Tensor& x) { return matmul(x, transpose(x)); },
      [](const Tensor& x) { return matmul(transpose(x), x); },
      [](const Tensor& x) { return concat({pad(x, {{0, 0}}), x[tensor({-1})]}); }};
  for (const DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{1, 1}, {3, 7}, {5, 33}, {19, 18}}) {
      const Tensor own = ToTensor(Sample(shape, dtype, -2, 2), dtype);
      for (const auto& op : ops) {
        for (const bool at_end : {false, true}) {
          EXPECT_TRUE(Identical(op(Guarded(own, at_end)), Read(op(own)))) << dtype << own.shape();
        }
      }
    }
  }
  const Tensor large = Stored({301, 283});  // Enough for several tiles.
  EXPECT_TRUE(Identical(ops[5](Guarded(large, true)), Read(ops[5](large))));
  EXPECT_TRUE(Identical(ops[6](Guarded(large, true)), Read(ops[6](large))));
}

TEST(Borrow, BadInputLeavesTheMemoryWithTheCaller) {
  const std::vector<float> data(6);
  const std::vector<uint16_t> shorts(6);
  int calls = 0;
  const Deleter count = [&] { ++calls; };
  const char* odd = reinterpret_cast<const char*>(data.data()) + 1;
  EXPECT_ERROR_HERE(borrow(data, {2, 4}, count), ShapeError, "borrow", "(2, 4)", "6");
  EXPECT_ERROR_HERE(borrow(shorts, {6}, count), ShapeError, "16-bit unsigned", "from_data");
  EXPECT_ERROR_HERE(borrow(nullptr, {2}, f32, count), ValueError, "null", "(2,)");
  EXPECT_ERROR_HERE(borrow(odd, {2}, f32, count), ValueError, "aligned", "f32");
  EXPECT_ERROR_HERE(borrow(data.data(), {-1}, f32, count), ShapeError, "negative");
  EXPECT_EQ(calls, 0);
}

// In a new process, since only the first call reads the environment.
TEST(BorrowDeathTest, ABadSettingLeavesTheMemoryWithTheCaller) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto first_call = [] {
    setenv("LULL_THREADS", "many", /*overwrite=*/1);
    const float data[] = {1, 2};
    int calls = 0;
    try {
      borrow(data, {2}, [&] { ++calls; });
    } catch (const ValueError& error) {
      std::cerr << error.what();
    }
    std::_Exit(calls);
  };
  EXPECT_EXIT(first_call(), testing::ExitedWithCode(0), "LULL_THREADS");
}

TEST(Span, ReadsTheValueInRowMajorOrder) {
  const Tensor x = transpose(reshape(arange(6, i32), {2, 3}));
  const Span values = as_span<int32_t>(x);
  const std::span<const int32_t> standard = values;
  EXPECT_EQ(std::vector(standard.begin(), standard.end()), std::vector({0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(as_span<int32_t>(x).data(), values.data());
  EXPECT_EQ(as_span<std::byte>(tensor({1.0}, bf16))[1], std::byte{0x3f});
  EXPECT_TRUE(as_span(zeros({0, 2})).empty());
  EXPECT_ERROR_HERE(as_span<float>(x), ShapeError, "as_span", "i32", "32-bit floats");
  EXPECT_ERROR_HERE(as_span<uint32_t>(x), ShapeError, "i32", "unsigned");
  EXPECT_ERROR_HERE(as_span(Tensor()), ValueError, "undefined");
  EXPECT_ERROR_HERE(as_span(take(ones({2}), tensor({5}))), ValueError, "5");
}

TEST(Span, AVariableIsUpdatedInPlaceOnlyWhileNobodyLooks) {
  Variable w(tensor({1.0, 2.0}));
  const auto update = [&] {
    w += 1;
    return as_span(w).data();
  };
  const Span before = as_span(w);
  DLManagedTensorVersioned* exported = nullptr;
  EXPECT_NE(update(), before.data());
  exported = to_dlpack(w);
  const float* third = update();
  EXPECT_EQ(before[1], 2);
  EXPECT_EQ(static_cast<const float*>(exported->dl_tensor.data)[1], 3);
  exported->deleter(exported);
  EXPECT_EQ(update(), third);
  EXPECT_TRUE(Is(w, {4, 5}));
}

TEST(DlPack, AnExportDescribesTheStoredValue) {
  const std::pair<DLDataTypeCode, int> expected[] = {
      {kDLBool, 8},   {kDLUInt, 8},    {kDLInt, 8},    {kDLInt, 32},  {kDLInt, 64},
      {kDLFloat, 16}, {kDLBfloat, 16}, {kDLFloat, 32}, {kDLFloat, 64}};
  for (const DType dtype : kAllTypes) {
    const Array values = Sample({2, 3, 4}, dtype, -5, 5);
    const Tensor x = ToTensor(values, dtype, Layout::transposed);
    DLManagedTensorVersioned* managed = to_dlpack(x);
    const DLTensor& t = managed->dl_tensor;
    EXPECT_EQ(managed->version.major, 1);
    EXPECT_EQ(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    EXPECT_EQ(t.device.device_type, kDLCPU);
    EXPECT_EQ(t.dtype.code, expected[static_cast<int>(dtype)].first);
    EXPECT_EQ(t.dtype.bits, expected[static_cast<int>(dtype)].second);
    EXPECT_EQ(t.dtype.lanes, 1);
    EXPECT_EQ(Dims(t.shape, t.shape + t.ndim), Dims({2, 3, 4}));
    EXPECT_EQ(Dims(t.strides, t.strides + t.ndim), Dims({12, 4, 1}));
    EXPECT_EQ(static_cast<std::byte*>(t.data) + t.byte_offset, as_span<std::byte>(x).data());
    EXPECT_TRUE(Matches(from_dlpack(managed), dtype, values));
    EXPECT_TRUE(Matches(from_dlpack(to_legacy_dlpack(x)), dtype, values));
  }
  EXPECT_TRUE(Is(from_dlpack(to_dlpack(tensor(2.5))), 2.5));
  EXPECT_EQ(from_dlpack(to_dlpack(zeros({3, 0}))).shape(), Shape({3, 0}));
}

TEST(DlPack, ALongChainOfRoundTripsIsFreed) {
  const int64_t before = memory().bytes;
  Tensor x = Stored({100});
  for (int i = 0; i < 200'000; ++i) x = from_dlpack(to_dlpack(x));
  EXPECT_EQ(memory().bytes - before, 400);
  x = {};
  EXPECT_EQ(memory().bytes, before);
}

// Another library's view of the numbers from 0 to 59.
struct Foreign {
  Foreign(Dims sizes, Dims steps, int64_t first = 0)
      : shape(std::move(sizes)), strides(std::move(steps)) {
    managed = {.version = {1, 0},
               .manager_ctx = &deletions,
               .deleter = [](auto* self) { ++*static_cast<int*>(self->manager_ctx); },
               .dl_tensor = {data.data(),
                             {kDLCPU, 0},
                             static_cast<int32_t>(shape.size()),
                             {kDLFloat, 64, 1},
                             shape.data(),
                             strides.data(),
                             first * sizeof(double)}};
  }

  Values data = Iota({60}).data;
  Dims shape, strides;
  DLManagedTensorVersioned managed;
  int deletions = 0;
};

TEST(DlPack, ImportsAnyStrides) {
  const struct {
    Dims shape, strides;
    int64_t first;
    bool in_place;
  } cases[] = {{{3, 4, 5}, {20, 5, 1}, 0, true},  {{3, 4, 5}, {1, 15, 3}, 0, true},
               {{2, 1, 5}, {5, 999, 1}, 7, true}, {{4, 1, 2}, {1, -3, 4}, 2, true},
               {{3, 2}, {20, 3}, 1, false},       {{3, 4}, {-20, -1}, 59, false},
               {{3, 4}, {0, 1}, 0, false},        {{5, 3}, {1, 1}, 0, false}};
  for (const auto& [shape, strides, first, in_place] : cases) {
    SCOPED_TRACE(Describe(ToString(shape), ToString(strides)));
    Foreign foreign(shape, strides, first);
    {
      const Tensor y = from_dlpack(&foreign.managed) + 0.5;
      EXPECT_EQ(foreign.deletions, 0);
      EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run == 1, in_place);
      EXPECT_TRUE(Matches(y, f64, Generate(shape, [&](const Dims& i) {
                            return std::inner_product(i.begin(), i.end(), strides.begin(), first) +
                                   0.5;
                          })));
    }
    EXPECT_EQ(foreign.deletions, 1);
  }
  Foreign bare({2, 2}, {});
  bare.managed.dl_tensor.strides = nullptr;
  bare.managed.deleter = nullptr;
  EXPECT_TRUE(Is(from_dlpack(&bare.managed), {{0, 1}, {2, 3}}));
}

TEST(DlPack, BadInputOfAKnownVersionStaysWithTheCaller) {
  const auto import = [](const std::function<void(Foreign&, DLTensor&)>& spoil) {
    Foreign foreign({3, 2}, {20, 3});
    spoil(foreign, foreign.managed.dl_tensor);
    try {
      from_dlpack(&foreign.managed);
    } catch (const Error&) {
      EXPECT_EQ(foreign.deletions, foreign.managed.version.major != DLPACK_MAJOR_VERSION ? 1 : 0);
      throw;
    }
  };
#define EXPECT_REFUSED(change, ...)                                                               \
  EXPECT_ERROR(import([]([[maybe_unused]] Foreign& f, [[maybe_unused]] DLTensor& t) { change; }), \
               __VA_ARGS__, "from_dlpack")
  EXPECT_REFUSED(f.managed.version.major = 2, ValueError, "2.0");
  EXPECT_REFUSED(t.device.device_type = kDLCUDA, DeviceError, "host memory", "2");
  EXPECT_REFUSED(t.dtype.code = kDLOpaqueHandle, ShapeError, "code 3", "64");
  EXPECT_REFUSED(t.dtype.lanes = 4, ShapeError, "4 lanes");
  EXPECT_REFUSED(t.ndim = 17, ShapeError, "17");
  EXPECT_REFUSED(t.ndim = -1, ShapeError, "-1");
  EXPECT_REFUSED(t.shape = nullptr, ValueError, "null");
  EXPECT_REFUSED(t.shape[0] = -3, ShapeError, "negative");
  EXPECT_REFUSED(t.strides[0] = INT64_MAX, ShapeError, "overflows");
  EXPECT_REFUSED(t.data = nullptr, ValueError, "null");
  EXPECT_REFUSED(t.byte_offset = 3, ValueError, "aligned");
  EXPECT_ERROR_HERE(from_dlpack(static_cast<DLManagedTensor*>(nullptr)), ValueError, "null");
}

}  // namespace
}  // namespace lull::test

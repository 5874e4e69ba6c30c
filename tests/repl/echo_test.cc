// What the prompt shows. The elements are what NumPy 2 prints for the same array.

#include <algorithm>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

std::string Echo(const auto& value) { return cling::printValue(&value); }

TEST(Echo, TensorsAndVariables) {
  EXPECT_EQ(Echo(Tensor()), "undefined");
  EXPECT_EQ(Echo(Variable()), "undefined");
  EXPECT_EQ(Echo(tensor(true)), "boolean () True");
  EXPECT_EQ(Echo(zeros({2, 0}, f16)), "f16 (2, 0) []");
  EXPECT_EQ(Echo(reshape(arange(4), {2, 2})), "i64 (2, 2)\n[[0 1]\n [2 3]]");
  EXPECT_EQ(Echo(Variable(ones({2}), false)), "f32 (2,) [1. 1.]");
  EXPECT_EQ(Echo((Parameters() / "a").get("b", {}, init::ones())), "a.b trainable f32 () 1.0");
  EXPECT_THROW(Echo(arange(2)[tensor({2})]), ValueError);
}

int Lines(const std::string& text) { return static_cast<int>(std::ranges::count(text, '\n')) + 1; }

TEST(Echo, LargeValuesAreShortenedByRows) {
  EXPECT_EQ(Echo(reshape(arange(100), {100, 1})),
            "i64 (100, 1)\n[[ 0]\n [ 1]\n [ 2]\n ...\n [97]\n [98]\n [99]]");
  EXPECT_EQ(Lines(Echo(zeros({40, 1}))), 41);
  for (const Shape& shape :
       {Shape{30, 30}, Shape{999}, Shape{64, 3, 32, 32}, Shape{4, 4, 4, 4, 4, 4, 4, 4}})
    EXPECT_LE(Lines(Echo(random::normal(shape))), 41) << shape;
  EXPECT_EQ(Lines(Describe(zeros({100, 1}))), 100);  // As NumPy prints it.
}

TEST(Echo, Precision) {
  set_print_options({.precision = 3});
  EXPECT_EQ(Echo(tensor({1 / 3.0, 2.5, 10.0})), "f32 (3,) [ 0.333  2.5   10.   ]");
  EXPECT_EQ(Echo(tensor({1e-5 / 3, 1.0})), "f32 (2,) [3.333e-06 1.000e+00]");
  EXPECT_EQ(Echo(tensor(2 / 3.0)), "f32 () 0.667");
  set_print_options({.threshold = 4, .edge_items = 1});
  EXPECT_EQ(Echo(arange(5)), "i64 (5,) [0 ... 4]");
  EXPECT_ERROR_HERE(set_print_options({.precision = -1}), ValueError, "precision");
  set_print_options({});
  EXPECT_EQ(Echo(tensor(2 / 3.0)), "f32 () 0.6666667");
}

TEST(Echo, Tables) {
  EXPECT_EQ(
      Echo(Table{{"a", "b"}, tensor({{1.0, 2.5}, {30.0, kNan}}), {{"city", {"Oslo", "x\ny"}}}}),
      "2 rows, with 2 columns of numbers and 1 of text\n"
      "    a    b  city\n0   1  2.5  Oslo\n1  30  nan  x y");
  EXPECT_EQ(Lines(Echo(Table{{"a"}, zeros({1000, 1})})), 13);
}

TEST(Echo, SparseTensorsShowTheirParts) {
  const Tensor values = tensor({2.0, 3.0}), places = tensor({0, 7});
  const int64_t huge = int64_t{1} << 50;
  EXPECT_EQ(Echo(csr(values, places, tensor({0, 2}), {1, huge})),
            "csr f32 (1, 1125899906842624)\n  values: f32 (2,) [2. 3.]\n"
            "  columns: i64 (2,) [0 7]\n  offsets: i64 (2,) [0 2]");
  EXPECT_EQ(Echo(row_sparse(values, places, {8})),
            "row_sparse f32 (8,)\n  values: f32 (2,) [2. 3.]\n  rows: i64 (2,) [0 7]");
}

TEST(Echo, Lists) {
  EXPECT_EQ(Echo(Tensors()), "0 tensors");
  EXPECT_EQ(Echo(NamedTensors{{"a", tensor(1)}}), "1 tensor\n  a: i32 () 1");
  EXPECT_EQ(Echo(Tensors{Tensor(), reshape(arange(2), {2, 1, 1})}),
            "2 tensors\n  0: undefined\n  1: i64 (2, 1, 1)\n    [[[0]]\n\n     [[1]]]");
}

TEST(Echo, ALongListComputesOnlyItsEndsInOneFlush) {
  Tensors list;
  for (int i = 0; i < 100; ++i) list.push_back(sum(arange(2)) * i);
  const int64_t flushes = stats().flushes;
  EXPECT_EQ(Echo(list),
            "100 tensors\n  0: i64 () 0\n  1: i64 () 1\n  2: i64 () 2\n  ...\n"
            "  97: i64 () 97\n  98: i64 () 98\n  99: i64 () 99");
  EXPECT_EQ(stats().flushes, flushes + 1);
  EXPECT_FALSE(list[3].is_evaluated());
}

TEST(Echo, ModelsComputeNothing) {
  const int64_t flushes = stats().flushes;
  const Parameters parameters;
  const nn::Linear layer(parameters / "fc", 3, 2, {.bias = false});
  parameters.get("count", {}, init::zeros(), /*trainable=*/false);
  EXPECT_EQ(Echo(layer), "{weight: f32 (2, 3), bias: undefined}");
  EXPECT_EQ(Echo(parameters), "2 variables\n  count f32 ()\n  fc.weight trainable f32 (2, 3)");
  EXPECT_EQ(Echo(parameters.trainable()), "1 variable\n  fc.weight trainable f32 (2, 3)");
  EXPECT_EQ(stats().flushes, flushes);
  EXPECT_EQ(Echo(optim::Sgd(parameters.trainable())), "{learning_rate: 0.001}");
}

TEST(Echo, Records) {
  EXPECT_EQ(Echo(Shape{2, 3}), "(2, 3)");
  EXPECT_EQ(Echo(bf16), "bf16");
  EXPECT_EQ(Echo(Device::cpu()), "cpu");
  EXPECT_EQ(Echo(Options(f64)), "{dtype: f64, device: default}");
  EXPECT_EQ(Echo(Memory{1, 2, 3, 4, 5, 6, 7}),
            "{tensors: 1, nodes: 2, buffers: 3, bytes: 4, peak_bytes: 5, pooled_bytes: 6, "
            "memo_bytes: 7}");
  EXPECT_TRUE(Echo(Stats{1, 2}).starts_with("{nodes_recorded: 1, flushes: 2, "));
  EXPECT_TRUE(Echo(Config{.threads = 3}).starts_with("{threads: 3, fuse: true, "));
  const Profile ran{.kernels = {{.name = "add (2,)",
                                 .ms = 1.5,
                                 .bytes = 3000,
                                 .op = "operator+",
                                 .device = Device::cpu()}},
                    .wall_ms = 2};
  EXPECT_EQ(Echo(ran),
            "   ms  share  runs  bytes  GB/s  GFLOP/s  kernel    op         scope  line\n"
            "1.500   100%     1   3 kB   0.0        -  add (2,)  operator+\n"
            "1 kernels took 1.500 ms, in 2.000 ms of wall time, with at most 0 B in use");
}

}  // namespace
}  // namespace lull::test

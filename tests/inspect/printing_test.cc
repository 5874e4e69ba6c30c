// Printing. Each expected text is what NumPy 2 prints for the same array.
#include <cstdint>
#include <sstream>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

std::string Printed(const Tensor& x) {
  std::ostringstream out;
  out << x;
  return out.str();
}

TEST(Printing, IntegersAndBooleans) {
  EXPECT_EQ(Printed(tensor(-7)), "-7");
  EXPECT_EQ(Printed(tensor(true)), "True");
  EXPECT_EQ(Printed(tensor({true, false})), "[ True False]");
  EXPECT_EQ(Printed(tensor({true, true})), "[ True  True]");
  EXPECT_EQ(Printed(tensor({65, 200}, u8)), "[ 65 200]");
  EXPECT_EQ(Printed(tensor({{1, -20}, {100, 4}}, i8)),
            "[[  1 -20]\n"
            " [100   4]]");
  EXPECT_EQ(Printed(tensor({INT64_MAX, 0}, i64)), "[9223372036854775807                   0]");
}

TEST(Printing, Floats) {
  EXPECT_EQ(Printed(tensor(2.0)), "2.0");
  EXPECT_EQ(Printed(tensor(0.1)), "0.1");
  EXPECT_EQ(Printed(tensor(1e-7)), "1e-07");
  EXPECT_EQ(Printed(tensor(kNan)), "nan");
  EXPECT_EQ(Printed(tensor({1.0, 2.0})), "[1. 2.]");
  EXPECT_EQ(Printed(tensor({0.1, -2.25, 30.0})), "[ 0.1  -2.25 30.  ]");
  EXPECT_EQ(Printed(tensor({1.0, 2.0}) / 3), "[0.33333334 0.6666667 ]");
  EXPECT_EQ(Printed(tensor({1.0, 200.0}, f64) / 3), "[ 0.33333333 66.66666667]");
  EXPECT_EQ(Printed(tensor({0.1, 1.5}, f16)), "[0.1 1.5]");
  EXPECT_EQ(Printed(tensor({0.0, -0.0})), "[ 0. -0.]");
  EXPECT_EQ(Printed(tensor({kNan, kInf, -kInf, 1.5})), "[ nan  inf -inf  1.5]");
  EXPECT_EQ(Printed(tensor({1e-5, 1.0})), "[1.e-05 1.e+00]");
  EXPECT_EQ(Printed(tensor({1.5, -2000.0})), "[ 1.5e+00 -2.0e+03]");
  EXPECT_EQ(Printed(tensor({1e10, 2.5e10})), "[1.0e+10 2.5e+10]");
  EXPECT_EQ(Printed(tensor({1e-100, 1.0}, f64)), "[1.e-100 1.e+000]");
}

TEST(Printing, Layout) {
  EXPECT_EQ(Printed(zeros({0})), "[]");
  EXPECT_EQ(Printed(zeros({2, 0})), "[]");
  EXPECT_EQ(Printed(reshape(arange(8), {2, 2, 2})),
            "[[[0 1]\n"
            "  [2 3]]\n"
            "\n"
            " [[4 5]\n"
            "  [6 7]]]");
  EXPECT_EQ(Printed(reshape(arange(4), {2, 1, 1, 2})),
            "[[[[0 1]]]\n"
            "\n"
            "\n"
            " [[[2 3]]]]");
  EXPECT_EQ(Printed(transpose(reshape(arange(6, f32), {2, 3}))),
            "[[0. 3.]\n"
            " [1. 4.]\n"
            " [2. 5.]]");
  EXPECT_EQ(Printed(arange(30)),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n"
            " 24 25 26 27 28 29]");
  EXPECT_EQ(Printed(reshape(arange(60), {2, 30})),
            "[[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n"
            "  24 25 26 27 28 29]\n"
            " [30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53\n"
            "  54 55 56 57 58 59]]");
}

TEST(Printing, OnlyTheEdgesPastAThousandElements) {
  EXPECT_EQ(Printed(arange(1001)), "[   0    1    2 ...  998  999 1000]");
  EXPECT_EQ(Printed(reshape(arange(2000), {2, 1000})),
            "[[   0    1    2 ...  997  998  999]\n"
            " [1000 1001 1002 ... 1997 1998 1999]]");
  EXPECT_EQ(Printed(reshape(arange(1600), {40, 40})),
            "[[   0    1    2 ...   37   38   39]\n"
            " [  40   41   42 ...   77   78   79]\n"
            " [  80   81   82 ...  117  118  119]\n"
            " ...\n"
            " [1480 1481 1482 ... 1517 1518 1519]\n"
            " [1520 1521 1522 ... 1557 1558 1559]\n"
            " [1560 1561 1562 ... 1597 1598 1599]]");
  EXPECT_EQ(Printed(arange(2000, f32) / 4 + 1), "[  1.     1.25   1.5  ... 500.25 500.5  500.75]");
  EXPECT_EQ(Printed(arange(1000)).find("..."), std::string::npos);
}

}  // namespace
}  // namespace lull::test

// Against std::complex.
#include <complex>
#include <sstream>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace std::complex_literals;
using Z = std::complex<double>;
using Numbers = std::vector<Z>;

Numbers All(const Tensor& z) { return z.to_vector<Z>(); }
std::string Printed(const Tensor& z) { return (std::ostringstream() << z).str(); }

Tensor Drawn(const Dims& shape, DType dtype = c128, uint64_t seed = 1) {
  return complex(ToTensor(Sample(shape, f32, -2, 2, seed)),
                 ToTensor(Sample(shape, f32, -2, 2, seed + 9)))
      .to(dtype);
}

struct Elementary {
  Tensor (*op)(Input);
  Z (*exact)(Z);
};
#define OF(name) {name, [](Z z) { return std::name(z); }}
constexpr Elementary kElementary[] = {
    OF(exp),
    OF(log),
    OF(log10),
    OF(sqrt),
    OF(sin),
    OF(cos),
    OF(tan),
    OF(sinh),
    OF(cosh),
    OF(tanh),
    OF(asin),
    OF(acos),
    OF(atan),
    OF(asinh),
    OF(acosh),
    OF(atanh),
    OF(conj),
    {abs, [](Z z) { return Z(std::abs(z)); }},
    {angle, [](Z z) { return Z(std::arg(z)); }},
    {sign, [](Z z) { return z / std::abs(z); }},
    {expm1, [](Z z) { return 2.0 * std::exp(z / 2.0) * std::sinh(z / 2.0); }},
    {log1p,
     [](Z z) { return std::abs(z) < 0.1 ? 2.0 * std::atanh(z / (2.0 + z)) : std::log(1.0 + z); }},
    {sigmoid, [](Z z) { return 1.0 / (1.0 + std::exp(-z)); }},
    {[](Input z) { return 1 / z; }, [](Z z) { return 1.0 / z; }},
    {[](Input z) { return pow(z, -3); }, [](Z z) { return 1.0 / (z * z * z); }},
    {[](Input z) { return pow(z, 0.25 + 0.125i); },
     [](Z z) { return std::pow(z, 0.25 + 0.125i); }}};

TEST(Complex, ElementaryFunctionsAndTheSidesOfTheirCuts) {
  Numbers points = All(Drawn({50}));
  points.insert(points.end(), {{-3, 0.0},
                               {-3, -0.0},
                               {3, 0.0},
                               {3, -0.0},
                               {0.0, 3},
                               {-0.0, 3},
                               {0x1p-20, 0x1p-21},
                               {25, 1}});
  for (const auto& [dtype, epsilon] : {std::pair(c64, 0x1p-23), std::pair(c128, 0x1p-52)}) {
    for (const auto& f : kElementary) {
      const Numbers got = All(f.op(tensor(points, dtype)));
      for (size_t i = 0; i < points.size(); ++i) {
        const Z exact = f.exact(points[i]);
        EXPECT_LE(std::abs(got[i] - exact), 16 * epsilon * std::abs(exact))
            << &f - kElementary << " of " << points[i];
      }
    }
  }
}

TEST(Complex, ArithmeticAndPromotion) {
  const Tensor z = tensor({1.0 + 2i, -3i}), x = tensor({2, 4}, f32);
  EXPECT_EQ(All(z * z - x), Numbers({-5.0 + 4i, -13}));
  EXPECT_EQ(All(x * 1i + z / x), Numbers({0.5 + 3i, 3.25i}));
  EXPECT_EQ(All(where(z == -3i, 7, -z)), Numbers({-1.0 - 2i, 7}));
  EXPECT_EQ(All(z * 1e30 / (z * 1e30)), Numbers({1, 1}));
  EXPECT_EQ(All(pow(zeros(2, c64), tensor({0.0, 2.5}))), Numbers({1, 0}));
  EXPECT_EQ((x * 1i).dtype(), c64);
  EXPECT_EQ((x.to(f64) * 1i).dtype(), c128);
  EXPECT_EQ((x.to(f64) + z).dtype(), c128);
  EXPECT_EQ(abs(z).dtype(), f32);
  EXPECT_TRUE(Is(isfinite(z / tensor({1, 0})), {1, 0}));
}

TEST(Complex, MovesReducesAndMultiplies) {
  const Tensor z = tensor({{1.0 + 1i, 2, 3i}, {-1, 1.0 - 1i, 2i}});
  EXPECT_EQ(All(transpose(z)[{Slice{{}, {}, -2}, tensor({1})}]), Numbers({2i, -1}));
  EXPECT_EQ(All(concat({pad(z[0], {{1, 0}}, 5), roll(z[1], 1, 0)})),
            Numbers({5, 1.0 + 1i, 2, 3i, 2i, -1, 1.0 - 1i}));
  EXPECT_EQ(All(scatter_add(z[0], tensor({2, 2}), 1i)), Numbers({1.0 + 1i, 2, 5i}));
  EXPECT_EQ(All(mean(z, 0)), Numbers({0.5i, 1.5 - 0.5i, 2.5i}));
  EXPECT_EQ(All(cumprod(flatten(z)[Slice{0, 5}], 0)),
            Numbers({1.0 + 1i, 2.0 + 2i, -6.0 + 6i, 6.0 - 6i, -12i}));
  EXPECT_EQ(prod(z).item<Z>(), 24.0);
  EXPECT_EQ(All(cumsum(z[0], 0)), Numbers({1.0 + 1i, 3.0 + 1i, 3.0 + 4i}));
  EXPECT_TRUE(Is(stack({square(l2_norm(z)), var(z[{ellipsis, 2}])}), {22, 0.25}));
  EXPECT_EQ(All(matmul(z, conj(z[0]))), Numbers({15, 7.0 - 1i}));
  EXPECT_EQ(einsum("i,i", {z[0], z[1]}).item<Z>(), -5.0 - 3i);
  EXPECT_EQ(All(linear(ones(3), z, z[{ellipsis, 0}])), Numbers({4.0 + 5i, -1.0 + 1i}));
}

TEST(Complex, GradientsAreThoseOfPyTorch) {
  const Tensor z = watch(tensor({1.0 + 2i, 0}));
  EXPECT_EQ(All(gradient(real(z * z), z)), Numbers({2.0 - 4i, 0}));
  EXPECT_TRUE(allclose(gradient(abs(z), z), tensor({(1.0 + 2i) / std::sqrt(5), 0})));
  const Tensor between = z * 2i;
  EXPECT_EQ(All(gradient(imag(between), between)), Numbers({1i, 1i}));
  EXPECT_ERROR_HERE(gradient(between, z), GradientError, "seed", "c64");
  Variable w(tensor(3.0 + 4i));
  backward(square(abs(w)));
  w -= 0.25 * w.grad();
  EXPECT_TRUE(allclose(w, 1.5 + 2i));
  for (const auto& f : kElementary)
    EXPECT_NO_THROW(check_gradients([&](const Tensors& x) { return Tensors{f.op(x[0])}; },
                                    {tensor({0.5i, -0.7 - 0.3i}, c128)}));
}

TEST(Complex, PassesThroughEveryTransform) {
  const Function turn = [](const Tensor& z) { return z * flip(z) + 1i; };
  const auto all = [&](const Tensors& x) {
    const auto step = [&](const Tensors& item, const Tensors& state) {
      return LoopResult{state, {turn(state[0]) * item[0]}};
    };
    const auto branch = [&] { return Tensors{checkpoint(turn)(x[0])}; };
    return Tensors{scan(step, x, {x[0][0]}).outputs[0], vmap(turn)(x[0]),
                   cond(ones({}), branch, [&] { return x; })[0]};
  };
  const Tensor z = Drawn({2, 2});
  for (const Tensor& y : {all({z})[1][0], all({z})[0][1] / z[0]})
    EXPECT_TRUE(allclose(y, turn(z[0])));
  EXPECT_NO_THROW(check_gradients(all, {z}, 2));
}

TEST(Complex, AChainIsOneKernel) {
  const Tensor z = Drawn({10'000}, c64);
  eval(z);
  const Tensor y = abs(exp(z * z + z) / z);
  EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 1);
  const Tensor linear = z - z * 3, product = z * linear;
  EXPECT_EQ(StatsOf([&] { eval(linear); }).kernels_run, 1);
  EXPECT_EQ(StatsOf([&] { eval(product); }).kernels_run, 2);  // Both parts, and their stack.
  EXPECT_TRUE(allclose(product, -2 * square(z)));
}

TEST(Complex, PowersAndMasksAtZero) {
  const auto cubic = [](const Tensor& x) {
    return real(sum(pow(x * (1.0 + 0i), arange(4)) * tensor({2, 3, 5, 7})));
  };
  EXPECT_TRUE(Is(grad(cubic)(zeros(1)), {3}));
  EXPECT_TRUE(Is(hessian(cubic)(zeros(1)), {{10}}));
  EXPECT_TRUE(Is(grad(grad(grad(cubic)))(zeros(1)), {42}));
  const auto fifth = [](const Tensor& y) { return imag(pow(y * 1i, tensor(5.0))); };
  EXPECT_TRUE(Is(grad(grad(grad(grad(grad(fifth)))))(tensor(0.0)), 120));
  const Tensor z = tensor({0i, 2i});
  EXPECT_TRUE(Is(imag(1 / z * (z != 0)), {0, -0.5}));
}

TEST(Complex, PrintsAsNumPyDoes) {
  EXPECT_EQ(Printed(tensor({{1.0 + 2i, -0.5}, {3.0 - 10.25i, 0}})),
            "[[ 1.  +2.j   -0.5 +0.j  ]\n [ 3. -10.25j  0.  +0.j  ]]");
  EXPECT_EQ(Printed(tensor(1.5 - 2i)), "(1.5-2j)");
  EXPECT_EQ(Printed(tensor(2i)), "2j");
}

TEST(Complex, NeverLosesAPartSilently) {
  const Tensor z = ones({2, 2}, c64);
  for (const auto& op : std::vector<Function>{
           [](const auto& x) { return x.to(f32); }, [](const auto& x) { return x < 1; },
           [](const auto& x) { return floor(x); }, [](const auto& x) { return max(x); },
           [](const auto& x) { return sort(x); }, [](const auto& x) { return softmax(x); },
           [](const auto& x) { return erf(x); }, [](const auto& x) { return x % 2; },
           [](const auto& x) { return relu(x); }, [](const auto& x) { return lgamma(x); },
           [](const auto& x) { return median(x); }, [](const auto& x) { return mse_loss(x, x); },
           [](const auto& x) { return updated(real(x), {0}, x[0]); }})
    EXPECT_ERROR(op(z), ShapeError, "c64");
  EXPECT_ERROR_HERE(z.to_vector(), ShapeError, "std::complex");
  EXPECT_ERROR_HERE(from_data(Numbers{1i}, f64), ShapeError, "c128");
}

}  // namespace
}  // namespace lull::test

// Each bad argument throws the right type, naming the op, the real values and the caller's line.
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

class BadInput : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(Is(sum(x + 1, 1), {6, 6})) << "it did not carry on"; }

  const Tensor x = ones({2, 3}), y = ones({4, 5}), integers = ones({2, 3}, i32), undefined;
};

static_assert(std::is_base_of_v<std::runtime_error, Error> && std::is_base_of_v<Error, ShapeError>);

TEST_F(BadInput, MessageHasTheScopePath) {
  Step step;
  {
    Scope scope("encoder");
    EXPECT_ERROR_HERE(matmul(x, y), ShapeError, "matmul", "(2, 3)", "(4, 5)", "step/encoder");
  }
  Scope scope("decoder");
  EXPECT_ERROR_HERE(matmul(x, y), ShapeError, "step/decoder");
}

TEST_F(BadInput, ShapesThatDoNotBroadcast) {
  EXPECT_ERROR_HERE(x + y, ShapeError, "add|+", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(x < y, ShapeError, "less|<", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(Variable(x) * y, ShapeError, "mul|*", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(maximum(x, y), ShapeError, "maximum", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(where(x, 0, y), ShapeError, "where", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(clip(x, 0, y), ShapeError, "clip", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(allclose(x, y), ShapeError, "allclose", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(broadcast_to(x, {4, 3}), ShapeError, "broadcast_to", "(2, 3)", "(4, 3)");
  EXPECT_ERROR_HERE(broadcast_to(x, {3}), ShapeError, "broadcast_to", "(2, 3)", "(3");
}

TEST_F(BadInput, WindowsWhoseResultsOverflow) {
  constexpr int kMost = std::numeric_limits<int>::max();
  const Tensor image = ones({1, 1, 2, 2}), volume = ones({1, 1, 2, 2, 2});
  EXPECT_ERROR_HERE(conv2d(image, image, {}, {.padding = kMost}), ShapeError, "overflows");
  EXPECT_ERROR_HERE(conv3d(volume, volume, {}, {.padding = 1 << 21}), ShapeError, "overflows");
  EXPECT_ERROR_HERE(conv_transpose2d(image, image, {}, {.stride = kMost}), ShapeError, "overflows");
}

TEST_F(BadInput, ShapesThatDoNotFit) {
  EXPECT_ERROR_HERE(reshape(x, {4, 2}), ShapeError, "reshape", "(2, 3)", "(4, 2)");
  EXPECT_ERROR_HERE(reshape(x, {4, -1}), ShapeError, "reshape", "(2, 3)", "(4, -1)");
  EXPECT_ERROR_HERE(reshape(x, {-1, -1}), ShapeError, "reshape", "(-1, -1)");
  EXPECT_ERROR_HERE(reshape(ones({0, 3}), {0, -1}), ShapeError, "reshape", "(0, -1)");
  EXPECT_ERROR_HERE(concat({x, y}), ShapeError, "concat", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(stack({x, y}), ShapeError, "stack", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(split(ones({731}), 2), ShapeError, "split", "731");
  EXPECT_ERROR_HERE(squeeze(x, 1), ShapeError, "squeeze", "(2, 3)");
  EXPECT_ERROR_HERE(tril(ones({731})), ShapeError, "tril", "731");
  EXPECT_ERROR_HERE(pad(x, {{1, 1}, {1, 1}, {1, 1}}), ShapeError, "pad", "(2, 3)");
  EXPECT_ERROR_HERE(take_along_axis(y, integers, 0), ShapeError, "take_along_axis", "(2, 3)");
  EXPECT_ERROR_HERE(scatter_add(x, tensor({0}), y), ShapeError, "scatter_add", "(4, 5)");
  EXPECT_ERROR_HERE(matmul(tensor(1.0), x), ShapeError, "matmul", "()", "(2, 3)");
  EXPECT_ERROR_HERE(matmul(ones({2, 1, 1}), ones({3, 1, 1})), ShapeError, "matmul", "(3, 1, 1)");
  EXPECT_ERROR_HERE(linear(x, y), ShapeError, "linear", "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(linear(x, x, ones({731})), ShapeError, "linear", "731");
  EXPECT_ERROR_HERE(nn::Linear(Parameters(), 5, 4)(x), ShapeError, "(2, 3)", "(4, 5)");
  EXPECT_ERROR_HERE(mse_loss(x, ones({1, 3})), ShapeError, "mse_loss", "(2, 3)", "(1, 3)");
  EXPECT_ERROR_HERE(cross_entropy(y, integers), ShapeError, "cross_entropy", "(4, 5)", "(2, 3)");
  EXPECT_ERROR_HERE(max(ones({2, 0}), 1), ShapeError, "max", "(2, 0)");
  EXPECT_ERROR_HERE(argmin(ones({2, 0})), ShapeError, "argmin", "(2, 0)");
  EXPECT_ERROR_HERE(x.item(), ShapeError, "item", "(2, 3)");
  EXPECT_ERROR_HERE(from_data(Values(731), {2, 3}), ShapeError, "from_data", "731", "(2, 3)");
  EXPECT_ERROR_HERE(tensor({{1, 2}, {3}}), ShapeError, "tensor");
  EXPECT_ERROR_HERE(tensor({{1, 2}, 3}), ShapeError, "tensor");
}

TEST_F(BadInput, Axes) {
  EXPECT_ERROR_HERE(sum(x, 731), ShapeError, "sum", "731", "(2, 3)");
  EXPECT_ERROR_HERE(sum(x, int64_t{1} << 32), ShapeError, "sum", "4294967296");
  EXPECT_ERROR_HERE(sum(x, {1, -1}), ShapeError, "sum");
  EXPECT_ERROR_HERE(mean(x, -3), ShapeError, "mean", "-3", "(2, 3)");
  EXPECT_ERROR_HERE(var(x, 731), ShapeError, "var", "731");
  EXPECT_ERROR_HERE(logsumexp(x, 731), ShapeError, "logsumexp", "731");
  EXPECT_ERROR_HERE(argmax(x, 731), ShapeError, "argmax", "731");
  EXPECT_ERROR_HERE(softmax(x, 731), ShapeError, "softmax", "731");
  EXPECT_ERROR_HERE(transpose(x, {0, 0}), ShapeError, "transpose");
  EXPECT_ERROR_HERE(transpose(x, {1}), ShapeError, "transpose", "(2, 3)");
  EXPECT_ERROR_HERE(swapaxes(x, 0, 731), ShapeError, "swapaxes", "731");
  EXPECT_ERROR_HERE(expand_dims(x, -4), ShapeError, "expand_dims", "-4");
  EXPECT_ERROR_HERE(flatten(x, 731), ShapeError, "flatten", "731");
  EXPECT_ERROR_HERE(flip(x, 731), ShapeError, "flip", "731");
  EXPECT_ERROR_HERE(roll(x, 1, 731), ShapeError, "roll", "731");
  EXPECT_ERROR_HERE(repeat(x, 2, 731), ShapeError, "repeat", "731");
  EXPECT_ERROR_HERE(concat({x, x}, 731), ShapeError, "concat", "731");
  EXPECT_ERROR_HERE(take(x, integers, 731), ShapeError, "take", "731");
  EXPECT_ERROR_HERE((x[{0, 0, 0}]), ShapeError, "(2, 3)");
  EXPECT_ERROR(x.shape()[731], ShapeError, "731", "(2, 3)");
}

TEST_F(BadInput, Types) {
  EXPECT_ERROR_HERE(x & x, ShapeError, "f32");
  EXPECT_ERROR_HERE(~x, ShapeError, "f32");
  EXPECT_ERROR_HERE((x > 0) - (x > 0), ShapeError, "bool");
  EXPECT_ERROR_HERE(-(x > 0), ShapeError, "bool");
  EXPECT_ERROR_HERE(take(y, x), ShapeError, "take", "f32");
  EXPECT_ERROR_HERE(y[x], ShapeError, "f32");
  EXPECT_ERROR_HERE(one_hot(x, 3), ShapeError, "one_hot", "f32");
  EXPECT_ERROR_HERE(cross_entropy(x, ones({2})), ShapeError, "cross_entropy", "f32");
  EXPECT_ERROR_HERE(watch(integers), ShapeError, "watch", "i32");
  EXPECT_ERROR_HERE(random::normal({2}, i32), ShapeError, "normal", "i32");
  EXPECT_ERROR_HERE(Defaults(i32), ShapeError, "Defaults", "i32");
}

TEST_F(BadInput, SizesThatAreNegativeOrOverflow) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const Tensor column = ones({kHuge, 1}), row = ones({1, kHuge});
  const Tensor longest = ones({int64_t{1} << 59}, u8);
  EXPECT_ERROR_HERE(zeros({2, -731}), ShapeError, "zeros", "-731");
  EXPECT_ERROR_HERE(eye(-731), ShapeError, "eye", "-731");
  EXPECT_ERROR_HERE(zeros({kHuge, kHuge}), ShapeError, "zeros", "1099511627776");
  EXPECT_ERROR_HERE(zeros({int64_t{1} << 62}, f64), ShapeError, "4611686018427387904");
  EXPECT_ERROR_HERE(random::uniform({kHuge, kHuge}), ShapeError, "uniform", "1099511627776");
  EXPECT_ERROR_HERE(column + row, ShapeError, "1099511627776");
  EXPECT_ERROR_HERE(matmul(column, row), ShapeError, "matmul", "1099511627776");
  EXPECT_ERROR_HERE(broadcast_to(row, {kHuge, kHuge}), ShapeError, "1099511627776");
  EXPECT_ERROR_HERE(tile(column, {kHuge, 1}), ShapeError, "tile", "1099511627776");
  EXPECT_ERROR_HERE(repeat(column, kHuge, 0), ShapeError, "repeat", "1099511627776");
  EXPECT_ERROR_HERE(one_hot(column.to(i32), kHuge), ShapeError, "one_hot", "1099511627776");
  EXPECT_ERROR_HERE(pad(x, {{INT64_MAX, INT64_MAX}}), ShapeError, "pad");
  EXPECT_ERROR_HERE(concat(Tensors(32, longest)), ShapeError, "concat");
  EXPECT_ERROR_HERE(arange(INT64_MIN, INT64_MAX), ShapeError, "arange");
  // The product wraps around to 0.
  EXPECT_ERROR_HERE(reshape(ones({0}), {kHuge, kHuge}), ShapeError, "reshape", "1099511627776");
  EXPECT_ERROR(zeros(Dims(Shape::max_rank + 1, 1)), ShapeError, "17");
  EXPECT_ERROR(expand_dims(zeros(Dims(Shape::max_rank, 1)), 0), ShapeError, "16|17");
}

TEST_F(BadInput, Values) {
  EXPECT_ERROR_HERE(x[731], ValueError, "731");
  EXPECT_ERROR_HERE((x[{0, -4}]), ValueError, "-4");
  EXPECT_ERROR_HERE(x[INT64_MIN], ValueError, "-9223372036854775808");
  EXPECT_ERROR_HERE((x[Slice{{}, {}, 0}]), ValueError, "step");
  EXPECT_ERROR_HERE((x[{ellipsis, ellipsis}]), ValueError, "ellips");
  EXPECT_ERROR_HERE(concat({}), ValueError, "concat");
  EXPECT_ERROR_HERE(stack({}), ValueError, "stack");
  EXPECT_ERROR_HERE(arange(0, 5, 0), ValueError, "arange", "step");
  EXPECT_ERROR_HERE(random::bernoulli(1.5, {2}), ValueError, "bernoulli", "1.5");
  EXPECT_ERROR_HERE(random::bernoulli(kNan, {2}), ValueError, "bernoulli", "nan|NaN");
  EXPECT_ERROR_HERE(random::integers(-731, {2}), ValueError, "integers", "-731");
  EXPECT_ERROR_HERE(random::integers(731, {2}, u8), ValueError, "integers", "731");
  EXPECT_ERROR_HERE(cross_entropy(x, tensor({0, 1}), {.label_smoothing = 1.5}), ValueError, "1.5");
  EXPECT_ERROR_HERE(tensor(731).item<int8_t>(), ValueError, "731");
  EXPECT_ERROR_HERE(tensor({-731}).to_vector<unsigned>(), ValueError, "-731");
  EXPECT_ERROR_HERE(tensor(kNan).item<int>(), ValueError, "nan|NaN");
}

TEST_F(BadInput, CountsThatMakeNoSense) {
  EXPECT_THROW(split(x, 0), Error);
  EXPECT_THROW(repeat(x, -1, 0), Error);
  EXPECT_THROW(tile(x, {-1, -1}), Error);
  EXPECT_THROW(pad(x, {{-9, 0}}), Error);
  EXPECT_THROW(linspace(0, 1, -1), Error);
  EXPECT_THROW(one_hot(integers, -1), Error);
  EXPECT_THROW(random::permutation(-1), Error);
  EXPECT_THROW(random::categorical(ones({2, 0})), Error);
  EXPECT_THROW(random::restore(x), Error);
  EXPECT_THROW(nn::Linear(Parameters(), -1, 2), Error);
}

TEST_F(BadInput, IndicesLabelsAndDivisorsAtTheRead) {
  const Tensor far = tensor({0, 731}), negative = tensor({0, -731});
  EXPECT_ERROR_HERE(eval(take(x, far)), ValueError, "take", "731");
  EXPECT_ERROR_HERE(eval(take(x, negative, 1)), ValueError, "take", "-731");
  EXPECT_ERROR_HERE(eval(take(x, tensor(int64_t{1} << 32, i64))), ValueError, "4294967296");
  EXPECT_ERROR_HERE(eval(take(ones({0, 2}), tensor({731}))), ValueError, "take", "731");
  EXPECT_ERROR_HERE(eval(x[far]), ValueError, "731");
  EXPECT_ERROR_HERE(eval(take_along_axis(x[0], far, 0)), ValueError, "take_along_axis", "731");
  EXPECT_ERROR_HERE(eval(scatter_add(x, far, 1)), ValueError, "scatter_add", "731");
  EXPECT_ERROR_HERE(eval(one_hot(far, 613)), ValueError, "one_hot", "731", "613");
  EXPECT_ERROR_HERE(eval(one_hot(tensor(-1), 3)), ValueError, "one_hot", "-1");
  EXPECT_ERROR_HERE(eval(cross_entropy(x, far)), ValueError, "cross_entropy", "731");
  EXPECT_ERROR_HERE(eval(cross_entropy(x, tensor({0, 3}))), ValueError, "cross_entropy");
  EXPECT_ERROR_HERE(eval(cross_entropy(x, tensor({0, -1}))), ValueError, "cross_entropy", "-1");
  EXPECT_ERROR_HERE(eval(integers % 0), ValueError, "zero");
  EXPECT_ERROR_HERE(eval(floor_divide(1, far)), ValueError, "floor_divide", "zero");
  EXPECT_ERROR_HERE(eval(pow(integers, -731)), ValueError, "pow", "-731");
  EXPECT_ERROR_HERE(eval(pow(2, negative)), ValueError, "pow");
}

TEST_F(BadInput, UndefinedTensor) {
  EXPECT_FALSE(undefined.defined());
  EXPECT_ERROR_HERE(undefined.shape(), ValueError, "undefined");
  EXPECT_ERROR_HERE(undefined.dtype(), ValueError, "undefined");
  EXPECT_ERROR_HERE(undefined.item(), ValueError, "undefined");
  EXPECT_ERROR_HERE(undefined.to_vector(), ValueError, "undefined");
  EXPECT_ERROR_HERE(undefined.to(f64), ValueError, "undefined");
  EXPECT_ERROR_HERE(undefined[0], ValueError, "undefined");
  EXPECT_ERROR_HERE(x[undefined], ValueError, "undefined");
  EXPECT_ERROR_HERE(1 + undefined, ValueError, "undefined");
  EXPECT_ERROR_HERE(exp(undefined), ValueError, "exp", "undefined");
  EXPECT_ERROR_HERE(gelu(undefined), ValueError, "gelu", "undefined");
  EXPECT_ERROR_HERE(mean(undefined), ValueError, "mean", "undefined");
  EXPECT_ERROR_HERE(matmul(x, undefined), ValueError, "matmul", "undefined");
  EXPECT_ERROR_HERE(concat({x, undefined}), ValueError, "concat", "undefined");
  EXPECT_ERROR_HERE(eval({x, undefined}), ValueError, "undefined");
  EXPECT_ERROR_HERE(explain({undefined}), ValueError, "undefined");
  EXPECT_ERROR_HERE(keep(undefined), ValueError, "undefined");
  EXPECT_ERROR_HERE(gradient(watch(x), undefined), ValueError, "undefined");
  EXPECT_ERROR_HERE(backward(undefined), ValueError, "undefined");
  EXPECT_ERROR_HERE(Variable(undefined), ValueError, "undefined");
  EXPECT_ERROR_HERE(Variable(x).assign(undefined), ValueError, "undefined");
  EXPECT_ERROR(static_cast<bool>(undefined), ValueError, "undefined");
}

TEST_F(BadInput, UndefinedVariable) {
  Variable v;
  EXPECT_FALSE(v.defined());
  EXPECT_ERROR_HERE(v.shape(), ValueError, "undefined");
  EXPECT_ERROR_HERE(v.item(), ValueError, "undefined");
  EXPECT_ERROR_HERE(v.grad(), ValueError, "undefined");
  EXPECT_ERROR_HERE(v.assign(x), ValueError, "undefined");
  EXPECT_ERROR_HERE(v += 1, ValueError, "undefined");
  EXPECT_ERROR_HERE(x * v, ValueError, "undefined");
  EXPECT_ERROR_HERE(exp(v), ValueError, "undefined");
  EXPECT_ERROR_HERE(optim::Sgd({v}), ValueError, "undefined");
}

TEST_F(BadInput, MissingDevice) {
  const Device missing = Device::cuda(731);
  EXPECT_FALSE(missing.available());
  EXPECT_ERROR_HERE(zeros({2}, missing), DeviceError, "cuda:731");
  EXPECT_ERROR_HERE(x.to(missing), DeviceError, "cuda:731");
}

}  // namespace
}  // namespace lull::test

// Statements that compute.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include "tests/random_programs/formulas.h"
#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

void Unary(Program& p) {
  const auto& function = kFunctions[p.Below(std::ssize(kFunctions))];
  const Value x = p.Float();
  p.Define(Describe(function.name, x.name), function.op(x.tensor),
           Map(x.expected, [&](const Scalar& e) {
             return p.tape().Apply(e, function.f, function.derivative);
           }));
}

void Binary(Program& p) {
  const auto& op = kOperators[p.Below(std::ssize(kOperators))];
  Value a = p.Float(), b = p.Partner(a.shape());
  if (b.tensor.dtype() == boolean && op.name[0] == '-') return;  // As in PyTorch, an error.
  if (p.OneIn(2)) std::swap(a, b);
  p.Define(Describe(op.name, a.name, b.name), op.op(a.tensor, b.tensor),
           Zip(a.expected, b.expected, std::bind_front(op.f, std::ref(p.tape()))));
}

void WithNumber(Program& p) {
  const auto& op = kOperators[p.Below(std::ssize(kOperators))];
  const Value x = p.Float();
  // Sometimes a number that invites a simplification, which must not reach the plan's next run.
  const double number = p.Number(0, 1) < 0.2 ? std::round(p.Number()) : p.Number();
  p.Define(Describe(op.name, number, x.name), op.op(number, x.tensor),
           Map(x.expected, [&](const Scalar& e) { return op.f(p.tape(), Exact(number), e); }));
}

void Divide(Program& p) {
  const Value b = p.Float(), a = p.Partner(b.shape());
  Tape& tape = p.tape();
  p.Define(Describe(a.name, "/ (1 + square", b.name, ")"), a.tensor / (1 + b.tensor * b.tensor),
           Zip(a.expected, b.expected, [&](const Scalar& x, const Scalar& y) {
             return tape.Divide(x, tape.Add(Exact(1), tape.Multiply(y, y)));
           }));
}

Value Compare(Program& p) {
  const Value x = p.Float();
  const double edge = p.Number(-0.5, 0.5);
  return p.Define(Describe(x.name, ">", edge), x.tensor > edge,
                  Map(x.expected, [&](const Scalar& e) {
                    return Tape::Staircase(e, [&](double v) { return v > edge; });
                  }));
}

void Where(Program& p) {
  const Value condition = Compare(p), taken = p.Shaped(condition.shape());
  const Dims& shape = condition.shape();
  const Value other = p.Partner(shape);
  p.Define(Describe("where", condition.name, taken.name, other.name),
           where(condition.tensor, taken.tensor, other.tensor),
           Generate(BroadcastDims(shape, other.shape()), [&](const Dims& i) {
             return p.tape().Select(condition.expected.at(i), taken.expected.at(i),
                                    other.expected.at(i));
           }));
}

void ToIntegers(Program& p) {
  const Value x = p.Float();
  const DType dtype = kIntegerTypes[p.Below(4)];
  const auto formula = [](double v) {
    return std::fmod(std::trunc(std::clamp(v, 0.0, 9.0) * 4), 3);
  };
  p.Define(Describe("(clip", x.name, "to [0, 9] * 4) to", dtype, "% 3"),
           (clip(x.tensor, 0, 9) * 4).to(dtype) % 3,
           Map(x.expected, [&](const Scalar& e) { return Tape::Staircase(e, formula); }));
}

void ThroughAnotherFloat(Program& p) {
  const Value x = p.Float();
  if (p.OneIn(2)) {
    p.Define(Describe("square in f64 of", x.name), square(x.tensor.to(f64)).to(p.dtype()),
             Map(x.expected, [&](const Scalar& e) { return p.tape().Multiply(e, e); }));
    return;
  }
  const DType narrow = p.OneIn(2) ? f16 : bf16;
  const auto formula = [&](double v) { return RoundTo(RoundTo(v, f32), narrow); };
  p.Define(Describe("stop_gradient", x.name, "rounded to", narrow),
           stop_gradient(x.tensor).to(f32).to(narrow).to(p.dtype()),
           Map(x.expected, [&](const Scalar& e) { return Tape::Staircase(e, formula); }));
}

void Reduction(Program& p) {
  const Value x = p.Float(1);
  std::vector<int> axes = {p.Below(x.rank())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != axes[0] && p.OneIn(4)) axes.push_back(axis);
  }
  Tape& tape = p.tape();
  const auto average = std::bind_front(Mean, std::ref(tape));
  const auto variance = [&](Scalars v) {
    const Scalar middle = average(v);
    for (Scalar& e : v) e = tape.Subtract(e, middle);
    return tape.Divide(tape.Dot(v, v), Exact(static_cast<double>(v.size())));
  };
  const struct {
    const char* name;
    Tensor (*op)(Input, const Axes&, bool);
    std::function<Scalar(const Scalars&)> f;
  } reductions[] = {
      {"sum", sum, std::bind_front(&Tape::Sum, &tape)},
      {"max", max, std::bind_front(&Tape::Max, &tape)},
      {"mean", mean, average},
      {"var", [](Input t, const Axes& over, bool keep) { return var(t, over, keep); }, variance}};
  const auto& reduction = reductions[p.Below(std::ssize(reductions))];
  const bool keep = p.OneIn(2);
  p.Define(Describe(reduction.name, x.name, "over", ToString({axes.begin(), axes.end()})),
           reduction.op(x.tensor, axes, keep), Reduce(x.expected, axes, keep, reduction.f));
}

void RunningTotal(Program& p) {
  const Value x = p.Float(1);
  const int axis = p.Attribute(x.rank());
  if (x.shape()[axis] > 40) return;
  const bool adds = x.shape()[axis] > 5 || p.OneIn(2);
  p.Define(Describe(adds ? "cumsum" : "cumprod", x.name, axis),
           (adds ? cumsum : cumprod)(x.tensor, axis), Generate(x.shape(), [&](Dims i) {
             Scalars terms;
             for (; i[axis] >= 0; --i[axis]) terms.push_back(x.expected.at(i));
             if (adds) return p.tape().Sum(terms);
             return std::accumulate(terms.begin(), terms.end(), Exact(1),
                                    std::bind_front(&Tape::Multiply, &p.tape()));
           }));
}

void Product(Program& p) {
  const Value a = p.Float(2);
  const int64_t inner = a.shape().back(), columns = p.OneIn(3) ? inner : 1 + p.Below(5);
  const auto dot = std::bind_front(&Tape::Dot, &p.tape());
  if (inner > 40) return;
  if (p.OneIn(2)) {
    const Value w = p.Shaped({columns, inner}), bias = p.Shaped({columns});
    p.Define(Describe("linear", a.name, w.name, bias.name), linear(a.tensor, w.tensor, bias.tensor),
             MatMul(a.expected, Transpose(w.expected, {1, 0}),
                    [&, column = int64_t{0}](Scalars row, Scalars weights) mutable {
                      // The bias is one more term, which may be added first or last.
                      row.push_back(Exact(1));
                      weights.push_back(bias.expected.data[column++ % columns]);
                      return dot(row, weights);
                    }));
    return;
  }
  Dims shape = {inner, columns};
  if (a.rank() > 2 && columns <= 5 && p.OneIn(2)) shape.insert(shape.begin(), a.shape().end()[-3]);
  const Value b = p.Shaped(shape);
  p.Define(Describe("matmul", a.name, b.name), matmul(a.tensor, b.tensor),
           MatMul(a.expected, b.expected, dot));
}

void Einsum(Program& p) {
  const Value a = p.Matrix(), b = p.Shaped({1 + p.Below(4), a.shape()[1]});
  const Expected product = Times(p.tape(), a.expected, Transposed(b.expected));
  const bool turns = p.Attribute(2) == 0;
  const char* equation = turns ? "ij,kj->ki" : "ij,kj";
  p.Define(Describe("einsum", equation, a.name, b.name), einsum(equation, {a.tensor, b.tensor}),
           turns ? Transposed(product) : product);
}

// A row has no entry, or some, of which two may share a place.
void SparseProduct(Program& p) {
  const Value dense = p.Matrix();
  const int64_t rows = 1 + p.Below(4), count = 1 + p.Below(9), inner = dense.shape()[0];
  const Value values = p.Shaped({count});
  Dims columns = p.Positions(count, 0, inner);
  Dims offsets = p.Positions(rows + 1, 0, count + 1);
  std::ranges::sort(offsets);
  offsets.front() = 0;
  offsets.back() = count;
  for (int64_t row = 0; row < rows; ++row)
    std::sort(columns.begin() + offsets[row], columns.begin() + offsets[row + 1]);
  const Tensor matrix = csr(values.tensor, Indices(columns), Indices(offsets), {rows, inner});
  const Expected expected = Generate({rows, inner}, [&](const Dims& i) {
    Scalars terms;
    for (int64_t at = offsets[i[0]]; at < offsets[i[0] + 1]; ++at) {
      if (columns[at] == i[1]) terms.push_back(values.expected.data[at]);
    }
    return p.tape().Sum(terms);
  });
  const std::string text = Describe("csr", values.name, ToString(columns), ToString(offsets));
  // A conversion rounds each of two entries for one place, and the naive evaluator their sum.
  if (std::ranges::adjacent_find(columns) == columns.end()) p.Define(text, matrix, expected);
  p.Define(Describe("matmul", text, dense.name), matmul(matrix, dense.tensor),
           Times(p.tape(), expected, dense.expected));
}

// The reference multiplies by the decoded weights.
void QuantizedProduct(Program& p) {
  const Value x = p.Matrix();
  const Array weights = Sample({1 + p.Below(20), x.shape()[1]}, f32, -1, 1, p.Below(100));
  const int bits = p.Attribute(2) == 0 ? 8 : 4;
  const Tensor w = quantize(ToTensor(weights, p.dtype()), {.bits = bits, .activations = false});
  p.Define(Describe("linear", x.name, "with weights of", bits, "bits"), linear(x.tensor, w),
           Times(p.tape(), x.expected, Transposed(Exactly(Read(w)))));
}

void ComplexSquare(Program& p) {
  const Value a = p.Float(), b = p.Shaped(a.shape());
  const Tensor z = complex(a.tensor, b.tensor);
  Tape& tape = p.tape();
  p.Define(Describe("real part of the square of complex", a.name, b.name), real(z * z),
           Zip(a.expected, b.expected, [&](const Scalar& x, const Scalar& y) {
             return tape.Subtract(tape.Multiply(x, x), tape.Multiply(y, y));
           }));
}

// A square matrix of those entries.
Expected MatrixOf(int64_t size, const std::function<double(int64_t, int64_t)>& entry) {
  return Generate({size, size}, [&](const Dims& i) { return Exact(entry(i[0], i[1])); });
}

// With the sum added, no factor is near zero, and so each term bounds its share of the error.
void Fourier(Program& p) {
  const Value x = p.Matrix();
  const int64_t n = x.shape()[1];
  if (n > 40) return;
  const Expected cosines = MatrixOf(n, [&](int64_t i, int64_t j) {
    return 3 +
           std::cos(2 * std::numbers::pi * static_cast<double>(i * j % n) / static_cast<double>(n));
  });
  p.Define(Describe("real part of fft", x.name, "plus thrice its sum"),
           real(fft::fft(x.tensor)) + 3 * sum(x.tensor, -1, true),
           Times(p.tape(), x.expected, cosines));
}

// The matrix has ones on its diagonal, and halves below.
void Solve(Program& p) {
  const Value b = p.Matrix();
  const int64_t n = b.shape()[0];
  if (n > 12) return;
  const Tensor identity = eye(n, p.dtype());
  const Expected inverse =
      MatrixOf(n, [](int64_t i, int64_t j) { return i < j ? 0 : std::pow(-0.5, i - j); });
  p.Define(Describe("solve a bidiagonal matrix for", b.name),
           linalg::solve(identity + 0.5 * tril(roll(identity, 1, 0), -1), b.tensor),
           Times(p.tape(), inverse, b.expected));
}

// It is the same value however it is fused, batched or computed again.
void Draw(Program& p) {
  const Dims shape = p.AnyShape();
  const auto seed = static_cast<uint64_t>(p.Number(0, 1e6));
  const bool is_normal = p.Attribute(2) == 0;
  const auto draw = [&] {
    random::Generator generator(seed);
    const random::Using in_use(generator);
    return is_normal ? random::normal(shape, p.dtype()) : random::uniform(shape, p.dtype());
  };
  p.Define(is_normal ? "normal" : "uniform", draw(), Exactly(Read(draw())));
}

constexpr Statement kStatements[] = {
    {10, Unary},
    {12, Binary},
    {5, WithNumber},
    {2, Divide},
    {2, Where},
    {1, ToIntegers},
    {1, ThroughAnotherFloat},
    {6, Reduction},
    {1, RunningTotal},
    {4, Product},
    {1, Einsum},
    {1, SparseProduct},
    {1, QuantizedProduct},
    {1, ComplexSquare},
    {1, Fourier},
    {1, Solve},
    {1, Draw},
    {1, [](Program& p) { Compare(p); }},
};

}  // namespace

std::span<const Statement> Arithmetic() { return kStatements; }

}  // namespace lull::test

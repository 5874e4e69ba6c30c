// Statements about history, variables, and when values are computed.
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <string>

#include "tests/random_programs/formulas.h"
#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

void StopGradient(Program& p) {
  const Value x = p.Float();
  const int how = p.Below(3);
  const NoGrad no_grad(how == 2);
  p.Define(Describe(std::array{"stop_gradient", "keep", "negated twice under NoGrad"}[how], x.name),
           how == 0   ? stop_gradient(x.tensor)
           : how == 1 ? keep(x.tensor)
                      : -(-x.tensor),
           Map(x.expected, Detach));
}

void ReadVariable(Program& p) {
  const State& state = p.AnyVariable();
  p.Define(state.name, state.variable.value(), state.expected);
}

void WriteVariable(Program& p) {
  State& state = p.AnyVariable();
  const Value x = p.Shaped(state.expected.shape);
  const int kind = p.Below(3);
  p.Note(Describe(state.name, kind == 0 ? "=" : kind == 1 ? "+=" : "*=", x.name));
  if (kind == 0) state.variable.assign(x.tensor);
  if (kind == 1) state.variable += x.tensor;
  if (kind == 2) state.variable *= x.tensor;
  state.expected = Zip(state.expected, x.expected, [&](const Scalar& old, const Scalar& e) {
    Scalar next = kind == 0 ? e : kind == 1 ? p.tape().Add(old, e) : p.tape().Multiply(old, e);
    next.id = old.id;
    return next;
  });
}

void ScatterIntoVariable(Program& p) {
  State& state = p.AnyVariable();
  const Dims& shape = state.expected.shape;
  if (shape.empty() || shape[0] == 0) return;
  const Value x = p.Shaped({shape.begin() + 1, shape.end()});
  const bool add = p.OneIn(2);
  const auto row = static_cast<int64_t>(p.Number(0, shape[0])) % shape[0];
  p.Note(Describe(state.name, "row", row, add ? "+=" : "=", x.name));
  if (add) {
    state.variable.scatter_add(tensor({row}), x.tensor);
  } else {
    state.variable.scatter_assign(tensor({row}), x.tensor);
  }
  Scalar* element = state.expected.data.data() + row * x.expected.data.size();
  for (const Scalar& e : x.expected.data) {
    Scalar next = add ? p.tape().Add(*element, e) : e;
    next.id = element->id;
    *element++ = next;
  }
}

void Train(Program& p) {
  State& state = p.AnyVariable();
  const Dims shape = state.expected.shape;
  if (shape.empty()) return;
  // A lookup in a matrix has a row-sparse gradient.
  const bool looks_up = shape.size() == 2 && p.OneIn(2);
  const Dims rows = looks_up ? p.Positions(shape[0], 0, shape[0]) : Range(0, shape[0]);
  const Value x = p.Shaped(shape);
  const Body body(p);
  const double rate = p.Number(0, 1);
  const bool reads_loss = p.OneIn(3), in_two_calls = p.OneIn(3);
  p.Note(Describe("Sgd on", state.name, looks_up ? ToString(rows) : "", "with", x.name, body.name(),
                  reads_loss ? "after a read" : "", in_two_calls ? "by backward" : ""));
  const Step step;
  nn::Embedding table(Parameters(), 1, 1, Storage::row_sparse);
  table.weight = state.variable;
  const Tensor loss =
      sum(body(looks_up ? table(Indices(rows)) : state.variable.value(), stop_gradient(x.tensor)));
  const Scalar total =
      p.tape().Sum(body(Take(state.expected, rows, 0), Map(x.expected, Detach)).data);
  if (reads_loss) p.Check({loss, {{}, {total}}, "the loss"});
  optim::Sgd sgd({state.variable}, {.learning_rate = rate});
  if (in_two_calls) {
    backward(loss);
    sgd.step();
  } else {
    sgd.minimize(loss);
  }
  const std::vector<Bounded> slopes = p.tape().Gradient({total}, {1});
  for (Scalar& e : state.expected.data) {
    static_cast<Bounded&>(e) = p.tape().Subtract(e, p.tape().Multiply({slopes[e.id]}, Exact(rate)));
  }
}

// A costly value of a variable, again and again, so that the memo keeps it. One round writes first.
void Recur(Program& p) {
  State& state = p.AnyVariable();
  const int64_t count = Count(state.expected.shape);
  if (count > 100) return;
  const Value x = p.Shaped({2000 / count > 500 ? 500 : 2000 / count});
  const int writing_round = 2 + p.Below(4);
  p.Note(Describe("five times: max of sin(outer product of", state.name, x.name,
                  "), negating the first in round", writing_round));
  Tape tape(Epsilon(p.dtype()));
  Expected expected;
  for (int round = 0; round < 5; ++round) {
    const Step step;
    if (round == writing_round) {
      state.variable *= -1;
      eval(state.variable);
      for (Scalar& e : state.expected.data) e.value = -e.value;
    }
    if (round == 0 || round == writing_round) {
      expected = Reduce(Zip(Expected{{count, 1}, state.expected.data}, x.expected,
                            [&](const Scalar& a, const Scalar& b) {
                              return tape.Apply(
                                  tape.Multiply(Detach(a), Detach(b)),
                                  [](double v) { return std::sin(v); },
                                  [](double v) { return std::cos(v); });
                            }),
                        {1}, false, std::bind_front(&Tape::Max, &tape));
    }
    const NoGrad no_grad;
    p.Check({max(sin(reshape(state.variable, {count, 1}) * x.tensor), 1), expected, "it"});
  }
}

void InBackground(Program& p) {
  const Value a = p.Any(), b = p.Any();
  p.Note(Describe("eval_async", a.name, b.name));
  const Future future = p.futures.emplace_back(eval_async({a.tensor, b.tensor}));
  if (p.OneIn(2)) p.Check({future.get()[1], b.expected, b.name});
}

void ThroughAFile(Program& p) {
  if (!p.OneIn(8)) return;  // A save waits for the disk.
  const Value x = p.Any();
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".safetensors";
  save(path, {{"x", x.tensor}});
  p.Define(Describe("saved and loaded", x.name), load(path).at("x"), Map(x.expected, Detach));
  std::remove(path.c_str());
}

constexpr Statement kStatements[] = {
    {2, StopGradient},
    {3, ReadVariable},
    {3, WriteVariable},
    {3, ScatterIntoVariable},
    {2, Train},
    {1, Recur},
    {1, InBackground},
    {1, ThroughAFile},
    {1, [](Program& p) { p.NewInput(p.AnyShape()); }},
    {3, [](Program& p) { p.Check(p.Any()); }},
    {1, [](Program& p) { p.CheckSeveral(); }},
    {3, [](Program& p) { p.CheckGradients(p.Float()); }},
    {5, [](Program& p) { p.Drop(); }},
    {4, [](Program& p) { p.OpenOrClose(); }},
};

}  // namespace

std::span<const Statement> Effects() { return kStatements; }

}  // namespace lull::test

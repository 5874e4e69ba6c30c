// Statements that fail part-way, and must harm nothing else.
#include <functional>
#include <stdexcept>

#include "tests/random_programs/formulas.h"
#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

// A scalar whose read throws.
Tensor Spoiled(const Tensor& x) { return sum(tanh(take(flatten(x), tensor({0, 7310})))); }

template <class ErrorType>
void MustThrow(const std::function<void()>& body) {
  try {
    body();
  } catch (const ErrorType&) {
    return;
  }
  throw std::logic_error("that did not throw");
}

template <class ErrorType>
void MayThrow(const std::function<void()>& body) {
  try {
    body();
  } catch (const ErrorType&) {  // NOLINT(bugprone-empty-catch): later reads try again.
  }
}

void BadIndex(Program& p) {
  const Value x = p.Float(), good = p.Any();
  p.Note(Describe("eval", good.name, "and a bad index into", x.name));
  const Tensor bad = Spoiled(x.tensor);
  MustThrow<ValueError>([&] { eval({good.tensor, bad}); });
  if (p.OneIn(2)) MustThrow<ValueError>([&] { eval(bad + good.tensor); });
}

void DroppedWrite(Program& p) {
  State& state = p.AnyVariable();
  const Value x = p.Float();
  p.Note(Describe(state.name, "+= a bad index into", x.name));
  state.variable += Spoiled(x.tensor);
  if (p.OneIn(2)) p.Check(x);
  MustThrow<ValueError>([&] { eval(state.variable); });
}

void FailedUpdate(Program& p) {
  const State& state = p.AnyVariable();
  const Value x = p.Float();
  p.Note(Describe("Adam on", state.name, "with a bad index into", x.name));
  const Step step;
  const Tensor loss = sum(square(state.variable)) + Spoiled(stop_gradient(x.tensor));
  MustThrow<ValueError>([&] {
    optim::Adam({state.variable}).minimize(loss);
    eval(loss);  // Where a GPU reports it.
  });
}

void ThrowFromABody(Program& p) {
  const Value x = p.Float(1);
  const int how = p.Below(4);
  p.Note(Describe("a ShapeError in", std::array{"grad", "vmap", "checkpoint", "cond"}[how], "of",
                  x.name));
  const Function bad = [](const Tensor& z) { return reshape(sin(z), {7310}); };
  MustThrow<ShapeError>([&] {
    const Step step;
    const Scope scope("failing");
    if (how == 0) grad(bad)(x.tensor);
    if (how == 1) vmap(bad)(x.tensor);
    if (how == 2) checkpoint(bad)(x.tensor);
    cond(tensor(true), [&] { return Tensors{x.tensor}; }, [&] { return Tensors{bad(x.tensor)}; });
  });
}

void Cancel(Program& p) {
  const Value x = p.Any();
  p.Note(Describe("cancel the read of", x.name));
  p.AwaitFutures();  // One that met the request would hand it on at some later time.
  request_cancel();
  MayThrow<Cancelled>([&] { eval(x.tensor); });
  withdraw_cancel();
}

void RunOutOfMemory(Program& p) {
  const Value x = p.Any();
  p.AwaitFutures();
  Config tight = config();
  tight.memory_limit = memory().bytes + 1 + p.Below(3000);
  p.Note(Describe("read", x.name, "with little memory"));
  {
    const ScopedConfig scoped(tight);
    MayThrow<MemoryError>([&] { eval(x.tensor); });
  }
  // Whatever is still pending when the step closes would be dropped.
  eval(tensor(1) + 1);
}

constexpr Statement kStatements[] = {
    {1, BadIndex},       {1, DroppedWrite}, {1, FailedUpdate},
    {1, ThrowFromABody}, {1, Cancel},       {1, RunOutOfMemory},
};

}  // namespace

std::span<const Statement> Failures() { return kStatements; }

}  // namespace lull::test

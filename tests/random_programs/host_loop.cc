// Every statement keeps the states bounded and smooth, so that rounding errors do not grow.
#include "tests/random_programs/host_loop.h"

#include <functional>
#include <vector>

namespace lull::test {
namespace {

constexpr int64_t kTableRows = 64;

void Elementwise(HostLoop& p) {
  Tensor& x = p.AnyState();
  const int kind = p.Below(3);
  x = kind == 0 ? 0.9 * tanh(x) : kind == 1 ? 0.5 * x + 0.25 * p.AnyState() : 1 / (2 + square(x));
}

void NamedIntermediates(HostLoop& p) {
  Tensor x = p.AnyState();
  for (int count = 1 + p.Below(4); count > 0; --count) x = p.Named(0.5 * tanh(x) + 0.1);
  p.AnyState() = x;
}

void Views(HostLoop& p) {
  Tensor& x = p.AnyState();
  const int kind = p.Below(3);
  x = kind == 0   ? flip(x, p.Below(2))
      : kind == 1 ? transpose(p.Named(transpose(x)))
                  : roll(x, p.iteration, p.Below(2));
}

void Product(HostLoop& p) {
  const Tensor y = matmul(p.AnyState(), p.matrix);
  Tensor& x = p.AnyState();
  x = p.Below(2) == 0 ? tanh(y) : 0.25 * y + 0.5 * x;
}

void MixInASoftmax(HostLoop& p) {
  Tensor& x = p.AnyState();
  x = 0.25 * softmax(random::uniform({p.rows, p.width}), p.Below(2)) + 0.5 * x;
}

void AddUpABatch(HostLoop& p) {
  const int kind = p.Below(3);
  const Tensor batch = kind == 0 ? p.NewBatch() : p.NewBatch() * p.AnyState();
  if (kind == 2) eval(batch);
  p.total = 0.5 * p.total + mean(batch);
}

void TwoSummaries(HostLoop& p) {
  const Tensor y = matmul(random::uniform({p.rows, p.width}), p.matrix);
  p.total = 0.5 * p.total + mean(y);
  p.collected.push_back(max(y));
}

void CollectAPart(HostLoop& p) {
  const Tensor whole = p.Below(2) == 0 ? p.NewBatch() : matmul(p.AnyState(), p.matrix);
  p.collected.push_back(whole[{p.iteration % p.rows, 0}]);
  if (p.Below(2) == 0) (p.collected.back() + 1).item();
}

void Read(HostLoop& p) {
  const int kind = p.Below(4);
  if (p.iteration % (1 + p.Below(3)) != 0) return;
  if (kind == 0) sum(p.AnyState()).item();
  if (kind == 1) allclose(p.AnyState(), p.AnyState());
  if (kind == 2) (2 * p.total).item();
  if (kind == 3) p.AnyState()[{0, 0}].item();
}

void UseAVariable(HostLoop& p) {
  if (p.Below(2) == 0) return p.variable.assign(0.5 * p.variable + 0.25 * p.AnyState());
  Tensor& x = p.AnyState();
  x = 0.5 * x + 0.25 * p.variable;
}

void Train(HostLoop& p) {
  const NoGrad tracking(false);
  const Tensor loss =
      mean(square(tanh(matmul(p.NewBatch(), p.weights)) - stop_gradient(p.AnyState())));
  if (p.Below(2) == 0) loss.item();
  p.sgd.minimize(loss);
  p.total = 0.5 * p.total + stop_gradient(loss);
  if (p.Below(2) == 0) p.matrix = 0.9 * p.matrix + 0.1 * stop_gradient(p.weights);
}

void Descend(HostLoop& p) {
  const NoGrad tracking(false);
  Tensor& x = p.AnyState();
  const Tensor leaf = watch(stop_gradient(x));
  x = stop_gradient(leaf - 0.25 * gradient(sum(square(tanh(leaf))), leaf));
}

void UpdateATable(HostLoop& p) {
  const int64_t i = p.iteration % kTableRows;
  const Tensor row = p.Below(2) == 0 ? p.AnyState()[0] : 0.5 * p.table[i - 1];
  p.table = p.Below(2) == 0 ? updated(p.table, {i}, row) : updated(p.table, {tensor(i)}, row);
}

void AddASparseTerm(HostLoop& p) {
  const Tensor rows = tensor({p.iteration % 5, int64_t{900}});
  p.sparse = (p.Below(2) == 0 ? p.sparse : p.sparse * 0.5) +
             row_sparse(full({2, 4}, 1e-3), rows, {100'000, 4});
}

void Scan(HostLoop& p) {
  const auto next = [](const Tensor& x, const Tensor& item) { return 0.5 * tanh(x + item); };
  const Tensor items = p.AnyState()[Slice{0, 3}];
  Tensor& x = p.AnyState();
  for (int i = 0; p.is_eager && i < 3; ++i) x = next(x, items[i]);
  if (p.is_eager) return;
  const auto body = [&](const Tensors& item, const Tensors& now) {
    return LoopResult{.states = {next(now[0], item[0])}};
  };
  x = scan(body, {items}, {x}).states[0];
}

// A recurrence with a shared weight, in nested scans, and a step down its gradient.
void TrainThroughScans(HostLoop& p) {
  const NoGrad tracking(false);
  const Tensor w = watch(stop_gradient(p.matrix));
  const std::function<Tensor(const Tensor&, int)> nest = [&](const Tensor& x, int depth) {
    if (depth == 0) return tanh(matmul(x, w));
    const auto body = [&](const Tensors&, const Tensors& now) {
      return LoopResult{.states = {nest(now[0], depth - 1)}};
    };
    return p.is_eager ? nest(nest(x, depth - 1), depth - 1)
                      : scan(body, {zeros({2})}, {x}).states[0];
  };
  const Tensor last = nest(stop_gradient(p.AnyState()[Slice{0, 1}]), 1 + p.Below(3));
  p.matrix = stop_gradient(w - 0.01 * gradient(mean(square(last)), w));
}

void Vmap(HostLoop& p) {
  const Tensor x = p.AnyState();
  const Function each = [&](const Tensor& row) { return mean(matmul(x * row, p.matrix)); };
  const Tensor rows = p.AnyState()[Slice{0, 3}];
  const Tensor all =
      p.is_eager ? stack({each(rows[0]), each(rows[1]), each(rows[2])}) : vmap(each)(rows);
  p.total = 0.5 * p.total + mean(all);
}

void Branch(HostLoop& p) {
  Tensor& x = p.AnyState();
  x = cond(
      tensor(p.iteration % 2), [&] { return Tensors{0.5 * x}; },
      [&] { return Tensors{0.9 * tanh(x)}; })[0];
}

struct Statement {
  const char* name;
  void (*run)(HostLoop&);
};

constexpr Statement kStatements[] = {
    {"Elementwise", Elementwise},
    {"Elementwise", Elementwise},
    {"NamedIntermediates", NamedIntermediates},
    {"Views", Views},
    {"Product", Product},
    {"MixInASoftmax", MixInASoftmax},
    {"AddUpABatch", AddUpABatch},
    {"TwoSummaries", TwoSummaries},
    {"CollectAPart", CollectAPart},
    {"Read", Read},
    {"Read", Read},
    {"UseAVariable", UseAVariable},
    {"Train", Train},
    {"Descend", Descend},
    {"UpdateATable", UpdateATable},
    {"AddASparseTerm", AddASparseTerm},
    {"Scan", Scan},
    {"TrainThroughScans", TrainThroughScans},
    {"Vmap", Vmap},
    {"Branch", Branch},
};

}  // namespace

HostLoop::HostLoop(int64_t row_count, int64_t row_width, bool eager)
    : rows(row_count),
      width(row_width),
      is_eager(eager),
      total(zeros({})),
      table(zeros({kTableRows, width})),
      matrix(0.5 * eye(width)),
      sparse(row_sparse(zeros({1, 4}), tensor({0}), {100'000, 4})),
      variable(zeros({rows, width})),
      weights(matrix),
      sgd({weights}, {.learning_rate = 0.01}) {
  random::seed(0);
  for (int i = 0; i < 3; ++i) states_.push_back(random::uniform({rows, width}));
}

Tensor HostLoop::NewBatch() const {
  return from_data(std::vector(rows * width, 0.125F * static_cast<float>(iteration % 7)),
                   {rows, width});
}

std::string HostLoop::Iterate(std::span<const uint64_t> seeds) {
  ++iteration;
  named_.clear();
  std::string names;
  for (const uint64_t seed : seeds) {
    choices_.seed(seed);
    const auto [name, run] = kStatements[Below(std::size(kStatements))];
    run(*this);
    if (iteration == 0) names += std::string(" ") + name;
  }
  return names;
}

double HostLoop::ReadAll() const {
  double all = (total + mean(table) + mean(matrix) + mean(variable)).item();
  for (const Tensor& x : states_) all += mean(x).item();
  return all;
}

double HostLoop::Finish() {
  collected.push_back(sum(parts(sparse)[0]));
  const Tensor rest = mean(stack(std::exchange(collected, {})));
  return rest.item() + ReadAll();
}

}  // namespace lull::test

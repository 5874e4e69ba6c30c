#include "tests/costs/dimensions.h"

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>
#include <vector>

#include "lull/lull.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor Leaf() { return watch(tensor({0.5, -0.25})); }

Tensors Leaves(int n) {
  Tensors all;
  for (int i = 0; i < n; ++i) all.push_back(Leaf());
  return all;
}

// The gradient of n calls in turn.
void InTurn(int n, const Function& next) {
  const Tensor x = Leaf();
  Tensor y = x;
  for (int i = 0; i < n; ++i) y = next(y);
  gradient(sum(y), x);
}

// The gradient of n calls side by side.
void SideBySide(int n, const Function& each) {
  const Tensor x = Leaf();
  Tensor total = zeros({});
  for (int i = 0; i < n; ++i) total = sum(each(x * i)) + total;
  gradient(total, x);
}

Tensor Mapped(const Tensor& x) {
  return vmap([](const Tensor& e) { return tanh(e); })(x);
}

Tensor Scanned(const Tensor& x) {
  const auto body = [](const Tensors& items, const Tensors& states) {
    return LoopResult{.states = {tanh(states[0] + items[0])}};
  };
  return scan(body, {x}, {x}).states[0];
}

Tensor Branched(const Tensor& x) {
  return cond(sum(x) > 0, [&] { return Tensors{tanh(x)}; }, [&] { return Tensors{x * 2}; })[0];
}

Tensor Checkpointed(const Tensor& x) {
  return checkpoint([](const Tensor& e) { return tanh(e); })(x);
}

Tensor NestedBranches(const Tensor& x, int depth) {
  if (depth == 0) return x;
  return cond(
      sum(x) > -5, [&] { return Tensors{NestedBranches(tanh(x), depth - 1) * 1.01}; },
      [&] { return Tensors{x}; })[0];
}

Tensor ElseIf(const Tensor& x, int cases) {
  if (cases == 0) return x;
  return cond(
      sum(x) > cases, [&] { return Tensors{x * cases}; },
      [&] { return Tensors{ElseIf(x, cases - 1)}; })[0];
}

Tensor NestedCheckpoints(const Tensor& x, int depth) {
  return depth == 0 ? x : checkpoint([depth](const Tensor& e) {
    return NestedCheckpoints(tanh(e), depth - 1);
  })(x);
}

template <class Guard>
void Nested(int n) {
  std::deque<Guard> open;
  Tensor x = Leaf();
  for (int i = 0; i < n; ++i) {
    open.emplace_back("level");
    x = take(x + 1, tensor({1, 0}));
  }
  while (!open.empty()) open.pop_back();
  eval(x);
}

Parameters Layers(int n) {
  Parameters p;
  for (int i = 0; i < n; ++i) nn::Linear(p / std::to_string(i), 2, 2);
  return p;
}

Tensor LossOf(const Variables& variables) {
  Tensor loss = zeros({});
  for (const Variable& variable : variables) loss += sum(square(variable));
  return loss;
}

void ThroughAFile(int n, const std::string& extension) {
  const std::string path = std::string(std::getenv("TEST_TMPDIR")) + "/many" + extension;
  NamedTensors all;
  for (int i = 0; i < n; ++i) all["tensor." + std::to_string(i)] = tensor({1.0, 2.0});
  save(path, all);
  for (const auto& [name, value] : load(path)) eval(value);
  std::remove(path.c_str());
}

// Both sizes use all the letters, so that their products have the same ranks.
std::string ChainOfMatrices(int n) {
  constexpr std::string_view kLetters = "abcdea";
  std::string equation;
  for (int i = 0; i < n; ++i) equation += {kLetters[i % 5], kLetters[i % 5 + 1], ','};
  equation.back() = '-';
  return equation + ">";
}

constexpr Dimension kDimensions[] = {
    {"DepthOfElementwiseOps", 300,
     [](int n) { InTurn(n, [](const Tensor& x) { return tanh(x); }); }},
    {"DepthOfARolledLoop", 3000,
     [](int n) {
       const ScopedConfig rolling({.threads = 1});
       InTurn(n, [](const Tensor& x) { return tanh(x * 0.5); });
     }},
    {"DepthOfShortLoops", 30,
     [](int n) {
       const ScopedConfig rolling({.threads = 1});
       InTurn(n, [](Tensor x) {
         for (int i = 0; i < 15; ++i) x = tanh(x);
         return take(x, argsort(x, 0));
       });
     }},
    {"DepthOfViews", 100, [](int n) { InTurn(n, [](const Tensor& x) { return flip(x, 0); }); }},
    {"DepthOfSoftmaxes", 30, [](int n) { InTurn(n, [](const Tensor& x) { return softmax(x); }); }},
    {"DepthOfUpdates", 100,
     [](int n) { InTurn(n, [](const Tensor& x) { return updated(x, {0}, x[1]); }); }},
    {"DepthOfChecks", 30,
     [](int n) { InTurn(n, [](const Tensor& x) { return take(x, argsort(x, 0)); }); }},
    {"DepthOfVmaps", 200, [](int n) { InTurn(n, Mapped); }},
    {"DepthOfScans", 30, [](int n) { InTurn(n, Scanned); }},
    {"DepthOfBranches", 20, [](int n) { InTurn(n, Branched); }},
    {"DepthOfCheckpoints", 100, [](int n) { InTurn(n, Checkpointed); }},
    {"DepthOfInnerGradients", 50,
     [](int n) { InTurn(n, grad([](const Tensor& x) { return sum(sin(x)); })); }},
    {"DepthOfTangents", 50,
     [](int n) {
       const MultiFunction f = [](const Tensors& xs) { return Tensors{sin(xs[0])}; };
       InTurn(n, [&](const Tensor& x) { return jvp(f, {x}, {x}).second[0]; });
     }},
    {"DepthOfCustomRules", 50,
     [](int n) {
       const auto twice = custom_gradient([](const Tensors& xs) {
         return Custom{xs[0] * 2, [](const Tensor& dy) { return Tensors{dy * 2}; }};
       });
       InTurn(n, [&](const Tensor& x) { return twice({x}); });
     }},
    {"DepthOfSubgraphs", 200,
     [](int n) {
       const Subgraph f([](const Tensors& xs) { return Tensors{tanh(xs[0])}; }, {Spec{}});
       InTurn(n, [&](const Tensor& x) { return f({x})[0]; });
     }},
    {"DepthUnderDebugMode", 30,
     [](int n) {
       const DebugMode debug;
       InTurn(n, [](const Tensor& x) { return tanh(x); });
     }},
    {"DepthUnderAutoCheckpoint", 100,
     [](int n) {
       const AutoCheckpoint automatic;
       InTurn(n, [](const Tensor& x) { return cumsum(tanh(x), 0); });
     }},
    {"DepthOfAPicture", 100,
     [](int n) {
       Tensor y = Leaf();
       for (int i = 0; i < n; ++i) y = cumsum(y, 0);
       to_dot({y});
       explain({y});
     }},
    {"WidthOfOps", 100, [](int n) { SideBySide(n, [](const Tensor& x) { return softmax(x); }); }},
    {"WidthOfVmaps", 100, [](int n) { SideBySide(n, Mapped); }},
    {"WidthOfScans", 30, [](int n) { SideBySide(n, Scanned); }},
    {"WidthOfBranches", 20, [](int n) { SideBySide(n, Branched); }},
    {"WidthOfCheckpoints", 100, [](int n) { SideBySide(n, Checkpointed); }},
    {"WidthOfFailures", 50,
     [](int n) {
       Tensors all;
       for (int i = 0; i < n; ++i) all.push_back(take(Leaf(), tensor({i})));
       try {
         eval(all);
       } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): all but two are out of range.
       }
     }},
    {"NestingOfBranches", 15,
     [](int n) { InTurn(1, [n](const Tensor& x) { return NestedBranches(x, n); }); }},
    {"NestingOfElseIfs", 15,
     [](int n) { InTurn(1, [n](const Tensor& x) { return ElseIf(x, n); }); }},
    {"NestingOfCheckpoints", 30, [](int n) { eval(NestedCheckpoints(Leaf(), n)); }},
    {"NestingOfSteps", 100, Nested<Step>},
    {"NestingOfScopes", 100, Nested<Scope>},
    {"VariablesOfEachLayer", 500,
     [](int n) {
       // Stored values, since only the longer backlog would be measured.
       const Parameters p;
       for (int i = 0; i < n; ++i)
         (p / i).get("weight", {}, [](const Shape&) { return tensor(1.0); });
       for (int i = 0; i < n; ++i) (p / i).trainable();
     }},
    {"VariablesOfAnOptimizer", 20,
     [](int n) {
       const Parameters p = Layers(n);
       optim::Adam adam(p.trainable(), {.max_norm = 1});
       adam.minimize(LossOf(p.trainable()));
       restore_training_state(training_state(p, adam), p, adam);
     }},
    {"VariablesOfABackwardPass", 50,
     [](int n) {
       const Variables all = Layers(n).trainable();
       for (int i = 0; i < 2; ++i) backward(LossOf(all), {.accumulate = true});
     }},
    {"WritesToAVariable", 200,
     [](int n) {
       Variable v(Leaf());
       Tensor total = zeros({2});
       for (int i = 0; i < n; ++i) total += (v += 1);
       gradient(sum(total), v);
     }},
    {"OperandsOfAnEinsum", 20, [](int n) { eval(einsum(ChainOfMatrices(n), Tensors(n, eye(2)))); }},
    {"OperandsOfAStack", 300,
     [](int n) {
       const Tensors xs = Leaves(n);
       gradients(sum(square(stack(xs))), xs);
     }},
    {"OperandsOfAVmap", 100,
     [](int n) {
       const Tensors xs = Leaves(n);
       gradients(sum(stack(vmap(MultiFunction([](const Tensors& es) { return es; }))(xs))), xs);
     }},
    {"OperandsOfAScan", 30,
     [](int n) {
       const Tensors xs = Leaves(n);
       const auto body = [](const Tensors&, Tensors states) {
         for (Tensor& state : states) state = tanh(state);
         return LoopResult{.states = states};
       };
       gradients(sum(stack(scan(body, {zeros({3})}, xs).states)), xs);
     }},
    {"OperandsOfACheckpoint", 100,
     [](int n) {
       const Tensors xs = Leaves(n);
       const MultiFunction each = [](Tensors es) {
         for (Tensor& e : es) e = tanh(e);
         return es;
       };
       gradients(sum(stack(checkpoint(each)(xs))), xs);
     }},
    {"PartsOfASplit", 200,
     [](int n) {
       const Tensor x = watch(ones({n}));
       Tensor total = zeros({1});
       for (const Tensor& part : split(x, n)) total += tanh(part);
       gradient(total, x);
     }},
    {"TensorsInSafetensors", 200, [](int n) { ThroughAFile(n, ".safetensors"); }},
    {"TensorsInAnNpz", 200, [](int n) { ThroughAFile(n, ".npz"); }},
};

}  // namespace

std::span<const Dimension> Dimensions() { return kDimensions; }

}  // namespace lull::test

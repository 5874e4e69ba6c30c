// A random program, run statement by statement on lull and on the naive evaluator side by side.
#pragma once

#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tests/random_programs/reference.h"
#include "tests/testing/testing.h"

namespace lull::test {

using Expected = ArrayOf<Scalar>;

struct Value {
  const Dims& shape() const { return expected.shape; }
  int rank() const { return expected.rank(); }

  Tensor tensor;
  Expected expected;
  std::string name;
};

struct State {
  Variable variable;
  // Its ids never change, so that a gradient sums over the reads of every version.
  Expected expected;
  std::string name;
};

// How many elements were compared, and how many of those within about 1,000 roundings.
struct Coverage {
  int64_t compared = 0, tight = 0;
};

class Program {
 public:
  // The structure depends on the first seed alone; data, scalars and indices on the second.
  Program(uint64_t structure_seed, uint64_t data_seed, DType dtype);
  ~Program();

  // Whether every read agreed. A failure lists the program.
  testing::AssertionResult Run(Coverage& coverage);

  // The rest is for statements.
  DType dtype() const { return dtype_; }
  Tape& tape() { return tape_; }

  // Choices of structure. Below gives 0 to n - 1.
  int Below(int64_t n);
  bool OneIn(int n) { return Below(n) == 0; }
  Dims AnyShape();
  // Choices of data. The floats are exact in f32.
  double Number(double low = -1.5, double high = 1.5);
  Array Data(const Dims& shape, double low = -1.5, double high = 1.5);

  // A held value of any type, most often a recent one, with at least that many axes.
  Value Any(int min_rank = 0);
  // The same in the program's float type.
  Value Float(int min_rank = 0);
  // A float of exactly that shape, and a value of any type that broadcasts with it.
  Value Shaped(const Dims& shape);
  Value Partner(const Dims& shape);
  Value NewInput(const Dims& shape);
  State& AnyVariable();

  // Names a result, and holds it unless it is too large to build on.
  Value Define(const std::string& text, Tensor tensor, Expected expected);
  void Note(const std::string& text) { listing_ += "  " + text + "\n"; }
  void Check(const Value& value);
  void CheckSeveral();
  void CheckGradients(const Value& y);
  void Drop();
  void OpenOrCloseStep();

 private:
  struct Held {
    Value value;
    size_t depth;  // The steps that were open when it was made.
  };

  Value AsFloat(Value value);
  void CloseStep();

  const DType dtype_;
  std::mt19937_64 structure_, data_;
  Tape tape_;
  Dims sizes_;  // Few, so that shapes often fit together.
  std::deque<Step> steps_;
  std::vector<Held> held_, watched_;
  std::vector<State> variables_;
  int names_ = 0;
  std::string listing_, failure_;
  Coverage coverage_;
};

struct Statement {
  int weight;  // How often it is chosen.
  void (*run)(Program&);
};
std::span<const Statement> Statements();

}  // namespace lull::test

// A random program, run statement by statement on lull and on the naive evaluator side by side.
//
// To add an op, write a statement that picks operands and gives Define both lull's result and the
// naive one, and list it at the end of its file. Draw whatever a plan may depend on from Below, and
// whatever it must not from Number and Data.
#pragma once

#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <string>
#include <variant>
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

// What differs between the runs of one program.
struct Variation {
  uint64_t data;   // Seeds its data, scalars and indices.
  uint64_t sizes;  // Seeds the sizes of its inputs.
  int twist;       // Shifts its attributes.
};

inline Tensor Indices(const Dims& positions) { return from_data(positions, {positions.size()}); }
inline Expected Exactly(const Array& x) {
  return Generate(x.shape, [&](const Dims& i) { return Exact(x.at(i)); });
}

class Program {
 public:
  Program(DType dtype, const Variation& variation);
  ~Program();

  // Each seed makes one statement, out of whatever values are held. If a read disagrees, it returns
  // that and a listing, and else nothing.
  std::string Run(std::span<const uint64_t> seeds, Coverage& coverage);

  // The rest is for statements.
  DType dtype() const { return dtype_; }
  Tape& tape() { return tape_; }

  // Choices of structure. Below gives 0 to n - 1.
  int Below(int64_t n);
  bool OneIn(int n) { return Below(n) == 0; }
  // For what changes no shape, such as the axis of a softmax.
  int Attribute(int n) { return (Below(n) + variation_.twist) % n; }
  Dims AnyShape();
  // Choices of data. The floats are exact in f32.
  double Number(double low = -1.5, double high = 1.5);
  Array Data(const Dims& shape, double low = -1.5, double high = 1.5);
  Dims Positions(int64_t count, int64_t low, int64_t stop);

  // A held value of any type, most often a recent one, with at least that many axes.
  Value Any(int min_rank = 0);
  // The same in the program's float type.
  Value Float(int min_rank = 0);
  Value Matrix();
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
  // A step or a scope.
  void OpenOrClose();
  void AwaitFutures();

  std::vector<Future> futures;

 private:
  struct Held {
    Value value;
    size_t depth;  // The steps that were open when it was made.
  };

  Value AsFloat(Value value);
  void Close();
  void Reseed(uint64_t seed);

  const DType dtype_;
  const Variation variation_;
  std::mt19937_64 structure_, data_;
  Tape tape_;
  Dims sizes_;  // Few, so that shapes often fit together.
  std::deque<std::variant<Step, Scope>> open_;
  size_t steps_ = 0;  // Of those.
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
std::span<const Statement> Arithmetic();
std::span<const Statement> Arrangement();
std::span<const Statement> Layers();
std::span<const Statement> Transforms();
std::span<const Statement> Effects();
std::span<const Statement> Failures();

}  // namespace lull::test

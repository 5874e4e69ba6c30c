// An instruction as rules see it, with the means to append more after it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "graph/program/program.h"

namespace lull::graph {

class Value {
 public:
  // Empty: no value, or a derivative of zero.
  Value() = default;
  Value(Program& program, Id id) : program_(&program), id_(id) {}

  explicit operator bool() const { return program_ != nullptr; }
  Id id() const { return id_; }
  Program& program() const { return *program_; }

  // These copy, since appending moves the program's arrays.
  Instruction instruction() const { return program_->instructions[id_]; }
  Type type() const { return program_->TypeOf(id_); }
  Shape shape() const { return program_->TypeOf(id_).shape; }
  DType dtype() const { return program_->TypeOf(id_).dtype; }
  Op op() const { return instruction().op; }
  Attribute attribute() const { return instruction().attribute; }
  template <class T>
  T Attr() const {
    return program_->Attr<T>(id_);
  }
  // Operand i.
  Value operator[](int i) const { return {*program_, program_->OperandsOf(id_)[i]}; }

  // A scalar of this value's type.
  Value Constant(double number) const;
  bool IsConstant(double number) const;

 private:
  Program* program_ = nullptr;
  Id id_ = kNone;
};

// The result is tracked if it is a float and an operand is tracked.
Value Emit(Op op, std::initializer_list<Value> operands, Attribute attribute = {});
Value Emit(Op op, const Type& type, std::initializer_list<Value> operands, Attribute attribute = {},
           int32_t argument = kNone);
Value Emit(Op op, const Type& type, Values operands, Attribute attribute = {},
           int32_t argument = kNone);
// One of those of a kernel with several.
Value ResultOf(Value kernel, int number);

// The number of an argument that has these bits in every run.
int32_t ConstantArgument(Program& program, uint64_t bits);
Value Fill(Program& program, const Type& type, double number);
// The i64 numbers from 0 on, in that shape.
Value Iota(Program& program, const Shape& shape);
// It must be replaced, or dead, by the time that the program is simplified.
Value Placeholder(Program& program, const Type& type);
// Aliases of x: one without a derivative, and one that is a new leaf for derivatives.
Value Untracked(Value x);
Value Tracked(Value x);
// An alias of x, as it passes from one op of the API to another.
Value Marked(Value x, DebugLevel debug, DeviceIndex device, Id blamed);

// These return x itself where nothing changes.
Value CastTo(Value x, DType dtype);
Value ReshapeTo(Value x, const Shape& shape);
// The same, but of what x is a reshape of, if it is one.
Value Reshaped(Value x, const Shape& shape);
Value BroadcastTo(Value x, const Shape& shape);
Value MoveAxis(Value x, int from, int to);
// The transpose of BroadcastTo.
Value SumTo(Value x, const Shape& shape);
// Whether any of the flags that SumTo would add up is set.
Value AnyTo(Value flags, const Shape& shape);

Value SliceOf(Value x, int axis, int64_t start, int64_t count);
Value Concat(Values parts, int axis);
// Where y starts, if it is a slice with a step of 1 that starts there in every run.
std::optional<int64_t> FixedStart(const Program& program, Id y);
// Whether those are slices of one value that make it up, in that order.
bool MakeUpOneValue(const Program& program, std::span<const Id> slices, int axis);

#define LULL_VALUE_OPERATOR(symbol, op)                                              \
  inline Value operator symbol(Value a, Value b) { return Emit(op, {a, b}); }        \
  inline Value operator symbol(Value a, double b) { return a symbol a.Constant(b); } \
  inline Value operator symbol(double a, Value b) { return b.Constant(a) symbol b; }
LULL_VALUE_OPERATOR(+, Op::kAdd)
LULL_VALUE_OPERATOR(-, Op::kSubtract)
LULL_VALUE_OPERATOR(*, Op::kMultiply)
LULL_VALUE_OPERATOR(/, Op::kDivide)
LULL_VALUE_OPERATOR(==, Op::kEqual)
LULL_VALUE_OPERATOR(<, Op::kLess)
LULL_VALUE_OPERATOR(<=, Op::kLessEqual)
#undef LULL_VALUE_OPERATOR

inline Value operator-(Value x) { return Emit(Op::kNegate, {x}); }
inline Value operator~(Value x) { return Emit(Op::kNot, {x}); }
inline Value Where(Value condition, Value a, Value b) {
  return Emit(Op::kWhere, {condition, a, b});
}

}  // namespace lull::graph

// What flows along a model's edges. A few numbers that follow from constants and shapes alone stay
// on the host, so that arithmetic on shapes records nothing and never flushes.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "onnx/format/basics.h"

namespace lull::onnx::detail {

// It holds any i64 and any f64. An integer that is NaN is a size that an export leaves open.
using Exact = long double;
inline constexpr int64_t kMaxKnown = 64;

struct Known {
  Ints shape;
  DType dtype;
  std::vector<Exact> elements;
};

class Value;
using Values = std::vector<Value>;

class Value {
 public:
  Value() = default;                                    // An optional input that is left out.
  Value(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  explicit Value(Known known) : numbers_(std::make_shared<const Known>(std::move(known))) {}
  explicit Value(Values items) : items_(std::make_shared<const Values>(std::move(items))) {}
  // On the host if it is small. It must be stored.
  static Value Constant(const Tensor& tensor);
  static Value Scalar(Exact number, DType dtype) { return Value(Known{{}, dtype, {number}}); }
  // A weight's current value. Where an op needs sizes or scales, it still reads the constant's.
  Value With(Tensor current) const;

  bool defined() const { return tensor_.defined() || numbers_ != nullptr || items_ != nullptr; }
  // Null unless it is on the host alone.
  const Known* known() const { return tensor_.defined() ? nullptr : numbers_.get(); }
  bool is_number() const { return known() != nullptr && numbers_->shape.empty(); }

  // These throw ValueError if it is left out, or of the other kind.
  const Values& items() const;
  Tensor tensor() const;
  DType dtype() const;
  int rank() const;
  // In [0, rank + added). Throws ShapeError.
  int axis(int64_t given, int added = 0) const;
  int64_t size(int axis) const;
  Ints shape() const;
  // With `unknown` for a size that an export leaves open.
  Ints open_shape() const;

  // These read a tensor. The second two throw ShapeError unless there is one element.
  Ints integers() const;
  std::vector<double> floats() const;
  int64_t integer() const;
  double number() const;

 private:
  const Known& Closed() const;

  Tensor tensor_;
  std::shared_ptr<const Known> numbers_;
  std::shared_ptr<const Values> items_;
};

// An operand for lull's ops. A known scalar is a host number, which suits any float beside it.
class Weak {
 public:
  explicit Weak(const Value& value);
  operator Operand() const;  // NOLINT(google-explicit-constructor)

 private:
  Tensor tensor_;
  Exact number_ = 0;
  DType dtype_;
};

// These keep a known value on the host.
Value Reshaped(const Value& x, const Ints& shape);
Value Broadcast(const Value& x, const Ints& shape);
Value Transposed(const Value& x, const Ints& order);
// The elements must all exist.
Value Sliced(const Value& x, int axis, int64_t start, int64_t count, int64_t step = 1);
Value Taken(const Value& x, const Value& indices, int axis);
Value Joined(const Values& parts, int axis);
// The function of each set of elements, as that type. It is undefined unless all operands are known
// and the results fit.
using HostFunction = Exact (*)(const Exact* x);
Value OnHost(const Values& operands, DType dtype, HostFunction function);

// NumPy's rule. Throws ShapeError.
Ints JointShape(Ints a, Ints b);
// An index for those parts of one axis.
Tensor Along(const Tensor& x, int axis, const Slice& slice);

}  // namespace lull::onnx::detail

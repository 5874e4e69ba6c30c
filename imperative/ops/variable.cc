#include "imperative/core/complex.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"

namespace lull {

using namespace internal;

namespace {

VariableState& Inspect(const Variable& variable, const char* name, Location location) {
  const Call call(name, location);
  return StateOf(variable);
}

Tensor CurrentOrUndefined(const Variable& variable) {
  return variable.defined() ? Wrap(StateOf(variable).Current()) : Tensor();
}

void Write(const Variable& variable, const std::function<Tensor(const Tensor& current)>& next) {
  VariableState& state = StateOf(variable);
  const NoGrad no_grad;
  state.Write([&](Node* current) {
    const graph::Override on(graph::modes.device, current->device);
    const Tensor value = next(Wrap(Handle(current)));
    const Type& type = NodeOf(value)->type;
    if (type != state.type()) {
      Fail<ShapeError>("the variable ", state.name(), state.name().empty() ? "" : " ", "is ",
                       state.type().dtype, " ", state.type().shape, ", but the value is ",
                       type.dtype, " ", type.shape);
    }
    // Such a version has no earlier one to fall back on.
    if (QuantizedOf(NodeOf(value)) != nullptr && graph::tracing.body == 0) eval(value);
    return Handle(NodeOf(value));
  });
}

Variable& Update(const char* name, Variable& variable, Tensor (*op)(Operand, Operand),
                 const Operand& operand) {
  const Call call(name, operand.location());
  Write(variable, [&](const Tensor& current) {
    const Tensor result = op(current, operand);
    return KindOf(DTypeOf(result)) == KindOf(DTypeOf(current)) ? Cast(result, DTypeOf(current))
                                                               : result;
  });
  return variable;
}

}  // namespace

Input::Input(const Variable& variable, Location location)
    : variable_(&variable), version_(CurrentOrUndefined(variable)), location_(location) {}

Operand::Operand(const Variable& variable, Location location)
    : version_(CurrentOrUndefined(variable)), location_(location) {}

Operand::Operand(double real, double imaginary, Location location)
    : location_(location), is_complex_number_(true) {
  const Call call("complex", location, Device::cpu());
  version_ = Joined({Convert(real, f64), Convert(imaginary, f64)});
}

Variable::Variable(const Tensor& initial, bool trainable, Location location) {
  const Call call("Variable", location);
  state_ = VariableState::Create(NodeOf(initial), trainable, "");
}

const std::string& Variable::name(Location location) const {
  return Inspect(*this, "name", location).name();
}

const Shape& Variable::shape(Location location) const {
  return Inspect(*this, "shape", location).type().shape;
}

DType Variable::dtype(Location location) const {
  return Inspect(*this, "dtype", location).type().dtype;
}

uint64_t Variable::version(Location location) const {
  return Inspect(*this, "version", location).version();
}

bool Variable::trainable(Location location) const {
  return Inspect(*this, "trainable", location).trainable();
}

void Variable::set_trainable(bool trainable, Location location) {
  const Call call("set_trainable", location);
  StateOf(*this).SetTrainable(trainable);
}

Tensor Variable::value(Location location) const {
  return Wrap(Inspect(*this, "value", location).Current());
}

Variable::operator Tensor() const { return value({}); }

Tensor Variable::operator[](const Index& index) const { return CurrentOrUndefined(*this)[index]; }

Tensor Variable::operator[](std::initializer_list<Index> indices) const {
  return CurrentOrUndefined(*this)[indices];
}

Tensor Variable::grad(Location location) const {
  graph::SizeTrace::NotePeek();
  const VariableState& state = Inspect(*this, "grad", location);
  const Tensor sum = Wrap(state.grad());
  return sum.defined() ? sum.to(state.type().dtype, location) : sum;
}

void Variable::clear_grad(Location location) {
  Inspect(*this, "clear_grad", location).UpdateGrad([](Node*, auto&) { return Handle(); });
}

void Variable::assign(const Tensor& value, Location location) {
  const Call call("assign", location);
  Write(*this, [&](const Tensor&) { return value; });
}

void Variable::scatter_assign(const Tensor& rows, const Tensor& values, Location location) {
  const Call call("scatter_assign", location);
  Write(*this, [&](const Tensor& x) { return Scatter(Op::kScatterAssign, x, rows, values, 0); });
}

void Variable::scatter_add(const Tensor& rows, const Tensor& values, Location location) {
  const Call call("scatter_add", location);
  Write(*this, [&](const Tensor& x) { return Scatter(Op::kScatterAdd, x, rows, values, 0); });
}

Variable& operator+=(Variable& a, Operand b) { return Update("operator+=", a, operator+, b); }
Variable& operator-=(Variable& a, Operand b) { return Update("operator-=", a, operator-, b); }
Variable& operator*=(Variable& a, Operand b) { return Update("operator*=", a, operator*, b); }
Variable& operator/=(Variable& a, Operand b) { return Update("operator/=", a, operator/, b); }

}  // namespace lull

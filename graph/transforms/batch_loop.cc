#include "graph/transforms/batch_loop.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/transforms/mapper.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

Value Largest(Value x) { return ReshapeTo(Emit(Op::kMax, {x}, AxisSet{0}), {}); }

Value Moved(Value x, DeviceIndex from, DeviceIndex to) {
  return from == to ? x : Emit(Op::kTransfer, {x}, Route{from, to});
}

// Both values have the elements' axis, or `otherwise` is a scalar.
Value WhereActive(Value active, Value x, Value otherwise) {
  const Shape ones = ToShape(kernels::Dims(x.shape().rank(), 1));
  return Where(ReshapeTo(active, WithSize(ones, 0, active.shape()[0])), x, otherwise);
}

// A stack that only goes to another loop stays as that likes it, and so needs no unused rows.
Value RowsFirst(Value sequence) {
  const bool is_stack = sequence.op() == Op::kTranspose && sequence[0].op() == Op::kStack &&
                        sequence.instruction().input == kNone;
  const Value swapped = MoveAxis(sequence, 0, 1);
  return is_stack && swapped.attribute() == sequence.attribute() ? sequence[0] : swapped;
}

}  // namespace

class BatchedLoop::Builder {
 public:
  Builder(Mapper& outer, Value original, BatchedLoop& result)
      : outer_(outer),
        program_(original.program()),
        parts_(LoopAt(program_, original.id())),
        region_(RegionOf(program_, outer.all().free, parts_, parts_.computed())),
        result_(result) {}

  LoopOp<Id> Run() && {
    FindVarying();
    const bool masked =
        Varies(parts_.count) || (!parts_.test.empty() && varying_.contains(parts_.test[0]));
    batched_ = {.index = parts_.index,
                .count = Outside(parts_.count).id(),
                .reverse = parts_.reverse,
                .device = parts_.device};
    for (const Id id : region_.captured) inputs_.emplace_back(id, Outside(id));
    inputs_.emplace_back(parts_.index, At(parts_.index));
    for (const auto& [placeholder, first, next] : parts_.states) {
      const Value own = Rebind(placeholder, masked || varying_.contains(placeholder));
      result_.states_[placeholder] = own;
      batched_.states.push_back({own.id(), BroadcastTo(Outside(first), own.shape()).id(), kNone});
    }
    for (const auto& [placeholder, sequence] : parts_.items) {
      const Value rows = Varies(sequence) ? RowsFirst(Outside(sequence)) : Outside(sequence);
      batched_.items.push_back({Rebind(placeholder, Varies(sequence)).id(), rows.id()});
    }
    Mapper& plain = MapperFor([](Value x) { return x; });
    for (const Id test : parts_.test) batched_.test = {plain.CopyOf(test).id()};
    result_.body_ = masked ? &Mask() : &plain;
    for (size_t i = 0; i < parts_.states.size(); ++i) {
      const Value own = At(batched_.states[i].placeholder);
      const Value next = BroadcastTo(result_.body_->CopyOf(parts_.states[i].next), own.shape());
      batched_.states[i].next = (masked ? WhereActive(result_.active_, next, own) : next).id();
    }
    for (const Id output : parts_.outputs)
      batched_.outputs.push_back(result_.body_->CopyOf(output).id());
    return std::move(batched_);
  }

 private:
  Value At(Id id) const { return {program_, id}; }
  Value Outside(Id id) const { return outer_.CopyOf(id); }
  bool Varies(Id id) const { return Outside(id).shape().rank() != At(id).shape().rank(); }

  void FindVarying() {
    const auto has = [&](Id id) { return varying_.contains(id); };
    for (const Id id : region_.captured) {
      if (Varies(id)) varying_.insert(id);
    }
    for (const auto& item : parts_.items) {
      if (Varies(item.sequence)) varying_.insert(item.placeholder);
    }
    for (bool grows = true; std::exchange(grows, false);) {
      for (const Id id : region_.members) {
        if (std::ranges::any_of(program_.OperandsOf(id), has)) varying_.insert(id);
      }
      for (const auto& [placeholder, first, next] : parts_.states) {
        if (Varies(first) || has(next)) grows |= varying_.insert(placeholder).second;
      }
    }
  }

  Value Rebind(Id placeholder, bool varies) {
    Type type = At(placeholder).type();
    if (varies) type.shape = WithAxis(type.shape, 0, outer_.count());
    CheckShape(type.shape);
    return inputs_.emplace_back(placeholder, LoopPlaceholder(program_, type)).second;
  }

  // For a body that takes each varying input through that function.
  template <class Take>
  Mapper& MapperFor(const Take& take) {
    Mapper& mapper = outer_.Inner();
    for (const auto& [id, value] : inputs_) {
      mapper.Bind(id, value.shape().rank() != At(id).shape().rank() ? take(value) : value);
    }
    return mapper;
  }

  Value AddState(DType dtype, double first) {
    const Type type{{outer_.count()}, dtype};
    const Value state = LoopPlaceholder(program_, type);
    batched_.states.push_back({state.id(), Fill(program_, type, first).id(), kNone});
    return state;
  }

  Mapper& Mask() {
    Value& active = result_.active_;
    // A loop with a test has the same count for all.
    if (parts_.test.empty()) {
      const Value counts = At(batched_.count);
      active = At(parts_.index) < Moved(counts, kHost, parts_.device);
      batched_.count = Largest(counts).id();
    } else {
      active = Emit(Op::kAnd, {AddState(boolean, 1), At(batched_.test[0])});
      batched_.states.back().next = active.id();
      batched_.test = {(0 < Largest(CastTo(active, i32))).id()};
    }
    result_.counter_ = AddState(i64, 0);
    batched_.states.back().next = (result_.counter_ + CastTo(active, i64)).id();
    const Value own = Iota(program_, {outer_.count()});
    const Value sources = Where(active, own, Largest(Where(active, own, own.Constant(0))));
    return MapperFor([&](Value x) { return Emit(Op::kTake, {x, sources}, TakeAxes{}); });
  }

  Mapper& outer_;
  Program& program_;
  const LoopOp<Id> parts_;
  const Region region_;
  BatchedLoop& result_;
  HashSet<Id> varying_;
  std::vector<std::pair<Id, Value>> inputs_;  // The body's inputs, and what stands for each.
  LoopOp<Id> batched_;
};

BatchedLoop::BatchedLoop(Mapper& outer, Value original) {
  loop_ = EmitLoop(original.program(), Builder(outer, original, *this).Run(), RowsOf(original));
}

Value BatchedLoop::ResultFor(Value result) const {
  if (result.op() == Op::kFinal) return Final(loop_, states_.at(result[1].id()));
  if (result.op() == Op::kIterations) {
    if (!active_) return Iterations(loop_);
    return Moved(Final(loop_, counter_), LoopAt(loop_.program(), loop_.id()).device, kHost);
  }
  Value each = body_->CopyOf(result[1].id());
  if (active_) {
    const Value all = BroadcastTo(each, WithAxis(result[1].shape(), 0, body_->count()));
    each = WhereActive(active_, all, each.Constant(0));
  }
  const Type type{WithAxis(each.shape(), 0, result.shape()[0]), each.dtype()};
  const Value stack = Emit(Op::kStack, type, {loop_, each});
  return type.shape.rank() == result.shape().rank() ? stack : MoveAxis(stack, 0, 1);
}

}  // namespace lull::graph

#include <array>
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/lowering/lowering.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using kernels::View;

class Resolver {
 public:
  Resolver(const Program& source, std::span<const Order> orders) : layout_{EmptyLike(source)} {
    layout_.views.reserve(source.size());
    std::vector<Id> renamed(source.size());
    std::vector<Id> operands;
    HashMap<Id, Type> joined_types;  // By kernel.
    for (Id id = 0; id < source.size(); ++id) {
      if (source.instructions[id].op == Op::kJoinedResults)
        joined_types[source.OperandsOf(id)[0]] = source.TypeOf(id);
    }
    for (Id id = 0; id < source.size(); ++id) {
      const OpRules& rules = source.RulesAt(id);
      if (rules.kind == OpKind::kResult) {
        renamed[id] = PlaceResult(source, id, renamed[source.OperandsOf(id)[0]], orders[id]);
        continue;
      }
      operands.clear();
      for (const Id operand : source.OperandsOf(id)) {
        operands.push_back(
            rules.kind == OpKind::kKernel
                ? Readable(renamed[operand], rules, static_cast<int>(operands.size()))
                : renamed[operand]);
      }
      renamed[id] = rules.kind == OpKind::kView
                        ? AddView(source.instructions[id], source.TypeOf(id), operands[0])
                        : Add(source.instructions[id], source.TypeOf(id), operands, orders[id]);
      if (rules.result_types != nullptr)
        AddResults(renamed[id], joined_types.contains(id)
                                    ? std::vector{joined_types[id]}
                                    : rules.result_types(Value(program(), renamed[id])));
    }
    for (const Id output : source.outputs) {
      const Id id = renamed[output];
      program().outputs.push_back(IsWholeBuffer(id) ? id : Copy(id));
    }
  }

  PlacedProgram Take() && { return std::move(layout_); }

 private:
  Program& program() { return layout_.program; }

  Id Add(const Instruction& instruction, const Type& type, std::span<const Id> operands,
         Order order = kRowMajor) {
    const Id id = program().Append(instruction, type, operands);
    layout_.orders.push_back(order);
    layout_.views.push_back({{.slot = id},
                             type.dtype,
                             instruction.op == Op::kFill ? kernels::Dims(type.shape.rank())
                                                         : StridesIn(type.shape, order)});
    return id;
  }

  // A kernel writes all its results, used or not.
  void AddResults(Id kernel, const std::vector<Type>& types) {
    for (int64_t number = 0; const Type& type : types) {
      Add({.op = Op::kResult,
           .attribute = Number{number++},
           .from = program().instructions[kernel].from},
          type, std::array{kernel});
    }
  }

  // Nothing has read it yet, so it can still take its order.
  Id PlaceResult(const Program& source, Id id, Id kernel, Order order) {
    const Instruction& result = source.instructions[id];
    const Id slot = kernel + 1 +
                    (result.op == Op::kResult ? static_cast<Id>(source.Attr<Number>(id).value) : 0);
    if (!placed_.insert(slot).second) return slot;
    program().instructions[slot].op = result.op;
    program().instructions[slot].attribute = result.attribute;
    layout_.orders[slot] = order;
    layout_.views[slot].strides = StridesIn(source.TypeOf(id).shape, order);
    return slot;
  }

  Id AddView(const Instruction& instruction, const Type& type, Id operand) {
    const Id id = Add(instruction, type, std::array{operand});
    View view = layout_.views[operand];
    if (!RulesOf(instruction.op).view(Value(program(), id), view)) {
      program().operands.pop_back();
      program().instructions.pop_back();
      layout_.views.pop_back();
      layout_.orders.pop_back();
      return AddView(instruction, type, Copy(operand));
    }
    layout_.views[id] = std::move(view);
    return id;
  }

  Id Copy(Id id, Order order = kRowMajor) {
    const auto [entry, is_new] = copies_.try_emplace({id, order.word()});
    if (is_new) {
      entry->second = Add({.op = Op::kCopy, .from = program().instructions[id].from},
                          Type(program().TypeOf(id)), std::array{id}, order);
    }
    return entry->second;
  }

  Id Readable(Id id, const OpRules& reader, int i) {
    const Shape& shape = program().TypeOf(id).shape;
    const View& view = layout_.views[id];
    const Order order = reader.order(reader.op, i);
    return (reader.accepts != nullptr ? reader.accepts(i, shape, view)
                                      : IsDense(shape, view, order))
               ? id
               : Copy(id, order);
  }

  bool IsWholeBuffer(Id id) {
    const Id slot = layout_.SlotOf(id);
    const Type& type = program().TypeOf(id);
    return program().instructions[slot].op != Op::kFill && IsDense(type.shape, layout_.views[id]) &&
           type.size() == program().TypeOf(slot).size();
  }

  PlacedProgram layout_;
  HashSet<Id> placed_;                          // The results that have been given their order.
  HashMap<std::pair<Id, int64_t>, Id> copies_;  // By source and order.
};

}  // namespace

PlacedProgram LayOut(const Program& program) {
  return Resolver(program, ChooseOrders(program)).Take();
}

std::vector<bool> OutputSlots(const PlacedProgram& layout) {
  std::vector<bool> is_output(layout.program.size());
  for (const Id output : layout.program.outputs) is_output[layout.SlotOf(output)] = true;
  return is_output;
}

}  // namespace lull::graph

#include <array>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/shapes.h"
#include "graph/value.h"
#include "kernels/hash_map.h"

namespace lull::graph {
namespace {

using kernels::View;

class Resolver {
 public:
  Resolver(const Program& source, std::span<const Order> orders) : layout_{EmptyLike(source)} {
    layout_.views.reserve(source.size());
    std::vector<Id> renamed(source.size());
    std::vector<Id> operands;
    for (Id id = 0; id < source.size(); ++id) {
      const OpRules& rules = source.RulesAt(id);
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
    }
    for (const Id output : source.outputs) {
      const Id id = renamed[output];
      program().outputs.push_back(IsWholeBuffer(id) ? id : Copy(id));
    }
  }

  Layout Take() && { return std::move(layout_); }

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

  Layout layout_;
  HashMap<std::pair<Id, int64_t>, Id> copies_;  // By source and order.
};

}  // namespace

Layout LayOut(const Program& program) { return Resolver(program, ChooseOrders(program)).Take(); }

std::vector<bool> OutputSlots(const Layout& layout) {
  std::vector<bool> is_output(layout.program.size());
  for (const Id output : layout.program.outputs) is_output[layout.SlotOf(output)] = true;
  return is_output;
}

}  // namespace lull::graph

#include <array>
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/lowering/lowering.h"
#include "graph/lowering/pieces.h"
#include "graph/program/fusibility.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using kernels::View;

class Resolver {
 public:
  explicit Resolver(Program& source)
      : source_(source),
        orders_(ChooseOrders(source)),
        plans_(PlanPieces(source)),
        renamed_(source.size(), kNone),
        layout_{EmptyLike(source)} {
    layout_.views.reserve(source.size());
    for (Id id = 0; id < source.size(); ++id) {
      if (source.instructions[id].op == Op::kJoinedResults)
        joined_types_[source.OperandsOf(id)[0]] = source.TypeOf(id);
    }
    for (Id id = 0; id < source.size(); ++id) {
      if (plans_.empty() || !plans_[id].has_pieces || !PlaceInPieces(id)) renamed_[id] = Place(id);
    }
    for (const Id output : source.outputs) {
      const Id id = Whole(output);
      program().outputs.push_back(IsWholeBuffer(id) ? id : Copy(id));
    }
  }

  PlacedProgram Take() && { return std::move(layout_); }

 private:
  Program& program() { return layout_.program; }

  Id Place(Id id) {
    const OpRules& rules = source_.RulesAt(id);
    const Instruction& instruction = source_.instructions[id];
    const Type& type = source_.TypeOf(id);
    if (instruction.op == Op::kIota)
      return Add({.op = Op::kIndex, .from = instruction.from}, type, {});
    if (rules.kind == OpKind::kResult) return PlaceResult(id, renamed_[source_.OperandsOf(id)[0]]);
    absl::InlinedVector<Id, 4> operands;
    for (const Id operand : source_.OperandsOf(id)) {
      const bool from_memory =
          rules.kind == OpKind::kKernel || (instruction.op == Op::kLookUp && operands.empty());
      operands.push_back(from_memory
                             ? Readable(Whole(operand), rules, static_cast<int>(operands.size()))
                             : Whole(operand));
    }
    if (rules.kind == OpKind::kView) return AddView(instruction, type, operands[0]);
    const Id placed = Add(instruction, type, operands, orders_[id]);
    if (rules.result_types != nullptr)
      AddResults(placed, joined_types_.contains(id) ? std::vector{joined_types_[id]}
                                                    : rules.result_types(Value(program(), placed)));
    return placed;
  }

  // Returns false for a view that its operand's pieces cannot express.
  bool PlaceInPieces(Id id) {
    const bool is_view = source_.RulesAt(id).kind == OpKind::kView;
    std::vector<Pieces> operands;
    for (const Id operand : source_.OperandsOf(id)) {
      const auto found = pieces_.find(operand);
      const bool has_few =
          found != pieces_.end() && (is_view || found->second.size() <= kMaxPieces);
      if (is_view && !has_few) return false;
      const Id whole = has_few ? kNone : InMemory(Whole(operand));
      operands.push_back(has_few ? found->second : Pieces{{layout_.views[whole]}});
    }
    Pieces pieces = PiecesOf(Value(source_, id), operands);
    if (pieces.empty()) return false;
    pieces_[id] = std::move(pieces);
    if (!plans_[id].passes_on || plans_[id].first_loop != kNone) Whole(id);
    if (!plans_[id].passes_on) pieces_.erase(id);
    return true;
  }

  // The instruction that has its value. One in pieces gets a load of those, for the first loop that
  // reads it.
  Id Whole(Id id) {
    if (renamed_[id] != kNone) return renamed_[id];
    const Type& type = source_.TypeOf(id);
    const Provenance from = source_.instructions[id].from;
    std::vector<Id> operands;
    for (const Piece& piece : pieces_[id]) {
      for (const auto& [index, length] : piece.bounds) {
        const Id bound = operands.emplace_back(Add(
            {.op = Op::kBound, .attribute = Number{length}, .from = from}, {type.shape, i64}, {}));
        layout_.views[bound] = index;
        layout_.views[bound].address.slot = bound;
      }
      operands.push_back(
          Add({.op = Op::kWindow, .from = from}, type, std::array{piece.view.address.slot}));
      layout_.views.back() = piece.view;
    }
    const Id loop = plans_[id].passes_on ? plans_[id].first_loop : kNone;
    const bool joins = loop != kNone && DomainOf(source_, loop) == type.shape;
    return renamed_[id] = Add({.op = Op::kPieces, .from = from}, type, operands,
                              joins ? orders_[loop] : kRowMajor);
  }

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
  Id PlaceResult(Id id, Id kernel) {
    const Program& source = source_;
    const Order order = orders_[id];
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
    const Order order = reader.order(reader.op, i, shape.rank());
    const bool suits =
        reader.accepts != nullptr ? reader.accepts(i, shape, view) : IsDense(shape, view, order);
    return suits && !IsIndex(program().instructions[view.address.slot].op) ? id : Copy(id, order);
  }

  // Code reads all the pieces of an operand in one way, so none may be an index.
  Id InMemory(Id id) {
    return IsIndex(program().instructions[layout_.SlotOf(id)].op) ? Copy(id) : id;
  }

  bool IsWholeBuffer(Id id) {
    const Id slot = layout_.SlotOf(id);
    const Type& type = program().TypeOf(id);
    return !HasNoMemory(program().instructions[slot].op) &&
           IsDense(type.shape, layout_.views[id]) && type.size() == program().TypeOf(slot).size();
  }

  Program& source_;
  // By the source's instruction.
  const std::vector<Order> orders_;
  const std::vector<PiecePlan> plans_;
  std::vector<Id> renamed_;
  HashMap<Id, Pieces> pieces_;
  HashMap<Id, Type> joined_types_;  // By kernel.
  PlacedProgram layout_;
  HashSet<Id> placed_;                          // The results that have been given their order.
  HashMap<std::pair<Id, int64_t>, Id> copies_;  // By source and order.
};

}  // namespace

PlacedProgram LayOut(Program program) { return Resolver(program).Take(); }

std::vector<bool> OutputSlots(const PlacedProgram& layout) {
  std::vector<bool> is_output(layout.program.size());
  for (const Id output : layout.program.outputs) is_output[layout.SlotOf(output)] = true;
  return is_output;
}

}  // namespace lull::graph

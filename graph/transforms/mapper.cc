#include "graph/transforms/mapper.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "graph/transforms/splice.h"

namespace lull::graph {

void Mapper::Bind(Id placeholder, Value value) {
  mapped_[placeholder] = value.id();
  first_ = std::min(first_, placeholder);
  binds_only_placeholders_ &= program_.instructions[placeholder].op == Op::kPlaceholder;
}

std::vector<Id> Mapper::Map(std::span<const Id> ids) {
  MapAncestors(ids);
  std::vector<Id> results;
  for (const Id id : ids) {
    const Value value(program_, Lookup(id));
    results.push_back(count_
                          ? BroadcastTo(value, WithAxis(program_.TypeOf(id).shape, 0, *count_)).id()
                          : value.id());
  }
  return results;
}

Value Mapper::CopyOf(Id id) {
  MapAncestors({&id, 1});
  return {program_, Lookup(id)};
}

Mapper& Mapper::Inner() {
  Mapper& inner = all_.Add(program_, count_, chunk_);
  inner.binds_only_placeholders_ = false;
  inner.outer_ = this;
  inner.first_ = first_;
  return inner;
}

void Mapper::MapAncestors(std::span<const Id> ids) {
  const Provenance outer = program_.build.appending;
  for (const Id id : UnmappedAncestors(ids)) {
    Batch x{.y = Value(program_, id), .count = count_.value_or(0), .chunk = chunk_};
    if (x.y.op() == Op::kPlaceholder && outer_ != nullptr) mapped_[id] = outer_->CopyOf(id).id();
    bool changes = false;
    for (const Id operand : program_.OperandsOf(id)) {
      changes |= x.operands.emplace_back(program_, Lookup(operand)).id() != operand;
    }
    if (!changes) continue;
    program_.build.appending = x.y.instruction().from;
    program_.build.appending.debug = DebugLevel::kOff;
    const Value copy = Copy(x);
    mapped_[id] = copy.id();
    if (copy.op() == Op::kCustom && x.y.op() == Op::kCustom) all_.originals[copy.id()] = {id, this};
  }
  program_.build.appending = outer;
}

Id Mapper::Lookup(Id id) const { return id < first_ ? id : mapped_.at(id); }

// Without this, each of many vmaps in turn would search all those before it.
bool Mapper::MayChange(Id id) const {
  if (program_.instructions[id].input != kNone) return false;
  const auto is_bound = [&](Id placeholder) {
    const auto found = mapped_.find(placeholder);
    return found != mapped_.end() && found->second != placeholder;
  };
  return !binds_only_placeholders_ || std::ranges::any_of(all_.free.Of(program_, id), is_bound);
}

// In the program's order, which later passes keep.
std::vector<Id> Mapper::UnmappedAncestors(std::span<const Id> ids) {
  std::vector<Id> found;
  for (std::vector<Id> stack(ids.begin(), ids.end()); !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (id < first_ || !mapped_.try_emplace(id, id).second) continue;
    if (!MayChange(id)) continue;
    found.push_back(id);
    const std::span<const Id> operands = program_.OperandsOf(id);
    stack.insert(stack.end(), operands.begin(), operands.end());
  }
  std::ranges::sort(found);
  return found;
}

Value Mapper::Copy(const Batch& x) {
  const Instruction instruction = x.y.instruction();
  const bool of_loop = instruction.op == Op::kLoop || IsLoopResult(instruction.op);
  const auto varies = [&](int i) { return x.Varies(i); };
  if (!count_ ||
      (!of_loop && std::ranges::none_of(std::views::iota(0, instruction.operand_count), varies))) {
    std::vector<Id> operands;
    for (const Value operand : x.operands) operands.push_back(operand.id());
    return {program_, program_.Append(instruction, x.y.type(), operands)};
  }
  if (!of_loop) CheckShape(x.type().shape);
  if (x.count == 0) return Fill(program_, x.type(), 0);
  if (instruction.op == Op::kCheckpoint) return BatchCheckpoint(x);
  if (instruction.op == Op::kLoop)
    return loops_.try_emplace(x.y.id(), *this, x.y).first->second.loop();
  const Value copy =
      of_loop ? loops_.at(x.y[0].id()).ResultFor(x.y) : RulesOf(instruction.op).batch(x);
  return HasValue(instruction.op) && instruction.has_history == 0 &&
                 copy.instruction().has_history != 0
             ? Untracked(copy)
             : copy;
}

// It stays a checkpoint, of a batched body. A body has no kCustom.
Value Mapper::BatchCheckpoint(const Batch& x) const {
  Instruction call = x.y.instruction();
  const std::shared_ptr<const Program> original = program_.bodies[x.y.Attr<Number>().value];
  Program body{.argument_count = original->argument_count};
  Mappers inner;
  Mapper& mapper = inner.Add(body, count_, chunk_);
  std::vector<Id> operands;
  std::vector<Id> inputs;
  for (int i = 0; i < std::ssize(x.operands); ++i) {
    operands.push_back(x[i].id());
    const Instruction input{
        .op = Op::kInput, .tracked = kernels::IsFloat(x[i].dtype()), .input = i};
    const Value given(body, body.Append(input, x[i].type(), {}));
    inputs.push_back(x.Varies(i) ? Placeholder(body, x.y[i].type()).id() : given.id());
    if (x.Varies(i)) mapper.Bind(inputs.back(), given);
  }
  body.outputs = mapper.Map(Splice(body, *original, Invocation{inputs, 0}));
  call.attribute = Number{std::ssize(program_.bodies)};
  program_.bodies.push_back(std::make_shared<Program>(std::move(body)));
  return {program_, program_.Append(call, x.type(), operands)};
}

}  // namespace lull::graph

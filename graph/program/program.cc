#include "graph/program/program.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/hash/hash.h"

namespace lull::graph {
namespace {

template <class T>
  requires std::has_unique_object_representations_v<T>
std::string_view Bytes(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

uint64_t QuickHash(const Type& type) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t hash = (static_cast<uint64_t>(type.dtype) + 1) * kOdd;
  for (const int64_t size : type.shape) hash = (hash + size) * kOdd;
  return hash >> 32;
}

// The one list of a Program's fields: its code, and then what a pass starts from.
auto FieldsOf(auto& program) {
  auto& [instructions, operands, types, outputs, output_devices, bodies, overwritable,
         argument_count, constants, wide_attributes, loop, options, build] = program;
  return std::pair(std::tie(instructions, operands, types, outputs, bodies),
                   std::tie(output_devices, overwritable, argument_count, constants,
                            wide_attributes, loop, options));
}

auto AllFieldsOf(auto& program) {
  const auto [code, interface] = FieldsOf(program);
  return std::tuple_cat(code, interface);
}

using Bodies = std::vector<std::shared_ptr<const Program>>;

bool IsSame(const auto& a, const auto& b) { return a == b; }
bool IsSame(const std::vector<Instruction>& a, const std::vector<Instruction>& b) {
  return Bytes<Instruction>(a) == Bytes<Instruction>(b);
}
bool IsSame(const Bodies& a, const Bodies& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) { return *x == *y; });
}

size_t Mixed(size_t hash, int32_t number) { return hash + number; }
size_t Mixed(size_t hash, PlanOptions options) {
  return hash + (options.batches ? 1 << 30 : 0) + (options.feeds_loops ? 1 << 29 : 0);
}
size_t Mixed(size_t hash, const std::optional<LoopSignature>& loop) {
  return loop ? absl::HashOf(hash, loop->states, loop->items, loop->stacks, loop->padded,
                             loop->has_test, loop->reverse)
              : hash;
}
template <class T>
size_t Mixed(size_t hash, const std::vector<T>& items) {
  return items.empty() ? hash : absl::HashOf(hash, Bytes<T>(items));
}
size_t Mixed(size_t hash, const std::vector<Type>& types) {
  for (const Type& type : types) hash = hash * 31 + QuickHash(type);
  return hash;
}
size_t Mixed(size_t hash, const Bodies& bodies) {
  for (const auto& body : bodies) hash = absl::HashOf(hash, Hash(*body));
  return hash;
}

void Reset(auto& field) { field = {}; }
template <class T>
void Reset(std::vector<T>& items) {
  items.clear();
}

}  // namespace

std::span<const int64_t> Program::AttributeWordsOf(Id id) const {
  const Instruction& instruction = instructions[id];
  if (RulesOf(instruction.op).attribute.is_wide) return WideAttributeOf(instruction).words();
  return instruction.attribute.words();
}

Attribute Program::Intern(const WideAttribute& attribute) {
  // A bounded search keeps capturing and planning linear.
  constexpr ptrdiff_t kSearched = 32;
  const auto first = wide_attributes.end() - std::min(kSearched, std::ssize(wide_attributes));
  const auto index = std::find(first, wide_attributes.end(), attribute) - wide_attributes.begin();
  if (index == std::ssize(wide_attributes)) wide_attributes.push_back(attribute);
  return static_cast<WideIndex>(index);
}

int32_t Program::NumberOf(const Type& type) {
  int32_t& recent = build.recent_types[QuickHash(type) % build.recent_types.size()];
  if (recent >= std::ssize(types) || types[recent] != type) {
    recent = static_cast<int32_t>(types.size());
    types.push_back(type);
  }
  return recent;
}

Id Program::Append(Instruction instruction, const Type& type, std::span<const Id> sources) {
  // Most ops have their first operand's type.
  const bool like_first = !sources.empty() && TypeOf(sources[0]) == type;
  const int32_t number = like_first ? instructions[sources[0]].type : NumberOf(type);
  Instruction& added = instructions.emplace_back(instruction);
  added.type = number;
  added.first_operand = static_cast<int32_t>(operands.size());
  added.operand_count = static_cast<int32_t>(sources.size());
  for (const Id source : sources) operands.push_back(source);
  return size() - 1;
}

bool Program::operator==(const Program& other) const {
  const auto own = AllFieldsOf(*this), others = AllFieldsOf(other);
  return [&]<size_t... kFields>(std::index_sequence<kFields...>) {
    return (IsSame(std::get<kFields>(own), std::get<kFields>(others)) && ...);
  }(std::make_index_sequence<std::tuple_size_v<decltype(own)>>());
}

void Program::Clear() {
  std::apply([](auto&... fields) { (Reset(fields), ...); }, AllFieldsOf(*this));
  build = {};
}

bool HasDerivatives(const Program& program) {
  return std::ranges::any_of(program.instructions, IsDerivative, &Instruction::op);
}

size_t Hash(const Program& program) {
  size_t hash = 0;
  std::apply([&](const auto&... fields) { ((hash = Mixed(hash, fields)), ...); },
             AllFieldsOf(program));
  return hash;
}

Program EmptyLike(const Program& program) {
  Program empty;
  FieldsOf(empty).second = FieldsOf(program).second;
  empty.instructions.reserve(program.instructions.size());
  empty.operands.reserve(program.operands.size());
  return empty;
}

}  // namespace lull::graph

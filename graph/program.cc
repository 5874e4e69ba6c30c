#include "graph/program.h"

#include <algorithm>
#include <string_view>
#include <type_traits>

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
  int32_t& recent = recent_types[QuickHash(type) % recent_types.size()];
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
  const auto content = [](const auto& body) -> const Program& { return *body; };
  return Bytes<Instruction>(instructions) == Bytes<Instruction>(other.instructions) &&
         operands == other.operands && types == other.types && outputs == other.outputs &&
         output_devices == other.output_devices && overwritable == other.overwritable &&
         argument_count == other.argument_count && constants == other.constants &&
         wide_attributes == other.wide_attributes && loop == other.loop &&
         batches == other.batches && feeds_loops == other.feeds_loops &&
         std::ranges::equal(bodies, other.bodies, {}, content, content);
}

bool HasDerivatives(const Program& program) {
  return std::ranges::any_of(program.instructions, IsDerivative, &Instruction::op);
}

size_t Hash(const Program& program) {
  size_t hash = absl::HashOf(Bytes<Instruction>(program.instructions), Bytes<Id>(program.operands),
                             Bytes<Id>(program.outputs), Bytes<uint8_t>(program.overwritable),
                             Bytes<DeviceIndex>(program.output_devices),
                             Bytes<WideAttribute>(program.wide_attributes), program.batches);
  for (const auto& [shape, dtype] : program.types) {
    hash = absl::HashOf(hash, dtype, Bytes<int64_t>({shape.begin(), shape.end()}));
  }
  for (const auto& body : program.bodies) hash = absl::HashOf(hash, Hash(*body));
  return hash;
}

Program EmptyLike(const Program& program) {
  Program empty{.output_devices = program.output_devices,
                .overwritable = program.overwritable,
                .argument_count = program.argument_count,
                .constants = program.constants,
                .wide_attributes = program.wide_attributes,
                .loop = program.loop,
                .batches = program.batches,
                .feeds_loops = program.feeds_loops};
  empty.instructions.reserve(program.instructions.size());
  empty.operands.reserve(program.operands.size());
  return empty;
}

}  // namespace lull::graph

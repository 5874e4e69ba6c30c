// The flat form of a graph: the key of the plan cache, and the input and output of every pass.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/base/call.h"
#include "graph/program/op.h"

namespace lull::graph {

// Where an instruction comes from. Passes hand it on, so that a kernel can name its line.
struct Provenance {
  Id source = kNone;            // In the Program that was captured.
  uint8_t derivative = 0;       // Whether it computes a derivative of that.
  uint8_t auto_checkpoint = 0;  // Whether that derivative picks its own checkpoints.
  DebugLevel debug = DebugLevel::kOff;
  // That of a captured instruction, or the one for which FallBackToHost runs it on the host.
  DeviceIndex device = kHost;
};

struct Instruction {
  Op op;
  uint8_t tracked = 0;      // Whether it can have a gradient.
  uint8_t has_history = 0;  // Whether that flows on to its operands.
  uint8_t unused = 0;       // Instructions are compared as bytes, so they have no padding.
  int32_t type = 0;
  int32_t first_operand = 0, operand_count = 0;
  // The input buffer that holds its value. It may have history, its op and operands, besides.
  int32_t input = kNone;
  int32_t argument = kNone;
  Attribute attribute = {};
  Provenance from;
};

// Turns it into another name for its first operand.
inline void MakeAlias(Instruction& instruction) {
  instruction.op = Op::kIdentity;
  instruction.attribute = {};
}

// What makes a program the body of a loop. Its inputs are the states, then the items, then what it
// captures. Its outputs are the next states, then what is stacked, then the test if there is one.
struct LoopSignature {
  enum Argument : uint8_t { kIndex, kCount, kRows, kArguments };  // Its own follow these.

  int32_t states = 0, items = 0, stacks = 0;
  // The first so many stacks get all their rows. Only loops read the others, and take a row that is
  // missing as zeros.
  int32_t padded = 0;
  bool has_test = false, reverse = false;

  bool operator==(const LoopSignature&) const = default;
};

// An input that only the output of the same number may overwrite.
inline constexpr uint8_t kByItsOwnOutput = 2;

struct PlanOptions {
  // Whether ops of one signature may share a kernel: those that AutoBatch groups or RollLoops
  // rolls, and the products with one weight that a backward pass joins.
  bool batches = false;
  bool feeds_loops = false;  // It is a piece before the last of a program with loops.

  bool operator==(const PlanOptions&) const = default;
};

// What appending needs. It is no part of the structure.
struct BuildState {
  std::array<int32_t, 64> recent_types{};  // Where NumberOf may find a type, by its hash.
  // For what rules append. With no source, an instruction takes after its first operand.
  Provenance appending;
};

// Structure only. Data comes with each run, in input buffers and a block of 64-bit arguments.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<Id> operands;
  std::vector<Type> types;
  std::vector<Id> outputs;
  std::vector<DeviceIndex> output_devices;
  // The sub-Programs that instructions own. Their arguments start at their owner's.
  std::vector<std::shared_ptr<const Program>> bodies;
  // For each input, whether the run may write into it, because nothing will read it afterwards.
  std::vector<uint8_t> overwritable;
  int32_t argument_count = 0;
  // Arguments that passes have added, numbered from argument_count on.
  std::vector<uint64_t> constants;
  std::vector<WideAttribute> wide_attributes;
  std::optional<LoopSignature> loop;
  PlanOptions options;
  BuildState build;

  Id size() const { return static_cast<Id>(instructions.size()); }
  const Type& TypeOf(Id id) const { return types[instructions[id].type]; }
  const OpRules& RulesAt(Id id) const { return RulesOf(instructions[id].op); }
  std::span<const Id> OperandsOf(Id id) const {
    return {operands.data() + instructions[id].first_operand,
            static_cast<size_t>(instructions[id].operand_count)};
  }
  // The instruction's argument, if it is the same in every run.
  std::optional<uint64_t> ConstantOf(Id id) const {
    const int32_t index = instructions[id].argument - argument_count;
    return index >= 0 ? std::optional(constants[index]) : std::nullopt;
  }

  template <class T>
  T Attr(Id id) const {
    if constexpr (Attribute::kHolds<T>) {
      return instructions[id].attribute.As<T>();
    } else {
      return WideAttributeOf(instructions[id]).As<T>();
    }
  }
  const WideAttribute& WideAttributeOf(const Instruction& instruction) const {
    return wide_attributes[static_cast<size_t>(instruction.attribute.As<WideIndex>())];
  }
  // The attribute's bytes, wherever they lie.
  std::span<const int64_t> AttributeWordsOf(Id id) const;

  // What an instruction holds in its place. Equal ones mostly get the same.
  Attribute Intern(const WideAttribute& attribute);
  // Its place in `types`. Mostly an earlier one, which keeps the key short.
  int32_t NumberOf(const Type& type);
  // Fills in the instruction's type and operands.
  Id Append(Instruction instruction, const Type& type, std::span<const Id> sources);

  bool operator==(const Program& other) const;
  // Keeps the memory.
  void Clear();
};

inline bool IsPure(const Program& program, Id id) {
  return program.RulesAt(id).is_pure(program, id);
}

bool HasDerivatives(const Program& program);

size_t Hash(const Program& program);

// A program with the same inputs and arguments, and no instructions: where a pass starts.
Program EmptyLike(const Program& program);

}  // namespace lull::graph

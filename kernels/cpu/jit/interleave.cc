#include "kernels/cpu/jit/interleave.h"

#include <algorithm>

namespace lull::kernels::cpu {
namespace {

// A processor overlaps shorter chains by itself.
constexpr int kMinChain = 12;
// The body should stay in the cache of decoded instructions.
constexpr size_t kMaxInterleavedSteps = 3000;
// At most one in so many of its steps may be a spill or a reload.
constexpr int kStepsPerSpill = 4;

int LongestChain(const VectorCode& code) {
  std::vector<int> chains(code.size());
  for (size_t at = 0; at < code.size(); ++at) {
    for (const Register source : code[at].sources) {
      if (source != kNoRegister) chains[at] = std::max(chains[at], chains[source] + 1);
    }
  }
  return std::ranges::max(chains);
}

}  // namespace

LoopBody Interleave(const VectorCode& code, const std::vector<bool>& repeatable, int registers,
                    int vectors) {
  LoopBody body{.vectors = vectors};
  std::vector<bool> is_shared;
  std::vector<Register> first_copy(code.size());
  for (size_t at = 0; at < code.size(); ++at) {
    first_copy[at] = static_cast<Register>(body.code.size());
    for (int vector = 0; vector < (repeatable[at] ? 1 : vectors); ++vector) {
      for (Register& source : body.code.emplace_back(code[at]).sources) {
        if (source != kNoRegister) source = first_copy[source] + (repeatable[source] ? 0 : vector);
      }
      body.vector_of.push_back(vector);
      is_shared.push_back(repeatable[at]);
    }
  }
  body.allocation = AllocateRegisters(body.code, is_shared, registers);
  return body;
}

std::optional<LoopBody> InterleaveIfFaster(const VectorCode& code,
                                           const std::vector<bool>& repeatable, int registers) {
  if (LongestChain(code) < kMinChain) return std::nullopt;
  for (const int vectors : {4, 2}) {
    if (code.size() * vectors > kMaxInterleavedSteps) continue;
    LoopBody body = Interleave(code, repeatable, registers, vectors);
    const std::vector<MachineStep>& steps = body.allocation.steps;
    const auto computed =
        std::ranges::count(steps, MachineStep::Kind::kCompute, &MachineStep::kind);
    if ((std::ssize(steps) - computed) * kStepsPerSpill <= std::ssize(steps)) return body;
  }
  return std::nullopt;
}

}  // namespace lull::kernels::cpu

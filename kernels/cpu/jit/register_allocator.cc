#include "kernels/cpu/jit/register_allocator.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace lull::kernels::cpu {
namespace {

constexpr int kNowhere = -1;
constexpr int kMinRegisters = 4;  // Three sources and a result.

class Allocator {
 public:
  Allocator(const VectorCode& code, const std::vector<bool>& repeatable, int registers)
      : code_(code),
        repeatable_(repeatable),
        last_use_(LastUses(code)),
        places_(code.size()),
        holds_(registers, kNoRegister) {
    for (int r = registers - 1; r >= 0; --r) free_registers_.push_back(r);
  }

  // Gives the repeatable instructions registers from `first` up to `end`, while those last.
  void Hoist(int first, int end) {
    for (Register at = 0; at < std::ssize(code_); ++at) {
      if (!repeatable_[at] || last_use_[at] == at) continue;
      std::vector<MachineStep>& hoisted = allocation_.before_loop;
      const auto same = std::ranges::find(
          hoisted, code_[at], [&](const MachineStep& step) { return code_[step.index]; });
      if (same != hoisted.end()) {
        places_[at] = {.reg = same->result, .hoisted = true};
      } else if (first < end) {
        hoisted.push_back({MachineStep::Kind::kCompute, at, first});
        places_[at] = {.reg = first++, .hoisted = true};
      }
    }
  }

  Allocation Run() && {
    for (Register at = 0; at < std::ssize(code_); ++at) {
      if (repeatable_[at]) continue;
      const std::array<Register, 3>& sources = code_[at].sources;
      MachineStep step{MachineStep::Kind::kCompute, at};
      for (size_t i = 0; i < sources.size(); ++i) {
        if (sources[i] != kNoRegister) step.sources[i] = Fetch(sources[i], at);
      }
      for (const Register source : sources) {
        if (source != kNoRegister && last_use_[source] == at) Free(source);
      }
      if (!Writes(code_[at].opcode)) step.result = Assign(at, at);
      allocation_.steps.push_back(step);
      if (last_use_[at] == at) Free(at);
    }
    return std::move(allocation_);
  }

 private:
  struct Place {
    int reg = kNowhere;
    int slot = kNowhere;
    bool hoisted = false;
  };

  int Fetch(Register value, Register at) {
    if (places_[value].reg != kNowhere) return places_[value].reg;
    const int reg = Assign(value, at);
    allocation_.steps.push_back(
        repeatable_[value] ? MachineStep{MachineStep::Kind::kCompute, value, reg}
                           : MachineStep{MachineStep::Kind::kReload, places_[value].slot, reg});
    return reg;
  }

  // The register freed last comes first, which lets an instruction overwrite its own source.
  int Assign(Register value, Register at) {
    if (free_registers_.empty()) Evict(at);
    const int reg = free_registers_.back();
    free_registers_.pop_back();
    holds_[reg] = value;
    return places_[value].reg = reg;
  }

  // Gives up what needs no store if it can, and else what lives the longest.
  void Evict(Register at) {
    const Register victim = *std::ranges::max_element(holds_, {}, [&](Register value) {
      const bool in_use = std::ranges::count(code_[at].sources, value) > 0;
      return std::tuple(!in_use, bool{repeatable_[value]}, last_use_[value]);
    });
    Place& place = places_[victim];
    if (!repeatable_[victim] && place.slot == kNowhere) {
      if (free_slots_.empty()) free_slots_.push_back(allocation_.stack_slots++);
      place.slot = free_slots_.back();
      free_slots_.pop_back();
      allocation_.steps.push_back({MachineStep::Kind::kSpill, place.slot, place.reg});
    }
    free_registers_.push_back(std::exchange(place.reg, kNowhere));
  }

  void Free(Register value) {
    if (places_[value].hoisted) return;
    const Place place = std::exchange(places_[value], {});
    if (place.reg != kNowhere) free_registers_.push_back(place.reg);
    if (place.slot != kNowhere) free_slots_.push_back(place.slot);
  }

  const VectorCode& code_;
  const std::vector<bool>& repeatable_;
  const std::vector<Register> last_use_;
  std::vector<Place> places_;
  std::vector<Register> holds_;
  std::vector<int> free_registers_, free_slots_;
  Allocation allocation_;
};

}  // namespace

Allocation AllocateRegisters(const VectorCode& code, const std::vector<bool>& repeatable,
                             int registers) {
  // A first pass finds how many registers the loop itself needs.
  int needed = kMinRegisters;
  for (const MachineStep& step : Allocator(code, repeatable, registers).Run().steps) {
    needed = std::max(needed, step.result + 1);
  }
  Allocator allocator(code, repeatable, needed);
  allocator.Hoist(needed, registers);
  return std::move(allocator).Run();
}

}  // namespace lull::kernels::cpu

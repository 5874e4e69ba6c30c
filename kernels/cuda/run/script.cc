#include "kernels/cuda/run/script.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/run/join_launches.h"
#include "kernels/memory/hash_map.h"

namespace lull::kernels::cuda {
namespace {

using Word = Script::Word;

// What an event between two streams adds to a kernel's start.
constexpr double kWaitNs = 3000;
// A loss and a few metrics.
constexpr size_t kMaxMirrors = 4;

class Writer {
 public:
  explicit Writer(const Timetable& timetable)
      : timetable_(timetable), places_(timetable.slot_count) {
    for (const Timetable::Place& place : timetable.places) places_[place.slot] = place;
  }

  Script Write(Gpu& gpu, std::span<const Bound> kernels) && {
    const int32_t first_commit = timetable_.first_commit;
    streams_ = gpu.streams_beside_cublas();
    script_.work = Tasks(gpu, kernels.first(first_commit), timetable_.work_edges, 0);
    script_.commit =
        Tasks(gpu, kernels.subspan(first_commit), timetable_.commit_edges, first_commit);
    Mirror(gpu);
    return std::move(script_);
  }

 private:
  std::vector<Script::Task> Tasks(Gpu& gpu, std::span<const Bound> kernels,
                                  std::vector<scheduler::Edge> edges, int32_t first) {
    std::vector<Script::Task> tasks;
    for (const Bound& bound : kernels) {
      scratch_offset_ = timetable_.scratch_offsets[first + tasks.size()];
      tasks.push_back({Launches(bound.kernel)});
    }
    std::vector<double> costs;
    for (const Bound& bound : kernels) costs.push_back(bound.demand.cost_ns);
    script_.kernels.push_back(JoinLaunches(gpu, kernels, {tasks, costs, edges}));
    for (auto task = tasks.begin();
         auto& order : scheduler::AssignStreams(costs, edges, streams_, kWaitNs))
      task++->order = std::move(order);
    return tasks;
  }

  std::vector<Script::Launch> Launches(const std::shared_ptr<const BoundKernel>& kernel) {
    if (kernel == nullptr) return {};
    script_.kernels.push_back(kernel);
    if (kernel->check) script_.checks.push_back(*kernel->check);
    std::vector<Script::Launch> launches;
    auto function = kernel->functions.begin();
    for (const auto& either : kernel->launches) {
      if (const auto* call = std::get_if<LibraryCall>(&either)) {
        launches.push_back(Calling(*call));
        continue;
      }
      const auto& generated = std::get<Generated>(either);
      CUfunction compiled = (function++)->get();
      if (!generated.copies || !CopiesOntoItself(generated)) {
        launches.push_back(Launching(generated, compiled));
      }
    }
    return launches;
  }

  Script::Launch Calling(const LibraryCall& call) {
    Script::Launch launch{.call = &call};
    script_.needs_host |= call.needs_host;
    for (const LibraryCall::Operand& operand : call.operands) {
      const Word word =
          launch.words.emplace_back(WordFor(InBuffer(operand.address), /*for_library=*/true));
      if (word.kind != Word::kInTable) continue;
      int64_t& bytes = script_.table[word.value].library_bytes;
      bytes = std::max(bytes, operand.bytes);
    }
    return launch;
  }

  Script::Launch Launching(const Generated& generated, CUfunction function) {
    Script::Launch launch{function, generated.blocks};
    for (const auto& parameter : generated.parameters) {
      const auto* address = std::get_if<Address>(&parameter);
      launch.words.push_back(address != nullptr
                                 ? WordFor(InBuffer(*address))
                                 : Word{Word::kNumber, std::get<int64_t>(parameter)});
    }
    return launch;
  }

  bool CopiesOntoItself(const Generated& copy) const {
    return InBuffer(std::get<Address>(copy.parameters[0])) ==
           InBuffer(std::get<Address>(copy.parameters[1]));
  }

  // The address with a buffer's number for its slot. The header keeps kGateSlot.
  Address InBuffer(Address address) const {
    const int64_t check = std::ssize(script_.checks) - 1;
    const auto move_to = [&](int32_t buffer, int64_t offset) {
      address.slot = buffer;
      return Shifted(address, offset);
    };
    switch (address.slot) {
      case kScratchSlot: return move_to(timetable_.arena, scratch_offset_);
      case kArgumentSlot: return move_to(timetable_.arena, 0);
      case kGateSlot: return move_to(kGateSlot, int64_t{8} * kGateWord);
      case kCheckSlot: return move_to(kGateSlot, 8 * (kFirstCheckWord + check));
      case kReportSlot: return move_to(kReportSlot, check * kCheckReportWords * 8);
      default: return move_to(places_[address.slot].buffer, places_[address.slot].offset);
    }
  }

  // Libraries have entries of their own, which may come to point at a copy of what they read.
  Word WordFor(const Address& address, bool for_library = false) {
    if (address.slot == kGateSlot) return {Word::kInHeader, address.offset};
    if (address.slot == timetable_.arena && address.terms.empty()) {
      return {Word::kInArena, address.offset};
    }
    std::vector<int64_t> key = {for_library ? 1 : 0, address.slot, address.offset};
    for (const auto [argument, stride] : address.terms) key.insert(key.end(), {argument, stride});
    const auto [entry, is_new] = entries_.try_emplace(std::move(key), script_.table.size());
    if (is_new) {
      const bool is_input = address.slot >= 0 && address.slot < timetable_.arena;
      script_.table.push_back(
          {.address = address,
           .is_constant =
               is_input && std::ranges::count(timetable_.overwritten_buffers, address.slot) == 0});
    }
    return {Word::kInTable, entry->second};
  }

  // A small result travels with the report, so that reading a loss takes one wait and no copy.
  void Mirror(Gpu& gpu) {
    const std::vector<int64_t>& sizes = timetable_.new_output_bytes;
    for (size_t i = 0; i < sizes.size() && script_.mirrored_buffers.size() < kMaxMirrors; ++i) {
      if (sizes[i] == 0 || sizes[i] > 8) continue;
      const Generated copy =
          KernelText("mirror")
              .Pointer("const u8", "from", {})
              .Pointer("u8", "to", {})
              .Number("bytes", 0)
              .Finish(sizes[i], "if (thread < bytes) to[thread] = from[thread];");
      auto kernel = std::make_shared<BoundKernel>();
      kernel->functions = Compile(gpu, std::array{&copy});
      const int32_t buffer = timetable_.arena + 1 + static_cast<int32_t>(i);
      script_.reports.push_back({.function = kernel->functions[0].get(),
                                 .blocks = copy.blocks,
                                 .words = {WordFor({buffer}),
                                           WordFor({kReportSlot, 8 * script_.report_words()}),
                                           {Word::kNumber, sizes[i]}}});
      script_.mirrored_buffers.push_back(buffer);
      script_.kernels.push_back(std::move(kernel));
    }
  }

  const Timetable& timetable_;
  std::vector<Timetable::Place> places_;  // By slot.
  HashMap<std::vector<int64_t>, int64_t> entries_;
  int streams_ = 1;
  int64_t scratch_offset_ = 0;
  Script script_;
};

}  // namespace

Script WriteScript(Gpu& gpu, const Timetable& timetable, std::span<const Bound> kernels) {
  return Writer(timetable).Write(gpu, kernels);
}

}  // namespace lull::kernels::cuda

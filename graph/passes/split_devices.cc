// An instruction runs where its users do, and as late as it can, so that a step whose batch comes
// from the host is still one part. What depends on no input may be needed, and run, on several.
#include "graph/passes/split_devices.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

// An instruction on one device.
struct Site {
  DeviceIndex device;
  int32_t depth;          // The most transfers that follow it.
  bool leaves = false;    // Whether it is an output, or is transferred.
  int32_t earliest_user;  // The least depth among its users on that device.
  int32_t value = kNone;
};

class Splitter {
 public:
  explicit Splitter(const Program& program)
      : program_(program), sites_(program.size()), is_shared_(program.overwritable.size()) {
    split_.value_count = static_cast<int32_t>(program.overwritable.size());
  }

  DeviceSplit Run() && {
    Place();
    for (Id id = 0; id < program_.size(); ++id) {
      for (Site& site : sites_[id]) Emit(id, site);
    }
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      split_.outputs.push_back(SiteOf(program_.outputs[i], program_.output_devices[i]).value);
    }
    const auto share = [&](size_t value) {
      if (value < is_shared_.size()) is_shared_[value] = true;
    };
    std::ranges::for_each(split_.outputs, share);
    // A copy to a GPU runs beside the stages that follow it.
    for (const DeviceSplit::Transfer& transfer : split_.transfers) {
      if (transfer.device != kHost) share(transfer.from);
    }
    Order();
    return std::move(split_);
  }

 private:
  struct Builder {
    DeviceSplit::Part part;
    std::map<Id, Id> renamed;
  };

  Site& SiteOf(Id id, DeviceIndex device) {
    return *std::ranges::find(sites_[id], device, &Site::device);
  }

  void Request(Id id, DeviceIndex device, int32_t depth, bool leaves) {
    if (std::ranges::count(sites_[id], device, &Site::device) == 0) {
      sites_[id].push_back({.device = device, .depth = depth, .earliest_user = depth});
    }
    Site& site = SiteOf(id, device);
    site.depth = std::max(site.depth, depth);
    site.earliest_user = std::min(site.earliest_user, depth);
    site.leaves |= leaves;
  }

  void Place() {
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      Request(program_.outputs[i], program_.output_devices[i], 0, /*leaves=*/true);
    }
    // Nothing passes a transfer that is far away, or a host loop over batches would send them all
    // before it used the first.
    int32_t least = 0;
    int32_t deepest = 0;
    int64_t sent = 0;
    for (Id id = program_.size() - 1; id >= 0; --id) {
      const Instruction& instruction = program_.instructions[id];
      if (instruction.op == Op::kCheck && sites_[id].empty()) {
        Request(id, program_.Attr<CheckTag>(id).device, 0, /*leaves=*/false);
      }
      const bool crosses = instruction.op == Op::kTransfer;
      for (Site& site : sites_[id]) {
        site.depth = std::max(site.depth, least);
        deepest = std::max(deepest, site.depth);
        for (const Id operand : program_.OperandsOf(id)) {
          Request(operand, crosses ? program_.Attr<Route>(id).from : site.device,
                  site.depth + (crosses ? 1 : 0), crosses);
        }
      }
      if (crosses && (sent += CappedBytes(program_.TypeOf(id))) > kSlackBytes) {
        least = deepest + 1;
        sent = 0;
      }
    }
  }

  Builder& BuilderFor(const Site& site) {
    const auto [entry, is_new] = builders_.try_emplace({site.depth, site.device});
    if (is_new) {
      entry->second.part = {site.device,
                            {.argument_count = program_.argument_count,
                             .constants = program_.constants,
                             .wide_attributes = program_.wide_attributes,
                             .options = program_.options}};
    }
    return entry->second;
  }

  // An operand from outside the part is an input of it, unless it is a fill, which costs nothing.
  Id Import(Builder& builder, Id id) {
    const auto [entry, is_new] = builder.renamed.try_emplace(id);
    if (!is_new) return entry->second;
    DeviceSplit::Part& part = builder.part;
    Instruction instruction = program_.instructions[id];
    if (instruction.op != Op::kFill) {
      instruction = {.op = Op::kInput, .input = static_cast<int32_t>(part.inputs.size())};
      part.inputs.push_back(SiteOf(id, part.device).value);
      part.program.overwritable.push_back(0);
    }
    return entry->second = part.program.Append(instruction, program_.TypeOf(id), {});
  }

  void Emit(Id id, Site& site) {
    const Instruction& instruction = program_.instructions[id];
    if (instruction.input != kNone) {
      site.value = instruction.input;
      return;
    }
    if (instruction.op == Op::kTransfer) {
      const Site& source = SiteOf(program_.OperandsOf(id)[0], program_.Attr<Route>(id).from);
      split_.transfers.push_back({source.value, site.value = split_.value_count++, site.device});
      return;
    }
    const bool is_fill = instruction.op == Op::kFill;
    if (is_fill && !site.leaves) return;
    if (instruction.op == Op::kResult)
      site.depth = SiteOf(program_.OperandsOf(id)[0], site.device).depth;
    Builder& builder = BuilderFor(site);
    std::vector<Id> operands;
    for (const Id operand : program_.OperandsOf(id)) operands.push_back(Import(builder, operand));
    Program& program = builder.part.program;
    const Id own = builder.renamed[id] = program.Append(instruction, program_.TypeOf(id), operands);
    if (!HasValue(instruction.op) || (!site.leaves && site.earliest_user == site.depth)) return;
    program.outputs.push_back(own);
    builder.part.outputs.push_back(site.value = split_.value_count++);
    const int32_t input = ViewedInput(id);
    if (input != kNone && site.depth > 0) is_shared_[input] = true;
  }

  int32_t ViewedInput(Id id) const {
    while (program_.RulesAt(id).kind == OpKind::kView) id = program_.OperandsOf(id)[0];
    return program_.instructions[id].input;
  }

  // Flags the inputs that the part could overwrite if it ran last, and returns their bytes.
  int64_t MarkOverwritable(DeviceSplit::Part& part) const {
    int64_t bytes = 0;
    Program& program = part.program;
    for (Id id = 0; id < program.size(); ++id) {
      const int32_t input = program.instructions[id].input;
      if (input == kNone) continue;
      const int32_t value = part.inputs[input];
      if (value >= std::ssize(program_.overwritable) || program_.overwritable[value] == 0 ||
          is_shared_[value]) {
        continue;
      }
      program.overwritable[input] = 1;
      bytes += program.TypeOf(id).bytes();
    }
    return bytes;
  }

  // At each depth the GPUs start first, so that they run while the CPU does. But the part that has
  // the most to overwrite goes last of all.
  void Order() {
    std::vector<DeviceSplit::Part>& parts = split_.parts;
    int64_t most_bytes = 0;
    size_t last = builders_.size();
    for (auto& [key, builder] : builders_) {
      const int64_t bytes = key.first == 0 ? MarkOverwritable(builder.part) : 0;
      if (bytes > most_bytes) std::tie(most_bytes, last) = std::pair(bytes, parts.size());
      parts.push_back(std::move(builder.part));
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i != last) std::ranges::fill(parts[i].program.overwritable, 0);
    }
    if (last < parts.size())
      std::rotate(&parts[last], &parts[last] + 1, std::to_address(parts.end()));
  }

  const Program& program_;
  std::vector<absl::InlinedVector<Site, 1>> sites_;
  // The inputs whose buffers are needed elsewhere. An early part may hand one on, as a view's
  // value.
  std::vector<bool> is_shared_;
  std::map<std::pair<int32_t, DeviceIndex>, Builder, std::greater<>> builders_;  // By depth first.
  DeviceSplit split_;
};

}  // namespace

bool UsesGpu(const Program& program) {
  const auto is_gpu = [](DeviceIndex device) { return device != kHost; };
  return std::ranges::any_of(program.output_devices, is_gpu) ||
         std::ranges::any_of(program.instructions, [&](const Instruction& instruction) {
           return instruction.op == Op::kTransfer ||
                  (instruction.op == Op::kCheck &&
                   is_gpu(instruction.attribute.As<CheckTag>().device));
         });
}

DeviceSplit SplitDevices(const Program& program) { return Splitter(program).Run(); }

}  // namespace lull::graph

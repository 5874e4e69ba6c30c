// Fused kernels: how their loops are shared out among teams of threads.
#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/codegen/expression.h"
#include "kernels/cuda/codegen/section.h"
#include "kernels/cuda/ops/random.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"
#include "kernels/memory/hash_map.h"

namespace lull::kernels::cuda {
namespace {

constexpr int kWarpThreads = 32;
// Enough to keep the memory of a large GPU busy. It is the same for all, and so are the results.
constexpr int64_t kEnoughThreads = int64_t{1} << 17;
// A thread takes at least this many steps, where there are that many, to pay for its fold. It takes
// no more than the second, which bounds the rounding error of its sum.
constexpr int64_t kMinSteps = 4, kMaxSteps = 256;
// Neighbouring threads read at least so many neighbouring elements, which are whole sectors.
constexpr int64_t kMinRunElements = 32;
// What is left of a block's 48 KiB beside Fold's own, as a power of two.
constexpr int64_t kMaxSharedBytes = 32 << 10;

int PowerOfTwoFor(int64_t count, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, most))));
}

// The threads whose numbers differ in the bits from `low` up to `high`.
struct Team {
  int low = 1, high = 1;

  int size() const { return high / low; }
};

// Neighbouring threads take neighbouring elements, whether those are of one item or of several.
Team TeamFor(const Section& section) {
  const int size = PowerOfTwoFor(section.steps() / kMinSteps, kBlockThreads);
  if (section.folds_innermost) {
    return {1, std::max(size, PowerOfTwoFor(section.steps(), kWarpThreads))};
  }
  // Larger teams, and fewer of them in a block, may spare a second launch.
  int low = PowerOfTwoFor(section.items(), kWarpThreads);
  const int fewest = PowerOfTwoFor(kMinRunElements / section.width, low);
  if (section.items() * std::min(size, kBlockThreads / fewest) >= kEnoughThreads / 2) {
    while (low > fewest && section.items() * (kBlockThreads / low) <= kEnoughThreads / 2) low /= 2;
  }
  return {low, std::min(low * size, kBlockThreads)};
}

// Declares `low`, `high`, `rank`, `team_in_block` and `team`.
std::string PlaceTeams(Team team, KernelText& text) {
  text.Number("low_bit", team.low).Number("high_bit", team.high);
  return R"(const int low = (int)low_bit, high = (int)high_bit;
const int rank = threadIdx.x % high / low;
const int team_in_block = threadIdx.x / high * low + threadIdx.x % low;
const i64 team = thread / kBlockThreads * (kBlockThreads / (high / low)) + team_in_block;
)";
}

// Where an operand lies transposed, a warp takes a patch of 8 or 16 rows rather than a run of one.
// Then both that operand and the others move whole sectors. The loop gets two more axes for that.
void TileForTransposed(LoopNest& loop) {
  constexpr int64_t kSectorBytes = 32, kPatchColumns = 16;
  const size_t last = loop.dims.size() - 1;
  for (const View& operand : loop.operands) {
    const size_t axis = std::ranges::find(operand.strides, 1) - operand.strides.begin();
    const int64_t rows = kSectorBytes / SizeOf(operand.dtype);
    if (axis >= last || operand.address.slot == kIndexSlot || operand.strides[last] < rows ||
        loop.dims[axis] % rows != 0 || loop.dims[last] % kPatchColumns != 0)
      continue;
    loop.dims[axis] /= rows;
    loop.dims[last] /= kPatchColumns;
    loop.dims.insert(loop.dims.end(), {rows, kPatchColumns});
    for (View& each : loop.operands) {
      each.strides.insert(each.strides.end(), {each.strides[axis], each.strides[last]});
      each.strides[axis] *= rows;
      each.strides[last] *= kPatchColumns;
    }
    return;
  }
}

// A thread for each item, which starts with those statements.
Generated MapOver(const Section& section, KernelText text, const std::string& first) {
  const std::string body = WriteSection(section, "", text);
  text.Define(Definitions(section.loop.code)).Number("items", section.items());
  Generated kernel = text.Finish(
      section.items(),
      first +
          "const i64 item = thread;\nconst bool active = item < items;\nconstexpr int rank = 0;\n" +
          body);
  kernel.may_join = true;
  return kernel;
}

void LowerMap(LoopNest loop, Lowering& out) {
  TileForTransposed(loop);
  out.launches.emplace_back(
      MapOver(Section(loop, std::vector<bool>(loop.dims.size())), KernelText("map"), ""));
}

// Points the reductions at scratch memory, and returns the loop that folds the parts from there.
LoopNest SplitTotals(Section& section, int64_t parts, Lowering& out) {
  const int64_t totals = section.items() * (section.folds_innermost ? 1 : section.width);
  LoopNest fold{.dims = {parts, totals}};
  for (const VectorInstruction& instruction : section.loop.code) {
    if (!IsReduction(instruction.opcode)) continue;
    const DType lane = instruction.lane;
    Address& address = section.loop.operands[instruction.immediate].address;
    const int number = static_cast<int>(fold.operands.size());
    const Address partial = out.Scratch(parts * totals * SizeOf(lane));
    fold.operands.push_back({partial, lane, {totals, 1}});
    fold.operands.push_back({std::exchange(address, partial), lane, {0, 1}});
    Apply(instruction.opcode, Load(fold.code, lane, number), number + 1);
  }
  return fold;
}

void LowerReduction(const LoopNest& loop, const std::vector<bool>& is_folded, Lowering& out) {
  Section section(loop, is_folded);
  const Team team = TeamFor(section);
  const int64_t per_thread = DivideRoundingUp(section.steps(), team.size());
  const int64_t to_fill = kEnoughThreads / (section.items() * team.size());
  const int64_t parts = std::max(DivideRoundingUp(per_thread, kMaxSteps),
                                 std::min(to_fill, per_thread / (4 * kMinSteps)));
  const std::optional<LoopNest> fold =
      parts > 1 ? std::optional(SplitTotals(section, parts, out)) : std::nullopt;

  KernelText text("reduce");
  std::string body = PlaceTeams(team, text);
  text.Define(Definitions(loop.code))
      .Number("items", section.items())
      .Number("parts", parts)
      .Number("steps", section.steps())
      .Number("share", DivideRoundingUp(per_thread, parts) * team.size());
  body += R"(const i64 item = (u64)team % (u64)items, part = (u64)team / (u64)items;
const bool active = part < parts;
const i64 first = part * share, end = Min(first + share, steps);
)";
  body += WriteSection(section, "", text);
  Generated kernel = text.Finish(section.items() * parts * team.size(), body);
  kernel.may_join = true;
  out.launches.emplace_back(std::move(kernel));
  if (fold) Lower(*fold, out);
}

std::vector<bool> FoldedAxes(const LoopNest& loop, const VectorInstruction& reduction) {
  std::vector<bool> is_folded;
  for (const int64_t stride : loop.operands[reduction.immediate].strides)
    is_folded.push_back(stride == 0);
  return is_folded;
}

// With the rows as its first axis, and all others folded. Empty if a reduction does otherwise.
std::optional<Section> AlongRows(LoopNest loop, int64_t rows) {
  const int64_t per_row = loop.dims[0] / rows;
  if (per_row > 1 || loop.dims.size() == 1) {
    loop.dims[0] = per_row;
    loop.dims.insert(loop.dims.begin(), rows);
    for (View& operand : loop.operands) {
      operand.strides.insert(operand.strides.begin(), operand.strides[0] * per_row);
      if (per_row == 1) operand.strides[1] = 0;
    }
  }
  std::vector<bool> is_folded(loop.dims.size(), true);
  is_folded[0] = false;
  const auto differs = [&](const VectorInstruction& instruction) {
    if (!IsReduction(instruction.opcode)) return false;
    std::vector<bool> own = FoldedAxes(loop, instruction);
    own[0] = own[0] && rows > 1;
    return own != is_folded;
  };
  if (std::ranges::any_of(loop.code, differs)) return std::nullopt;
  return Section(std::move(loop), is_folded);
}

// Calls place(the bytes of one row) for each local slot, and moves that to the address it returns.
template <class Place>
std::vector<LoopNest> WithLocalsPlaced(const FusedKernel& kernel, const Place& place) {
  std::vector<LoopNest> loops = kernel.loops;
  HashMap<int32_t, Address> homes;
  for (LoopNest& loop : loops) {
    for (View& operand : loop.operands) {
      if (std::ranges::count(kernel.local_slots, operand.address.slot) == 0) continue;
      const auto [home, is_new] = homes.try_emplace(operand.address.slot);
      // A lone row's total has no stride.
      const int64_t row = std::max<int64_t>(operand.strides[0] * (loop.dims[0] / kernel.rows), 1);
      if (is_new) home->second = place(row * SizeOf(operand.dtype));
      operand.address = Shifted(home->second, operand.address.offset);
    }
  }
  return loops;
}

// A team takes one row through all the loops. It passes values on in shared memory, or in scratch
// memory if they are too many. False if the loops do not allow that.
bool LowerChain(const FusedKernel& kernel, Lowering& out) {
  int64_t team_bytes = 0;
  std::vector<LoopNest> loops = WithLocalsPlaced(kernel, [&](int64_t bytes) {
    return Address{kTeamSlot, std::exchange(team_bytes, team_bytes + RoundUp(bytes, 16))};
  });
  if (team_bytes > kMaxSharedBytes) {
    loops =
        WithLocalsPlaced(kernel, [&](int64_t bytes) { return out.Scratch(kernel.rows * bytes); });
    team_bytes = 0;
  }
  std::vector<Section> sections;
  Team team;
  VectorCode all;
  for (LoopNest& loop : loops) {
    all.insert(all.end(), loop.code.begin(), loop.code.end());
    std::optional<Section> section = AlongRows(std::move(loop), kernel.rows);
    if (!section) return false;
    team.high = std::max(team.high, TeamFor(sections.emplace_back(*std::move(section))).high);
  }
  const auto shared_bytes = [&] { return kBlockThreads / team.size() * team_bytes; };
  while (shared_bytes() > kMaxSharedBytes && team.high < kBlockThreads) team.high *= 2;

  KernelText text("rows");
  std::string body = PlaceTeams(team, text);
  // Rounded up, so that rows of nearby lengths share code.
  text.Constant("kSharedBytes",
                PowerOfTwoFor(std::max<int64_t>(shared_bytes(), 4096), kMaxSharedBytes))
      .Define(Definitions(all))
      .Number("rows", kernel.rows)
      .Number("team_bytes", team_bytes);
  body += R"(__shared__ Pack<u32, 4> shared[kSharedBytes / 16];
char* const team_memory = (char*)shared + team_in_block * team_bytes;
const i64 item = team, part = 0, first = 0;
const bool active = item < rows;
)";
  for (size_t i = 0; i < sections.size(); ++i) {
    const std::string prefix = absl::StrCat("s", i, "_");
    text.Number(prefix + "steps", sections[i].steps());
    absl::StrAppend(&body, i > 0 ? "__syncthreads();\n" : "", "{\nconst i64 end = ", prefix,
                    "steps;\n", WriteSection(sections[i], prefix, text), "}\n");
  }
  out.launches.emplace_back(text.Finish(kernel.rows * team.size(), body));
  return true;
}

}  // namespace

// Reductions over different axes want different teams, so each kind gets a launch. The stores go
// with the last, since they may overwrite what the others read.
void Lower(const LoopNest& given, Lowering& out) {
  LoopNest loop = given;
  Coalesce(loop);
  std::map<std::vector<bool>, std::vector<bool>> writes_by_axes;
  for (size_t at = 0; at < loop.code.size(); ++at) {
    if (!IsReduction(loop.code[at].opcode)) continue;
    writes_by_axes.try_emplace(FoldedAxes(loop, loop.code[at]), loop.code.size())
        .first->second[at] = true;
  }
  if (writes_by_axes.empty()) return LowerMap(std::move(loop), out);
  for (size_t at = 0; at < loop.code.size(); ++at) {
    if (loop.code[at].opcode == Opcode::kStore) writes_by_axes.rbegin()->second[at] = true;
  }
  for (const auto& [is_folded, writes] : writes_by_axes) {
    LowerReduction({.dims = loop.dims,
                    .operands = loop.operands,
                    .code = Pruned(loop.code, writes),
                    .accesses = loop.accesses},
                   is_folded, out);
  }
}

void Lower(const FusedKernel& kernel, Lowering& out) {
  if (kernel.loops.size() > 1 && LowerChain(kernel, out)) return;
  const auto place = [&](int64_t row_bytes) { return out.Scratch(kernel.rows * row_bytes); };
  for (const LoopNest& loop : WithLocalsPlaced(kernel, place)) Lower(loop, out);
}

// A thread draws one block of numbers, and takes them through the loop in its registers.
void Lower(const DrawnLoopKernel& kernel, Lowering& out) {
  constexpr int64_t kBlock = 4;
  RandomKernel draw = kernel.draw;
  LoopNest loop = kernel.loop;
  const bool has_blocks = draw.dtype == f32 && draw.count % kBlock == 0;
  const Address home =
      has_blocks ? Address{kTeamSlot} : out.Scratch(draw.count * SizeOf(draw.dtype));
  for (View& operand : loop.operands) {
    if (operand.address.slot == draw.out.slot) operand.address = home;
    if (has_blocks) operand.strides.insert(operand.strides.begin(), kBlock * operand.strides[0]);
  }
  draw.out = home;
  if (!has_blocks) {
    Lower(draw, out);
    return Lower(loop, out);
  }
  loop.dims = {draw.count / kBlock, kBlock};
  KernelText text("drawn_map");
  const std::string block = DeclareDrawnBlock(draw, text);
  out.launches.emplace_back(MapOver(Section(loop, {false, false}), std::move(text),
                                    block + "char* const team_memory = (char*)&drawn;\n"));
}

void LowerCopy(const Dims& dims, const View& from, const View& to, Lowering& out) {
  LoopNest loop{dims, {from, to}};
  const Vector value = Load(loop.code, from.dtype, 0);
  Store(from.dtype == to.dtype ? value : Cast(value, from.dtype, to.dtype), to.dtype, 1);
  Lower(loop, out);
}

}  // namespace lull::kernels::cuda

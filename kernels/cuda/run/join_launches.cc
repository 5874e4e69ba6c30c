#include "kernels/cuda/run/join_launches.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/memory/hash_map.h"

namespace lull::kernels::cuda {
namespace {

// Together these keep a grid under 2^31 blocks.
constexpr size_t kMaxMembers = 256;
constexpr int64_t kMaxJoinedBlocks = 1 << 22;
// Fewer are not worth another compile.
constexpr size_t kMinMembers = 4;

struct Joint {
  size_t room() const { return std::bit_ceil(members.size()); }

  const Generated* text;
  std::vector<int32_t> members;
};

// Null unless the task is one launch that can share a grid.
const Generated* JoinableText(const Bound& bound, const Script::Task& task) {
  if (task.launches.size() != 1 || bound.kernel->launches.size() != 1) return nullptr;
  const auto* text = std::get_if<Generated>(&bound.kernel->launches.front());
  return text != nullptr && text->may_join && text->blocks <= kMaxJoinedBlocks ? text : nullptr;
}

std::vector<Joint> FindJoints(std::span<const Bound> kernels, const UnplacedTasks& group) {
  std::vector<int32_t> last_awaited(kernels.size(), -1);
  for (const auto [before, after] : group.edges)
    last_awaited[after] = std::max(last_awaited[after], before);
  std::vector<Joint> joints;
  HashMap<CUfunction, size_t> open;
  for (int32_t i = 0, wave_start = 0; i < std::ssize(kernels); ++i) {
    if (last_awaited[i] >= wave_start) {
      wave_start = i;
      open = {};
    }
    const Generated* const text = JoinableText(kernels[i], group.tasks[i]);
    if (text == nullptr) continue;
    const auto [entry, is_new] = open.try_emplace(group.tasks[i].launches[0].function);
    if (is_new ||
        joints[entry->second].members.size() >= std::min(MostMembers(*text), kMaxMembers)) {
      entry->second = joints.size();
      joints.push_back({text});
    }
    joints[entry->second].members.push_back(i);
  }
  std::erase_if(joints, [](const Joint& joint) { return joint.members.size() < kMinMembers; });
  return joints;
}

// Spare members start past the last block.
void Join(const Joint& joint, CUfunction function, const UnplacedTasks& group) {
  using Word = Script::Word;
  const int32_t leader = joint.members.back();
  Script::Launch all{function};
  all.words.resize(joint.room(), {Word::kNumber, INT64_MAX});
  for (size_t i = 0; const int32_t member : joint.members) {
    const Script::Launch own = std::exchange(group.tasks[member].launches, {})[0];
    all.words[i++].value = std::exchange(all.blocks, all.blocks + own.blocks);
    all.words.insert(all.words.end(), own.words.begin(), own.words.end());
    group.tasks[member].leader_offset = leader - member;
    group.tasks[member].share = static_cast<double>(own.blocks);
    if (member == leader) continue;
    group.costs[leader] += std::exchange(group.costs[member], 0);
    group.edges.push_back({member, leader});
  }
  for (const int32_t member : joint.members)
    group.tasks[member].share /= static_cast<double>(all.blocks);
  all.words.resize(joint.room() * (1 + joint.text->parameters.size()), {Word::kNumber, 0});
  group.tasks[leader].launches.push_back(std::move(all));
}

}  // namespace

std::shared_ptr<const BoundKernel> JoinLaunches(Gpu& gpu, std::span<const Bound> kernels,
                                                UnplacedTasks group) {
  const std::vector<Joint> joints = FindJoints(kernels, group);
  std::vector<Generated> texts;
  std::vector<const Generated*> listed;
  texts.reserve(joints.size());
  listed.reserve(joints.size());
  for (const Joint& joint : joints)
    listed.push_back(&texts.emplace_back(ForMembers(*joint.text, joint.room())));
  auto compiled = std::make_shared<BoundKernel>();
  compiled->functions = Compile(gpu, listed);
  const size_t given = group.edges.size();
  for (size_t i = 0; i < joints.size(); ++i) Join(joints[i], compiled->functions[i].get(), group);
  for (scheduler::Edge& edge : std::span(group.edges).first(given))
    edge.before += group.tasks[edge.before].leader_offset;
  std::ranges::stable_sort(group.edges, {}, &scheduler::Edge::after);
  return compiled;
}

}  // namespace lull::kernels::cuda

#include "graph/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/container/fixed_array.h"
#include "absl/strings/str_join.h"
#include "graph/flush.h"
#include "graph/history.h"
#include "graph/settings.h"

namespace lull::graph {
namespace {

constexpr int64_t kDefaultPendingLimit = 4'000'000;
// The log is swept when it has doubled, or grown by this many nodes if that is more.
constexpr int64_t kMinSweepInterval = 8192;

struct ChildGraph {
  uint64_t id;
  uint64_t step;  // Its own id, or that of the step around a scope.
  std::string name;
  size_t log_start;
};

struct Recorder {
  std::vector<ChildGraph> graphs;
  // What this thread has recorded that a closing step or the safety valve may need, oldest first.
  std::vector<WeakNode> log;
  std::vector<WeakNode> taken_along;
  // When the log reaches this size, or the Config changes, recording leaves its fast path.
  size_t attention_at = 0;
  uint32_t seen_config = 0;
  int64_t stored_bytes = 0;  // Recorded since the last sweep.

  uint64_t step() const { return graphs.empty() ? 0 : graphs.back().step; }
};

constinit thread_local Recorder* this_recorder = nullptr;

// Code that records after the thread's exit, such as a static's destructor, gets a new one.
Recorder& ThisRecorder() {
  if (this_recorder == nullptr) [[unlikely]] {
    struct Owner {
      ~Owner() { delete std::exchange(this_recorder, nullptr); }
    };
    static thread_local const Owner owner;
    this_recorder = new Recorder;
  }
  return *this_recorder;
}

int64_t PinnedBytesLimit(const Config& config) {
  static const int64_t kPhysical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  return (config.memory_limit > 0 ? config.memory_limit : kPhysical) / 4;
}

// What has been recorded and never computed.
struct Backlog {
  int64_t nodes = 0;
  int64_t pinned_bytes = 0;  // Of stored values that only those nodes keep alive.
  std::vector<WeakNode> held;
};

// Drops from the log what is dead or settled, and measures what is pending.
Backlog Sweep(Recorder& recorder) {
  Backlog backlog;
  const std::lock_guard lock(GraphMutex());
  const uint64_t walk = NewWalk();
  auto graph = recorder.graphs.begin();
  size_t kept = 0;
  for (size_t at = 0; at < recorder.log.size(); ++at) {
    for (; graph != recorder.graphs.end() && graph->log_start == at; ++graph) graph->log_start = kept;
    const WeakNode entry = recorder.log[at];
    const Edge node = entry.Lock();
    if (!node || (node->evaluated && !(node->has_history() && node->step != 0))) continue;
    recorder.log[kept++] = entry;
    if (node->evaluated || node->computed) continue;
    ++backlog.nodes;
    if (node->is_held()) backlog.held.push_back(entry);
    for (Node* input : node->inputs) {
      if (input->evaluated && input->value && !input->is_held() &&
          std::exchange(input->walk, walk) != walk) {
        backlog.pinned_bytes += input->value.bytes();
      }
    }
  }
  for (; graph != recorder.graphs.end(); ++graph) graph->log_start = kept;
  recorder.log.resize(kept);
  std::erase_if(recorder.taken_along, [](const WeakNode& entry) {
    const Edge node = entry.Lock();
    return !node || node->evaluated || !node->is_held();
  });
  recorder.stored_bytes = 0;
  return backlog;
}

// Errors are left for the reads.
void ComputeQuietly(std::span<Node* const> targets, bool take_along) {
  try {
    Flush({.targets = targets, .take_along = take_along});
  } catch (const MemoryError&) {  // NOLINT(bugprone-empty-catch): the nodes stay pending.
  }
}

// The slow path of recording: eager mode, sweeping the log, and the safety valve.
[[gnu::noinline]] void Attend(Recorder& recorder, Node* node) {
  if (modes.must_stay_lazy) return;
  const uint32_t version = config_version;
  const Config config = CurrentConfig();
  recorder.seen_config = version;
  if (config.eager) {
    ComputeQuietly({&node, 1}, /*take_along=*/false);
    recorder.attention_at = 0;
    if (recorder.log.size() % kMinSweepInterval == 0) Sweep(recorder);
    return;
  }

  Backlog backlog = Sweep(recorder);
  int64_t interval = std::max(kMinSweepInterval, std::ssize(recorder.log));
  if (config.pending_limit >= 0) {
    const int64_t limit = config.pending_limit > 0 ? config.pending_limit : kDefaultPendingLimit;
    if (backlog.nodes > limit || backlog.pinned_bytes > PinnedBytesLimit(config)) {
      ++counters.forced_flushes;
      recorder.taken_along.insert(recorder.taken_along.end(), backlog.held.begin(), backlog.held.end());
      ComputeQuietly({}, /*take_along=*/true);
      backlog.nodes = 0;
    }
    // Not too often either, if the backlog hovers below the limit or a long history fills the log.
    interval = std::min(interval, std::max(limit + 1 - backlog.nodes, std::ssize(recorder.log) / 16));
  }
  recorder.attention_at = recorder.log.size() + interval;
}

[[gnu::always_inline]] inline Handle Make(Recorder& recorder, const Recipe& recipe, const Type& type) {
  Node* node = NewNode();
  node->op = recipe.op;
  node->type = type;
  node->attribute = recipe.attribute;
  node->argument = recipe.argument;
  node->step = recorder.step();
  node->origin = current_call;
  if (recipe.detail != nullptr) node->detail = std::make_shared<Detail>(std::move(*recipe.detail));
  int64_t depth = 0;
  for (const SoloSection section; Node* input : recipe.inputs) {
    node->inputs.push_back(input);
    section.Add(input->references, kEdge);
    if (input->tracked) depth = std::max(depth, input->depth + 1);
  }
  const bool inherits = depth > 0 && !modes.no_grad && kernels::IsFloat(node->type.dtype) &&
                        recipe.tracking != Tracking::kNever && recipe.op != Op::kVersion;
  node->tracked = inherits || recipe.tracking == Tracking::kAlways;
  node->depth = inherits ? depth : 0;
  node->references.store(kHandle, std::memory_order_release);
  return Handle::Adopt(node);
}

// Another name for a stored value needs no flush, and should not pin its source until one.
void ShareIfStored(Node* node) {
  const Node* source = node->inputs[0];
  if (!source->evaluated.load(std::memory_order_acquire) || source->failure) return;
  const std::lock_guard lock(GraphMutex());
  // An earlier write that is still pending may yet have an error to report.
  const Node* previous = node->inputs.back();
  if (!previous->evaluated || previous->failure) return;
  node->value = source->value;
  node->evaluated = true;
  if (!node->has_history()) DropInputs(node);
}

// Releases the history of what outlives the step, and hands what is pending to its parent.
void CloseStep(Recorder& recorder, const ChildGraph& step) {
  std::unique_lock lock(GraphMutex(), std::defer_lock);
  size_t kept = step.log_start;
  for (size_t at = step.log_start; at < recorder.log.size(); ++at) {
    const WeakNode entry = recorder.log[at];
    if (entry.expired()) continue;
    if (!lock) lock.lock();
    const Edge node = entry.Lock();
    if (!node) continue;
    if (node->has_history()) ReleaseHistory(node.get());
    if (node->evaluated) continue;
    recorder.log[kept++] = entry;
    if (node->is_held()) recorder.taken_along.push_back(entry);
  }
  recorder.log.resize(kept);
}

}  // namespace

Handle Record(const Recipe& recipe, const Type& type) {
  Recorder& recorder = ThisRecorder();
  Handle node = Make(recorder, recipe, type);
  if (recipe.op == Op::kIdentity || recipe.op == Op::kVersion) ShareIfStored(node.get());
  recorder.log.emplace_back(node.get());
  if (recorder.log.size() >= recorder.attention_at ||
      recorder.seen_config != config_version.load(std::memory_order_relaxed)) [[unlikely]] {
    Attend(recorder, node.get());
  }
  return node;
}

Handle Record(const Recipe& recipe) {
  absl::FixedArray<const Type*, 4> types(recipe.inputs.size());
  std::ranges::transform(recipe.inputs, types.begin(), [](const Node* input) { return &input->type; });
  return Record(recipe, RulesOf(recipe.op).infer(types, recipe.attribute));
}

Handle RecordScalar(DType dtype, uint64_t bits) {
  return Make(ThisRecorder(), {.op = Op::kFill, .argument = bits}, {{}, dtype});
}

Handle RecordStored(const Type& type, kernels::Buffer value) {
  Recorder& recorder = ThisRecorder();
  recorder.stored_bytes += value.bytes();
  if (recorder.stored_bytes > PinnedBytesLimit(CurrentConfig()) / 4) recorder.attention_at = 0;
  Handle node = Make(recorder, {.op = Op::kInput}, type);
  node->value = std::move(value);
  node->evaluated.store(true, std::memory_order_release);
  return node;
}

kernels::Buffer Allocate(const Type& type) {
  CurrentConfig();  // Applies LULL_MEMORY_LIMIT, if this is the first call.
  try {
    return kernels::Buffer(type.bytes());
  } catch (const MemoryError& error) {
    Fail<MemoryError>(error.what());
  }
}

uint64_t OpenGraph(std::string_view name, bool is_step) {
  static constinit std::atomic<uint64_t> last_id = 0;
  const uint64_t id = ++last_id;
  Recorder& recorder = ThisRecorder();
  recorder.graphs.push_back(
      {id, is_step ? id : recorder.step(), std::string(name), recorder.log.size()});
  return id;
}

void CloseGraph(uint64_t id) noexcept {
  Recorder& recorder = ThisRecorder();
  std::vector<ChildGraph>& graphs = recorder.graphs;
  // Ids grow with depth. One that is missing was closed along with a graph around it.
  if (!std::ranges::binary_search(graphs, id, {}, &ChildGraph::id)) return;
  for (; !graphs.empty() && graphs.back().id >= id; graphs.pop_back()) {
    if (graphs.back().step == graphs.back().id) CloseStep(recorder, graphs.back());
  }
}

uint64_t CurrentStep() { return ThisRecorder().step(); }

std::string ScopePath() {
  return absl::StrJoin(ThisRecorder().graphs, "/",
                       [](std::string* path, const ChildGraph& graph) { *path += graph.name; });
}

void TakeAlong(Node* node) { ThisRecorder().taken_along.emplace_back(node); }

std::vector<Edge> ClaimTakenAlong() {
  std::vector<WeakNode>& entries = ThisRecorder().taken_along;
  std::vector<Edge> nodes;
  if (entries.empty()) return nodes;
  const std::lock_guard lock(GraphMutex());
  for (const WeakNode& entry : entries) {
    Edge node = entry.Lock();
    if (node && node->is_held() && !node->evaluated) nodes.push_back(std::move(node));
  }
  entries.clear();
  return nodes;
}

}  // namespace lull::graph

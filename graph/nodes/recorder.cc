#include "graph/nodes/recorder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/fixed_array.h"
#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/nodes/child_graphs.h"
#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

[[gnu::always_inline]] inline DeviceIndex DeviceFor(const Recipe& recipe) {
  if (recipe.device) return *recipe.device;
  if (recipe.inputs.empty()) return modes.device;
  const DeviceIndex device = recipe.inputs[0]->device;
  for (const Node* input : recipe.inputs.subspan(1)) {
    if (input->device != device) [[unlikely]] {
      if (SizeTrace* trace = SizeTrace::Current()) return trace->NoteMixedDevices(), device;
      Fail<ShapeError>("the tensors must be on one device, but are on ", DeviceAt(device), " and ",
                       DeviceAt(input->device), "; move one with to");
    }
  }
  return device;
}

// These two are inlined so that each caller's constants remove what it does not need.
[[gnu::always_inline]] inline Handle Make(ThreadGraphs& thread, const Recipe& recipe,
                                          const Type& type) {
  const DeviceIndex device = DeviceFor(recipe);
  if (modes.safe) [[unlikely]] {
    CheckSafeToRecord();
    for (const Node* input : recipe.inputs) CheckSafeToUse(input);
  }
  Node* node = NewNode();
  node->device = device;
  node->op = recipe.op;
  thread.recorded = Mixed(thread.recorded, uint64_t(recipe.op));
  node->type = type;
  node->attribute = recipe.attribute;
  node->argument = recipe.argument;
  node->step = thread.step;
  node->trace = tracing.trace;
  node->origin = current_call;
  if (recipe.detail != nullptr) node->detail = Counted<Detail>::Make(std::move(*recipe.detail));
  int64_t depth = 0;
  for (const RefCountGuard section; Node * input : recipe.inputs) {
    node->inputs.push_back(input);
    section.Add(input->references, kEdge);
    if (input->tracked) depth = std::max(depth, input->depth + 1);
  }
  const bool inherits = depth > 0 && !modes.no_grad && kernels::IsDifferentiable(type.dtype) &&
                        recipe.tracking != Tracking::kNever && recipe.op != Op::kVersion;
  node->tracked = inherits || recipe.tracking == Tracking::kAlways;
  node->depth = std::max(inherits ? depth : 0, recipe.least_depth);
  node->references.store(kHandle, std::memory_order_release);
  return Handle::Adopt(node);
}

// Ops may move complex numbers. Arithmetic on them is recorded on their parts.
[[gnu::noinline]] void CheckComplex(Op op, const Type& type) {
  const bool moves = RulesOf(op).kind <= OpKind::kView || op == Op::kComplex || op == Op::kConcat ||
                     op == Op::kRoll || op == Op::kTake || op == Op::kScatterAdd ||
                     op == Op::kScatterAssign || op == Op::kHostCall || op == Op::kCollective;
  if (!moves) FailForComplex(type.dtype);
  if (type.shape.rank() == Shape::max_rank)
    Fail<ShapeError>("a complex tensor has at most ", Shape::max_rank - 1, " axes");
}

// Other nodes' sizes follow from these.
[[gnu::always_inline]] inline void NoteSizes(ThreadGraphs& thread, const Type& type) {
  uint64_t sizes = 0;
  for (const int64_t size : type.shape) sizes = (sizes << 12) + sizes + size;
  thread.recorded += sizes << 8;
}

[[gnu::always_inline, gnu::flatten]] inline void Log(ThreadGraphs& thread, Node* node) {
  const WeakNode entry(node);
  thread.log.push_back(entry);  // GCC does not inline emplace_back.
  if (thread.log.size() >= thread.auto_flush.next_check_at ||
      thread.auto_flush.seen_epoch != recording_epoch.load(std::memory_order_relaxed))
      [[unlikely]] {
    maybe_auto_flush(thread, node);
  }
}

// Another name for a stored value needs no flush, and should not pin its source until one.
[[gnu::noinline]] void ShareIfStored(Node* node) {
  // For a write, the last input is the version before, which may yet have an error to report.
  for (const Node* input : node->inputs) {
    if (!input->evaluated.load(std::memory_order_acquire) || input->failure) return;
  }
  const std::lock_guard lock(GraphMutex());
  node->value = node->inputs[0]->value;
  node->evaluated = true;
  if (!node->has_history()) DropInputs(node);
}

Recipe Transferring(Node* const& source, DeviceIndex device) {
  return {.op = Op::kTransfer,
          .inputs = {&source, 1},
          .attribute = Route{source->device, device},
          .device = device};
}

}  // namespace

void FailForComplex(DType dtype) {
  Fail<ShapeError>("it needs real numbers, but the type is ", dtype, "; take real, imag or abs");
}

Handle RecordTransfer(Node* source, DeviceIndex device) {
  return Record(Transferring(source, device), source->type);
}

[[gnu::flatten]] Handle Record(const Recipe& recipe, const Type& type) {
  if (kernels::IsComplex(type.dtype)) [[unlikely]]
    CheckComplex(recipe.op, type);
  for (const Node* input : recipe.inputs) {
    if (kernels::IsComplex(input->type.dtype)) [[unlikely]]
      CheckComplex(recipe.op, input->type);
  }
  ThreadGraphs& thread = ThisThread();
  Handle node = Make(thread, recipe, type);
  // A key-value cache's slices grow with each token, and attention does without them.
  if (recipe.op != Op::kSlice) NoteSizes(thread, type);
  if (RulesOf(recipe.op).kind == OpKind::kView && NumbersOf(recipe.inputs[0]) != nullptr)
      [[unlikely]]
    node->detail = recipe.inputs[0]->detail;
  const bool is_alias = recipe.op == Op::kIdentity || recipe.op == Op::kVersion;
  // A Subgraph must see that it came from a variable.
  if (is_alias && recipe.least_depth == 0 && SizeTrace::Current() == nullptr)
    ShareIfStored(node.get());
  Log(thread, node.get());
  return node;
}

Handle Record(const Recipe& recipe) {
  absl::FixedArray<const Type*, 4> types(recipe.inputs.size());
  std::ranges::transform(recipe.inputs, types.begin(),
                         [](const Node* input) { return &input->type; });
  return Record(recipe, RulesOf(recipe.op).infer(types, recipe.attribute));
}

[[gnu::flatten]] Handle RecordLike(Op op, Node* x) {
  ThreadGraphs& thread = ThisThread();
  Handle node = Make(thread, {.op = op, .inputs = {&x, 1}}, x->type);
  Log(thread, node.get());
  return node;
}

[[gnu::flatten]] Handle RecordLike(Op op, Node* a, Node* b, const Type& type) {
  ThreadGraphs& thread = ThisThread();
  Handle node = Make(thread, {.op = op, .inputs = std::array{a, b}}, type);
  Log(thread, node.get());
  return node;
}

[[gnu::flatten]] Handle RecordScalar(DType dtype, uint64_t bits) {
  return Make(ThisThread(), {.op = Op::kFill, .argument = bits}, {{}, dtype});
}

// It stays out of the log, from which held nodes are taken along.
Handle RecordSparse(Node* dense, SparseDetail parts) {
  if (kernels::IsComplex(dense->type.dtype)) FailForComplex(dense->type.dtype);
  Detail detail = std::move(parts);
  return Make(ThisThread(), {.op = Op::kSparse, .inputs = {&dense, 1}, .detail = &detail},
              dense->type);
}

Handle RecordQuantized(Node* dense, QuantizedDetail parts) {
  Detail detail = std::move(parts);
  return Make(ThisThread(), {.op = Op::kQuantized, .inputs = {&dense, 1}, .detail = &detail},
              dense->type);
}

Handle RecordStored(const Type& type, kernels::Buffer value) {
  CurrentConfig();  // Throws for a bad setting, if this is the first call.
  NoteStoredBytes(value.bytes());
  Handle node = Make(ThisThread(), {.op = Op::kInput, .device = kHost}, type);
  NoteSizes(ThisThread(), type);
  node->value = std::move(value);
  node->evaluated.store(true, std::memory_order_release);
  return node;
}

// It stays out of the log, so that neither a closing step nor an automatic flush reads a whole
// file.
Handle RecordFetched(const Type& type, FetchDetail fetch) {
  NoteStoredBytes(CappedBytes(type));
  Detail detail = std::move(fetch);
  return Make(ThisThread(), {.op = Op::kInput, .detail = &detail, .device = kHost}, type);
}

// It stays out of the log, as its source does.
Handle OnDefaultDevice(Handle node) {
  if (modes.device == kHost) return node;
  Node* const source = node.get();
  return Make(ThisThread(), Transferring(source, modes.device), source->type);
}

kernels::Buffer Allocate(const Type& type) {
  CurrentConfig();  // Applies LULL_MEMORY_LIMIT, if this is the first call.
  try {
    return kernels::Buffer(type.bytes());
  } catch (const MemoryError& error) {
    Fail<MemoryError>(error.what());
  }
}

}  // namespace lull::graph

#include <algorithm>
#include <utility>

#include "imperative/core/record.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;
using graph::call_modes;
using graph::modes;

namespace {

void Close(uint64_t graph) noexcept {
  if (graph::IsOrphan()) return;
  const Call call("closing", Location());  // Deleters wait for its end.
  graph::CloseGraph(graph);
}

}  // namespace

Step::Step(std::string_view name) : id_(graph::OpenGraph(name, /*is_step=*/true)) {}
Step::~Step() { Close(id_); }

Scope::Scope(std::string_view name) : id_(graph::OpenGraph(name, /*is_step=*/false)) {}
Scope::~Scope() { Close(id_); }

// Whatever is still held outlives its step, so all that a root constant lacks is history.
Tensor keep(Input x) {
  const Call call("keep", x);
  const graph::Override at_root(graph::ThisThread().step, uint64_t{0});
  const auto constant = [](Node* node) {
    if (node == nullptr) return Handle();
    return graph::Record(
        {.op = Op::kIdentity, .inputs = {&node, 1}, .tracking = graph::Tracking::kNever});
  };
  if (const graph::QuantizedDetail* quantized = QuantizedOf(NodeOf(x)))
    return Wrap(graph::RecordQuantized(NodeOf(x), *quantized));
  const graph::SparseDetail* sparse = SparseOf(NodeOf(x));
  if (sparse == nullptr) return Wrap(constant(NodeOf(x)));
  const graph::Override stay_lazy(graph::tracing.must_stay_lazy, true);
  const auto& [storage, values, indices, offsets, count, terms] = *sparse;
  return Wrap(graph::RecordSparse(constant(NodeOf(x)).get(),
                                  {storage, constant(values.get()), constant(indices.get()),
                                   constant(offsets.get()), constant(count.get())}));
}

NoGrad::NoGrad(bool on) : outer_(std::exchange(modes.no_grad, on)) {}
NoGrad::~NoGrad() { modes.no_grad = outer_; }

Defaults::Defaults(Options options, Location location)
    : outer_dtype_(modes.default_dtype), outer_device_(graph::DeviceAt(modes.device)) {
  const graph::Call call("Defaults", location);
  if (options.dtype && !IsFloat(*options.dtype))
    Fail<ShapeError>("the default type must be a float, but is ", *options.dtype);
  if (options.device) modes.device = IndexOf(*options.device);
  if (options.dtype) modes.default_dtype = options.dtype;
}
Defaults::~Defaults() {
  modes.default_dtype = outer_dtype_;
  modes.device = static_cast<DeviceIndex>(outer_device_.index());
}

Autocast::Autocast(DType dtype, bool on, Location location)
    : outer_dtype_(modes.autocast.dtype), outer_products_(modes.autocast.tf32) {
  const Call call("Autocast", location);
  if (dtype != f16 && dtype != bf16)
    Fail<ShapeError>("the type must be f16 or bf16, but is ", dtype);
  modes.autocast = on ? graph::Rounding{dtype, outer_products_} : graph::Rounding();
}
Autocast::Autocast(Tf32 products)
    : outer_dtype_(modes.autocast.dtype),
      outer_products_(std::exchange(modes.autocast.tf32, products)) {}
Autocast::~Autocast() { modes.autocast = {outer_dtype_, outer_products_}; }

AutoCheckpoint::AutoCheckpoint(bool on) : outer_(std::exchange(call_modes.auto_checkpoint, on)) {}
AutoCheckpoint::~AutoCheckpoint() { call_modes.auto_checkpoint = outer_; }

SafeMode::SafeMode() : outer_(std::exchange(modes.safe, true)) {}
SafeMode::~SafeMode() { modes.safe = outer_; }

DebugMode::DebugMode(DebugOptions options) : outer_(static_cast<uint8_t>(call_modes.debug)) {
  call_modes.debug = std::max(call_modes.debug, options.infinities ? graph::DebugLevel::kInfinity
                                                                   : graph::DebugLevel::kNan);
}
DebugMode::~DebugMode() { call_modes.debug = static_cast<graph::DebugLevel>(outer_); }

}  // namespace lull

// Every layer of a model asks for the same tables and masks, so those that are still pending serve
// again. They are then recorded and computed once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "imperative/core/record.h"

namespace lull::internal {

// The last results of one call site on one thread. It keeps nothing alive.
template <class Key, size_t kInputs, size_t kResults>
class StillPending {
 public:
  using Results = std::array<Tensor, kResults>;

  // What make() gives must follow from the key and the inputs, of which any may be undefined.
  static Results Get(const Key& key, const std::array<const Tensor*, kInputs>& inputs,
                     const auto& make) {
    // On the heap, since dlopen has little room for thread-locals. A static's destructor may still
    // call.
    static constinit thread_local StillPending* last = nullptr;
    if (last == nullptr) {
      last = new StillPending;
      static thread_local const absl::Cleanup release = [] { delete std::exchange(last, nullptr); };
    }
    return last->FindOrMake(key, inputs, make);
  }

 private:
  Results FindOrMake(const Key& key, const std::array<const Tensor*, kInputs>& inputs,
                     const auto& make) {
    if (key_ == key && context_ == Context() && graph::SizeTrace::Current() == nullptr) {
      if (const std::optional<Results> found = Find(inputs)) return *found;
    }
    const Results results = make();
    key_ = key;
    context_.emplace();
    for (size_t i = 0; i < kInputs; ++i) {
      inputs_[i] =
          inputs[i]->defined() ? std::optional(graph::WeakNode(NodeOf(*inputs[i]))) : std::nullopt;
    }
    for (size_t i = 0; i < kResults; ++i) results_[i] = graph::WeakNode(NodeOf(results[i]));
    return results;
  }

  // Where the results may be used.
  struct Context {
    DeviceIndex device = graph::modes.device;
    bool no_grad = graph::modes.no_grad;
    uint64_t step = graph::ThisThread().step, trace = graph::tracing.trace;

    bool operator==(const Context&) const = default;
  };

  std::optional<Results> Find(const std::array<const Tensor*, kInputs>& inputs) const {
    for (size_t i = 0; i < kInputs; ++i) {
      const std::optional<graph::WeakNode>& last = inputs_[i];
      if (inputs[i]->defined() ? !last || !last->is(NodeOf(*inputs[i])) : last.has_value())
        return std::nullopt;
    }
    const std::lock_guard lock(graph::GraphMutex());
    Results results;
    for (size_t i = 0; i < kResults; ++i) {
      const graph::Edge node = results_[i].Lock();
      if (!node || node->evaluated || node->claimed) return std::nullopt;
      results[i] = Wrap(Handle(node.get()));
    }
    return results;
  }

  std::optional<Key> key_;
  std::optional<Context> context_;
  std::array<std::optional<graph::WeakNode>, kInputs> inputs_;
  std::array<graph::WeakNode, kResults> results_;
};

}  // namespace lull::internal

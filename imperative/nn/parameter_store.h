// The variables that all the namespaces of one Parameters share.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "imperative/core/record.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull::internal {

// Thread-safe.
class ParameterStore : public std::enable_shared_from_this<ParameterStore> {
 public:
  // Undefined if there is none.
  Variable Find(const std::string& name);
  // In the order of creation.
  Variables Under(const std::string& prefix);

  // Parameters::get, for a full name. For a layer, it throws if another layer has taken that.
  Variable Get(const std::string& name, const Shape& shape, const Initializer& initializer,
               bool trainable, bool for_layer, Location location);

 private:
  struct Entry {
    size_t place;                     // In `in_order_`.
    std::optional<int64_t> taken_in;  // The prompt's statement in which a layer took it, or 0.
  };

  // Whether a layer is to get a new variable in place of an earlier layer's.
  bool IsRedefined(const std::string& name);
  void Take(const std::string& name);
  // Unless it `replaces`, one of that name that another thread has added is returned.
  Variable Add(const Variable& variable, bool replaces);

  std::mutex mutex_;
  std::map<std::string, Entry> by_name_;
  Variables in_order_;
};

// A layer's own variable. Only within the layer's Call.
Variable LayerVariable(const Parameters& parameters, std::string_view name, const Shape& shape,
                       const Initializer& initializer, bool trainable = true);

}  // namespace lull::internal

#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "lull/models.h"

namespace lull::models::detail {

// Loaded at its first use, so that a model that is given tokens needs none. Thread-safe.
class LazyTokenizer {
 public:
  const Tokenizer& Of(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (!tokenizer_) tokenizer_.emplace(name);
    return *tokenizer_;
  }

 private:
  std::mutex mutex_;
  std::optional<Tokenizer> tokenizer_;
};

}  // namespace lull::models::detail

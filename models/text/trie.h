#pragma once

#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace lull::models::detail {

// Finds the words with which a text starts.
class Trie {
 public:
  void Add(std::string_view word, int32_t value) {
    Step* step = nullptr;
    for (uint64_t node = 0; const char byte : word) {
      step = &steps_.try_emplace(KeyOf(node, byte), Step{static_cast<uint32_t>(steps_.size() + 1)})
                  .first->second;
      node = step->node;
    }
    if (step != nullptr) step->value = value;
  }

  // Calls visit(length, value), from the shortest word on.
  void ForEachPrefix(std::string_view text, const auto& visit) const {
    uint64_t node = 0;
    for (size_t length = 0; length < text.size();) {
      const auto found = steps_.find(KeyOf(node, text[length++]));
      if (found == steps_.end()) return;
      node = found->second.node;
      if (found->second.value >= 0) visit(length, found->second.value);
    }
  }

  struct Match {
    size_t length = 0;  // 0 if there is none.
    int32_t value = -1;
  };
  Match Longest(std::string_view text) const {
    Match longest;
    ForEachPrefix(text, [&](size_t length, int32_t value) { longest = {length, value}; });
    return longest;
  }

  bool empty() const { return steps_.empty(); }

 private:
  struct Step {
    uint32_t node;
    int32_t value = -1;
  };
  static uint64_t KeyOf(uint64_t node, char byte) { return node << 8 | static_cast<uint8_t>(byte); }

  absl::flat_hash_map<uint64_t, Step> steps_;
};

}  // namespace lull::models::detail

#include "graph/base/scopes.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <mutex>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

struct ScopeTable {
  std::mutex mutex;
  std::deque<std::pair<ScopeId, std::string>> scopes = {{}};  // Each one's parent and name.
  HashMap<std::pair<ScopeId, std::string_view>, ScopeId> numbers;
};

ScopeTable& Table() {
  static ScopeTable& table = *new ScopeTable;
  return table;
}

// Code that records after the thread's exit, such as a static's destructor, gets a new one.
constinit thread_local std::vector<std::string>* open_names = nullptr;

}  // namespace

ScopeId ChildScope(ScopeId parent, std::string_view name) {
  ScopeTable& table = Table();
  const std::lock_guard lock(table.mutex);
  if (const auto found = table.numbers.find({parent, name}); found != table.numbers.end()) {
    return found->second;
  }
  if (table.scopes.size() > std::numeric_limits<ScopeId>::max()) return parent;
  const auto number = static_cast<ScopeId>(table.scopes.size());
  return table.numbers[{parent, table.scopes.emplace_back(parent, name).second}] = number;
}

std::vector<std::string> NamesOf(ScopeId scope) {
  ScopeTable& table = Table();
  const std::lock_guard lock(table.mutex);
  std::vector<std::string> names;
  for (; scope != kRootScope; scope = table.scopes[scope].first) {
    names.push_back(table.scopes[scope].second);
  }
  std::ranges::reverse(names);
  return names;
}

std::string PathOf(ScopeId scope) { return absl::StrJoin(NamesOf(scope), "/"); }

void NameOpenScope(size_t depth, std::string_view name) {
  if (open_names == nullptr) {
    struct Owner {
      ~Owner() { delete std::exchange(open_names, nullptr); }
    };
    static thread_local const Owner owner;
    open_names = new std::vector<std::string>;
  }
  open_names->resize(depth - 1);
  open_names->emplace_back(name);
}

void CloseScopesPast(size_t depth) noexcept {
  if (open_names != nullptr && open_names->size() > depth) open_names->resize(depth);
}

std::string ScopePath() {
  constexpr size_t kNamesAtEachEnd = 16;
  if (open_names == nullptr) return "";
  const std::span<const std::string> names = *open_names;
  if (names.size() <= 2 * kNamesAtEachEnd) return absl::StrJoin(names, "/");
  return absl::StrJoin(names.first(kNamesAtEachEnd), "/") + "/.../" +
         absl::StrJoin(names.last(kNamesAtEachEnd), "/");
}

}  // namespace lull::graph

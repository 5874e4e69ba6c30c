#include "graph/scopes.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <mutex>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/hash_map.h"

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

}  // namespace lull::graph

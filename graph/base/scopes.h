// The paths of child graphs, as numbers that are small enough for each node to keep. Thread-safe.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lull::graph {

using ScopeId = uint16_t;
inline constexpr ScopeId kRootScope = 0;

// Once the numbers have run out, a new path gets its parent's.
ScopeId ChildScope(ScopeId parent, std::string_view name);
// From the outermost in.
std::vector<std::string> NamesOf(ScopeId scope);
// "outer/inner", or empty at the root.
std::string PathOf(ScopeId scope);

// The names of this thread's open steps and scopes, of which the outermost has depth 1.
void NameOpenScope(size_t depth, std::string_view name);
void CloseScopesPast(size_t depth) noexcept;
// Their path. A very long one lacks its middle.
std::string ScopePath();

}  // namespace lull::graph

#include "graph/call.h"

#include "absl/strings/str_cat.h"
#include "graph/child_graphs.h"

namespace lull::graph {

std::string Describe(Location location) {
  return absl::StrCat(location.file_name(), ":", location.line());
}

std::string ErrorMessage(const Origin& origin, const std::string& scope_path,
                         const std::string& problem) {
  if (origin.name == nullptr) return problem;
  std::string message = absl::StrCat(origin.name, ": ", problem);
  if (!scope_path.empty()) absl::StrAppend(&message, "\n  in ", scope_path);
  // A conversion or a stream operator has no way to learn its caller's line.
  if (origin.location.line() != 0) absl::StrAppend(&message, "\n  at ", Describe(origin.location));
  return message;
}

std::string ErrorMessage(const std::string& problem) {
  return ErrorMessage(current_call, ScopePath(), problem);
}

}  // namespace lull::graph

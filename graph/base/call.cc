#include "graph/base/call.h"

#include <list>
#include <utility>

#include "absl/strings/str_cat.h"

namespace lull::graph {
namespace {

// A pointer, since tensors die after a thread's own objects too. Null unless some wait or run.
constinit thread_local std::list<std::function<void()>>* postponed = nullptr;

}  // namespace

void RunOutsideCalls(std::function<void()> function) noexcept {
  // If there is a list, a Call or RunPostponed further out will come to it, with no recursion.
  const bool is_first = postponed == nullptr;
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): a destructor has nobody to tell.
  if (is_first) postponed = new std::list<std::function<void()>>;
  postponed->push_back(std::move(function));
  if (!is_first) return;
  has_postponed = true;
  if (current_call.name == nullptr) RunPostponed();
}

void RunPostponed() noexcept {
  has_postponed = false;
  for (; !postponed->empty(); postponed->pop_front()) std::exchange(postponed->front(), {})();
  delete std::exchange(postponed, nullptr);
}

std::string Describe(Location location) {
  return absl::StrCat(location.file_name(), ":", location.line());
}

std::string Describe(const Origin& origin) {
  const std::string name = origin.name != nullptr ? origin.name : "an op";
  return origin.location.line() != 0 ? name + " at " + Describe(origin.location) : name;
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

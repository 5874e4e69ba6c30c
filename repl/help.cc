// Help comes from the headers' own text, so it cannot fall behind them.
#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Basic/SourceManager.h>

#include <algorithm>
#include <optional>
#include <regex>
#include <utility>

#include "repl/names.h"
#include "repl/statement.h"

namespace lull::repl {
namespace {

using clang::NamedDecl;

constexpr size_t kMaxSuggestions = 8, kLineWidth = 96;

// A place in a source file.
struct Place {
  std::string_view file, text;
  size_t at = 0;
};

Place PlaceOf(const clang::Decl* declaration) {
  // A function with a parameter of type auto is a template without the word.
  if (declaration->getBeginLoc().isInvalid() && declaration->getAsFunction() != nullptr)
    declaration = declaration->getAsFunction();
  if (declaration->getBeginLoc().isInvalid()) return {};
  const clang::SourceManager& sources = declaration->getASTContext().getSourceManager();
  const clang::SourceLocation start = sources.getExpansionLoc(declaration->getBeginLoc());
  return {sources.getFilename(start), sources.getBufferData(sources.getFileID(start)),
          sources.getFileOffset(start)};
}

size_t StartOfLine(std::string_view text, size_t at) {
  return at == 0 ? 0 : text.rfind('\n', at - 1) + 1;
}

// Where a declaration ends, or its body starts.
size_t EndOfHead(const Place& place, const NamedDecl* named) {
  const std::string_view text = place.text;
  const bool is_function = named->getAsFunction() != nullptr;
  const bool has_body =
      is_function || llvm::isa<clang::RecordDecl, clang::ClassTemplateDecl>(named);
  size_t at = place.at;
  for (int depth = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("//")) at = std::min(text.find('\n', at), text.size() - 1);
    const char c = text[at];
    if (depth == 0 &&
        (c == ';' || (has_body && c == '{') || (is_function && text.substr(at).starts_with(" : "))))
      break;
    depth += c == '(' || c == '{' ? 1 : c == ')' || c == '}' ? -1 : 0;
  }
  return at;
}

// With the comments above it and beside it, and without its body or its Location.
std::string Head(const NamedDecl* named, std::string_view ending) {
  static const std::regex& location =
      *new std::regex(R"((,\s*)?Location( \w+)?\s*=\s*Location::current\(\))");
  const Place place = PlaceOf(named);
  const std::string_view text = place.text;
  size_t start = StartOfLine(text, place.at);
  while (start > 0 && Trimmed(text.substr(StartOfLine(text, start - 1))).starts_with("//"))
    start = StartOfLine(text, start - 1);
  const size_t end = EndOfHead(place, named);
  std::string head = std::regex_replace(std::string(text.substr(start, end - start)), location, "");
  head.erase(head.find_last_not_of(" \n") + 1);
  const std::string_view rest = text.substr(end, text.find('\n', end) - end);
  return head.append(ending).append(
             Trimmed(rest.substr(std::min<size_t>(1, rest.size()))).starts_with("//")
                 ? rest.substr(1)
                 : "") +
         "\n";
}

std::string Wrapped(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) {
    if (!text.empty())
      text +=
          text.size() - StartOfLine(text, text.size()) + name.size() > kLineWidth ? ",\n" : ", ";
    text += name;
  }
  return text + "\n";
}

bool IsForCalling(const clang::Decl* member) {
  if (member->getAccess() != clang::AS_public || member->isImplicit() ||
      !llvm::isa<NamedDecl>(member))
    return false;
  const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(member);
  const auto* constructor = llvm::dyn_cast<clang::CXXConstructorDecl>(member);
  return method == nullptr ||
         !(llvm::isa<clang::CXXDestructorDecl>(method) || method->isCopyAssignmentOperator() ||
           method->isMoveAssignmentOperator() ||
           (constructor != nullptr && constructor->isCopyOrMoveConstructor()));
}

std::string Described(const NamedDecl* named) {
  if (llvm::isa<clang::NamespaceDecl>(named)) {
    std::vector<std::string> names;
    for (const auto& [name, declarations] : MembersOf(ScopeOf(named))) names.push_back(name);
    return "namespace " + named->getQualifiedNameAsString() + ":\n" + Wrapped(names);
  }
  const auto* record = llvm::isa<clang::RecordDecl, clang::ClassTemplateDecl>(named)
                           ? llvm::cast_or_null<clang::RecordDecl>(ScopeOf(named))
                           : nullptr;
  if (record == nullptr) return Head(named, ";");
  std::string text = Head(llvm::isa<clang::RecordDecl>(named) ? record : named, " {"), last;
  for (const clang::Decl* member : record->decls()) {
    if (!IsForCalling(member)) continue;
    // "int a, b;" declares two.
    if (std::string own = Described(llvm::cast<NamedDecl>(member)); own != last)
      text += last = std::move(own);
  }
  const Place place = PlaceOf(record);
  return text + std::string(place.at - StartOfLine(place.text, place.at), ' ') + "};\n";
}

// For one of lull's headers, its name and the comment at its top, which holds for all of it.
std::string Heading(const Place& place) {
  const size_t name = place.file.rfind("lull/"), end = place.text.find("#pragma once");
  if (name == std::string_view::npos || end == std::string_view::npos ||
      place.file.ends_with("prelude.h"))
    return "";
  return std::string(place.file.substr(name)) + "\n" + std::string(place.text.substr(0, end)) +
         "\n";
}

std::string Described(Declarations declarations) {
  std::ranges::sort(declarations, {}, [](const NamedDecl* named) {
    return std::pair(PlaceOf(named).file, PlaceOf(named).at);
  });
  std::string text, heading;
  for (const NamedDecl* named : declarations) {
    const auto* variable = llvm::dyn_cast<clang::VarDecl>(named);
    const Place place = PlaceOf(named);
    if (variable != nullptr && Heading(place).empty()) {
      text += variable->getType().getAsString(named->getASTContext().getPrintingPolicy()) + " " +
              named->getNameAsString() + ";\n";
      continue;
    }
    if (Heading(place) != heading && !llvm::isa<clang::NamespaceDecl>(named))
      text += (text.empty() ? "" : "\n") + (heading = Heading(place));
    text += Described(named);
  }
  return text;
}

// Adds the names in a scope and below it, as they are written after that prefix.
void Gather(const clang::DeclContext* scope, const std::string& prefix,
            std::vector<std::string>& names) {
  for (const auto& [name, declarations] : MembersOf(scope)) {
    names.push_back(prefix + name);
    if (name != "std" && name != "lull" && name != "cling" &&
        llvm::isa<clang::NamespaceDecl, clang::RecordDecl>(declarations[0]) &&
        ScopeOf(declarations[0]) != scope && std::ranges::count(prefix, ':') < 4)
      Gather(ScopeOf(declarations[0]), prefix + name + "::", names);
  }
}

// 0 for the same word, and more for a slip or a part. Empty for another word.
std::optional<size_t> Distance(const std::string& typed, const std::string& word) {
  const size_t edits = llvm::StringRef(typed).edit_distance_insensitive(word);
  const std::string one = llvm::StringRef(typed).lower(), other = llvm::StringRef(word).lower();
  const bool is_part = std::min(one.size(), other.size()) >= 3 &&
                       (other.find(one) != std::string::npos || one.starts_with(other));
  if (edits > (typed.size() + 1) / 3 && !is_part) return std::nullopt;
  return typed == word ? 0 : 1 + edits;
}

// With their distances, the nearest first.
std::vector<std::pair<size_t, std::string>> Ranked(clang::ASTContext& context,
                                                   std::string_view name) {
  std::vector<std::string> all;
  Gather(context.getTranslationUnitDecl(), "", all);
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const std::string& candidate : all) {
    const auto distance = Distance(std::string(LastWord(name)), std::string(LastWord(candidate)));
    if (distance) ranked.emplace_back(*distance, candidate);
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& one) {
    return std::pair(one.first, std::ranges::count(one.second, ':'));
  });
  return ranked;
}

}  // namespace

std::string NearNames(clang::ASTContext& context, std::string_view name) {
  std::vector<std::string> near;
  for (auto& [distance, other] : Ranked(context, name)) {
    if (near.size() < kMaxSuggestions) near.push_back(std::move(other));
  }
  return near.empty() ? "" : Wrapped(near);
}

std::string Help(clang::ASTContext& context, std::string_view name) {
  name = Trimmed(name);
  if (name.ends_with("()")) name.remove_suffix(2);
  if (const Declarations found = Resolve(context, name); !found.empty()) return Described(found);

  const auto ranked = Ranked(context, name);
  if (!ranked.empty() && ranked[0].first == 0 && (ranked.size() == 1 || ranked[1].first > 0))
    return "That is " + ranked[0].second + ".\n" + Described(Resolve(context, ranked[0].second));
  const std::string text = "Nothing is called " + std::string(name) + ".";
  return ranked.empty() ? text + " help(\"lull\") lists the names.\n"
                        : text + " Near it:\n" + NearNames(context, name);
}

}  // namespace lull::repl

#include "repl/names.h"

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/AST/DeclLookups.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Basic/SourceManager.h>

#include <algorithm>
#include <filesystem>

#include "repl/statement.h"

namespace lull::repl {
namespace {

using clang::DeclContext;
using clang::NamedDecl;

bool IsOffered(const NamedDecl* named, const DeclContext* scope) {
  if (named->getIdentifier() == nullptr || named->getFriendObjectKind() != 0) return false;
  if (llvm::isa<clang::BaseUsingDecl>(named)) return false;  // What it names is found too.
  const llvm::StringRef name = named->getName();
  if (name.starts_with("__") || name.starts_with("lull_") || name == "internal") return false;
  if (!scope->isTranslationUnit()) {
    const bool is_public =
        named->getAccess() == clang::AS_public || named->getAccess() == clang::AS_none;
    return is_public && !named->isImplicit() && !name.starts_with("_");
  }
  const clang::SourceManager& sources = named->getASTContext().getSourceManager();
  return name == "std" || name == "lull" ||
         (named->getLocation().isValid() && !sources.isInSystemHeader(named->getLocation()));
}

const DeclContext* ScopeOfType(clang::QualType type) {
  type = type.getNonReferenceType();
  if (type->isPointerType()) type = type->getPointeeType();
  const clang::TagDecl* tag = type->getAsTagDecl();
  return tag != nullptr ? tag->getDefinition() : nullptr;
}

// What an object's operator gives.
const DeclContext* ScopeAfter(const DeclContext* scope, clang::OverloadedOperatorKind kind) {
  if (scope == nullptr) return nullptr;
  const auto found =
      scope->lookup(scope->getParentASTContext().DeclarationNames.getCXXOperatorName(kind));
  return found.empty() ? nullptr : ScopeOf(found.front());
}

// Of the value that the text ends with.
const DeclContext* ScopeAtEnd(clang::ASTContext& context, std::string_view text) {
  if (!text.ends_with(')') && !text.ends_with(']')) {
    const Declarations found = Resolve(context, text);
    return found.empty() ? nullptr : ScopeOf(found.back());
  }
  const bool is_call = text.ends_with(')');
  int depth = 0;
  do {
    const char c = text.back();
    depth += c == ')' || c == ']' ? 1 : c == '(' || c == '[' ? -1 : 0;
    text.remove_suffix(1);
  } while (depth > 0 && !text.empty());
  const Declarations callee = Resolve(context, text);
  const bool is_object =
      callee.empty() || llvm::isa<clang::VarDecl, clang::FieldDecl>(callee.back());
  const DeclContext* scope = ScopeAtEnd(context, text);
  return is_object ? ScopeAfter(scope, is_call ? clang::OO_Call : clang::OO_Subscript) : scope;
}

// In which a name is looked for that comes after the text.
const DeclContext* ScopeBefore(clang::ASTContext& context, std::string_view text) {
  for (const std::string_view link : {"::", ".", "->"}) {
    if (!text.ends_with(link)) continue;
    text.remove_suffix(link.size());
    if (link == "::" && LastWord(text).empty()) break;
    const DeclContext* scope = ScopeAtEnd(context, text);
    const DeclContext* pointee = link == "->" ? ScopeAfter(scope, clang::OO_Arrow) : nullptr;
    return pointee != nullptr ? pointee : scope;
  }
  return context.getTranslationUnitDecl();
}

Completion CompleteFile(std::string_view text, size_t start) {
  const std::filesystem::path typed = text.substr(start);
  const std::string stem = typed.filename();
  Completion completion{text.size() - stem.size(), {}};
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator("." / typed.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(stem) && (!stem.empty() || !name.starts_with('.')))
      completion.choices.push_back(name + (entry.is_directory(ignored) ? "/" : ""));
  }
  std::ranges::sort(completion.choices);
  return completion;
}

}  // namespace

std::map<std::string, Declarations> MembersOf(const DeclContext* scope) {
  std::map<std::string, Declarations> members;
  if (scope == nullptr) return members;
  for (const clang::DeclContextLookupResult found : scope->lookups()) {
    for (const NamedDecl* named : found) {
      if (IsOffered(named, scope))
        members[named->getName().str()].push_back(named->getUnderlyingDecl());
    }
  }
  if (const auto* record = llvm::dyn_cast<clang::CXXRecordDecl>(scope)) {
    for (const clang::CXXBaseSpecifier& base : record->bases()) {
      if (base.getAccessSpecifier() == clang::AS_public)
        members.merge(MembersOf(ScopeOfType(base.getType())));
    }
  }
  return members;
}

const DeclContext* ScopeOf(const NamedDecl* named) {
  if (const auto* pattern = llvm::dyn_cast<clang::TemplateDecl>(named))
    named = pattern->getTemplatedDecl();
  if (named == nullptr) return nullptr;
  if (const auto* space = llvm::dyn_cast<clang::NamespaceDecl>(named))
    return space->getPrimaryContext();
  if (const auto* type = llvm::dyn_cast<clang::TypeDecl>(named))
    return ScopeOfType(named->getASTContext().getTypeDeclType(type));
  if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(named))
    return ScopeOfType(function->getReturnType());
  const auto* value = llvm::dyn_cast<clang::ValueDecl>(named);
  return value != nullptr ? ScopeOfType(value->getType()) : nullptr;
}

Declarations Resolve(clang::ASTContext& context, std::string_view text) {
  const std::string name(LastWord(text));
  if (name.empty()) return {};
  text.remove_suffix(name.size());
  return MembersOf(ScopeBefore(context, text))[name];
}

Completion Complete(clang::ASTContext& context, std::string_view text) {
  const std::string_view line = text.substr(text.rfind('\n') + 1);
  const size_t quote = text.rfind('"');
  if (std::ranges::count(line, '"') % 2 == 1 && !text.substr(0, quote).ends_with("help("))
    return CompleteFile(text, quote + 1);
  const std::string_view stem = LastWord(text);
  Completion completion{text.size() - stem.size(), {}};
  for (const auto& [name, declarations] :
       MembersOf(ScopeBefore(context, text.substr(0, completion.start)))) {
    if (name.starts_with(stem)) completion.choices.push_back(name);
  }
  return completion;
}

}  // namespace lull::repl

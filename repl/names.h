// What the names of a session stand for, by clang's syntax tree: for Tab, and for help.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace clang {
class ASTContext;
class DeclContext;
class NamedDecl;
}  // namespace clang

namespace lull::repl {

using Declarations = std::vector<const clang::NamedDecl*>;

// What can be written after "scope::" or after an object and a dot. In the global scope, those are
// lull's names and the user's, without the C library's.
std::map<std::string, Declarations> MembersOf(const clang::DeclContext* scope);
// Of a namespace, a class, an object or a function's result. Null if it has none.
const clang::DeclContext* ScopeOf(const clang::NamedDecl* named);
// Of the name that the text ends with, such as nn::Linear or x[0].shape().rank.
Declarations Resolve(clang::ASTContext& context, std::string_view text);

struct Completion {
  size_t start;  // Of the word that the choices replace.
  std::vector<std::string> choices;
};
// Of the name that the text ends with, or in quotes of a file's.
Completion Complete(clang::ASTContext& context, std::string_view text);

// In lines. Empty if there is none.
std::string NearNames(clang::ASTContext& context, std::string_view name);
// The declarations of a name, with their comments, or else the names that are near it.
std::string Help(clang::ASTContext& context, std::string_view name);

}  // namespace lull::repl

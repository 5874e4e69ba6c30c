#include "repl/last_value.h"

#include <clang/AST/ASTContext.h>
#include <clang/Sema/Sema.h>
#include <cling/Interpreter/Interpreter.h>

#include "repl/names.h"

namespace lull::repl {
namespace {

std::string At(const std::string& type, const void* address) {
  return "*reinterpret_cast<" + type + "*>(" +
         std::to_string(reinterpret_cast<uintptr_t>(address)) + "UL)";
}

const void* DeclarationOfUnderscore(cling::Interpreter& cling) {
  const Declarations found = Resolve(cling.getSema().getASTContext(), "_");
  return found.empty() ? nullptr : found[0];
}

}  // namespace

std::string ClassOf(const cling::Value& value) {
  const clang::RecordDecl* record = value.getType().getNonReferenceType()->getAsRecordDecl();
  if (record == nullptr || record->getIdentifier() == nullptr) return "";
  const auto* home =
      llvm::dyn_cast<clang::NamespaceDecl>(record->getDeclContext()->getRedeclContext());
  while (home != nullptr && home->isInline())
    home = llvm::dyn_cast<clang::NamespaceDecl>(home->getParent());
  return (home != nullptr ? home->getNameAsString() + "::" : "") + record->getNameAsString();
}

std::string LastValue::NameOf(clang::QualType type) {
  clang::Sema& sema = cling_.getSema();
  clang::ASTContext& context = sema.getASTContext();
  std::string name = "lull_type" + std::to_string(++types_);
  auto* alias =
      clang::TypedefDecl::Create(context, context.getTranslationUnitDecl(), {}, {},
                                 &context.Idents.get(name), context.getTrivialTypeSourceInfo(type));
  context.getTranslationUnitDecl()->addDecl(alias);
  sema.PushOnScopeChains(alias, sema.TUScope, /*AddToContext=*/false);
  return name;
}

void LastValue::Keep(const cling::Value& value) {
  const clang::QualType type = value.getType().getNonReferenceType();
  const bool is_tensor = ClassOf(value) == "lull::Tensor";
  is_declared_ &= is_tensor && kind_ == Kind::kTensor;
  tensor_ = is_tensor ? Tensor(*static_cast<const Tensor*>(value.getPtr())) : Tensor();
  kind_ = is_tensor ? Kind::kTensor : Kind::kOther;
  other_ = cling::Value();
  if (is_tensor) return;
  if (type->isScalarType() && !value.getType()->isReferenceType()) {
    other_ = value;
    return;
  }
  const bool has_address =
      value.getType()->isReferenceType() || type->isRecordType() || type->isArrayType();
  const std::string copy = "lull_prelude::copy_of(" + At(NameOf(type), value.getPtr()) + ");";
  const auto evaluate = [&] {
    return cling_.evaluate(copy, other_) == cling::Interpreter::kSuccess;
  };
  if (!has_address || !compiles_(evaluate) || !evaluate() || !other_.hasValue())
    kind_ = Kind::kUncopyable;
}

void LastValue::Declare() {
  if (is_declared_ || kind_ == Kind::kNone || DeclarationOfUnderscore(cling_) != declaration_)
    return;
  std::string object =
      kind_ == Kind::kTensor ? At("lull::Tensor", &tensor_) : "lull_prelude::uncopyable";
  if (kind_ == Kind::kOther) {
    cling::Value& kept = *named_.emplace_back(std::make_unique<cling::Value>(other_));
    object = At(NameOf(kept.getType()),
                kept.getType()->isRecordType() ? kept.getPtr() : kept.getPtrAddress());
  }
  cling_.process("auto& _ = " + object + ";");
  declaration_ = DeclarationOfUnderscore(cling_);
  is_declared_ = true;
}

void LastValue::Clear() {
  tensor_ = Tensor();
  other_ = cling::Value();
  named_.clear();
}

}  // namespace lull::repl

#include "repl/interpreter.h"

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclLookups.h>
#include <clang/Sema/Sema.h>
#include <cling/Interpreter/Interpreter.h>
#include <cling/Interpreter/InterpreterCallbacks.h>
#include <cling/Interpreter/Transaction.h>
#include <cling/Interpreter/Value.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/raw_ostream.h>

#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "lull/nn.h"
#include "lull/plot.h"
#include "repl/last_value.h"
#include "repl/rewrites.h"

namespace cling::runtime::internal {
void setValueNoAlloc(void* cling, void* value, void* type, char prints, const void* address);
}

namespace lull::repl {
namespace {

// What a statement calls to hand over a reference or a pointer, while its temporaries still live.
constexpr const char* kClingsSetter = "_ZN5cling7runtime8internal15setValueNoAllocEPvS2_S2_cPKv";
const std::function<void(const void*)>* on_address = nullptr;

}  // namespace
}  // namespace lull::repl

extern "C" [[gnu::visibility("default")]] void lull_set_address(void* cling, void* value,
                                                                void* type, char prints,
                                                                const void* address) {
  cling::runtime::internal::setValueNoAlloc(cling, value, type, prints, address);
  if (lull::repl::on_address != nullptr) (*lull::repl::on_address)(value);
}

namespace lull::repl {

// Watches cling compile, and mends the faults that any session would meet.
class Repairs : public cling::InterpreterCallbacks {
 public:
  explicit Repairs(cling::Interpreter& cling) : InterpreterCallbacks(&cling) {}

  // cling 1.2 gives each statement's initializer the same name, and so runs the first one again in
  // the place of every later one: the second variable of a session would stay zero.
  void TransactionCodeGenFinished(const cling::Transaction& transaction) override {
    if (transaction.getModule() == nullptr) return;
    if (rehearsing_) EndRehearsal(Links(*transaction.getModule()));
    for (llvm::Function& function : *transaction.getModule()) {
      if (function.getName() == kClingsSetter) function.setName("lull_set_address");
      if (function.getName().starts_with("__cxx_global_")) {
        function.setName(function.getName().str() + ".lull." + std::to_string(++renamed_));
      }
    }
    if (transaction.getDefinitionShadowNS() != nullptr) {
      declared_ = transaction.getDefinitionShadowNS();
      statement_of_[declared_] = statement_;
    }
  }

  void DefinitionShadowed(const clang::NamedDecl* old) override {
    hidden_.push_back(const_cast<clang::NamedDecl*>(old));
    if (const auto found = statement_of_.find(old->getDeclContext()); found != statement_of_.end())
      internal::begin_statement(statement_, found->second);
  }

  // The statement's initializers have run, so its declarations stand.
  void TransactionCommitted(const cling::Transaction& transaction) override {
    if (!transaction.isNestedTransaction() && transaction.getDefinitionShadowNS() != nullptr) {
      Forget();
    }
  }

  // Ends the process once a statement has compiled, before any of it runs.
  void StopBeforeRunning() { rehearsing_ = true; }

  // A block defines its own layers, so one that is typed again repeats them.
  void Begin(const std::string& text) {
    const bool is_block = text.find('{') == text.find_first_not_of(" \t");
    ++statement_;
    internal::begin_statement(statement_, is_block ? std::exchange(blocks_[text], statement_) : 0);
  }

  void Forget() {
    declared_ = nullptr;
    hidden_.clear();
  }

  // After a failed declaration, cling would leave the name to an object that was never constructed,
  // or to nothing. This gives it back to what it named before.
  void TakeBack() {
    clang::Sema& sema = getInterpreter()->getSema();
    clang::TranslationUnitDecl* unit = sema.getASTContext().getTranslationUnitDecl();
    if (declared_ != nullptr) {
      for (clang::Decl* declaration : declared_->decls()) {
        if (auto* named = llvm::dyn_cast<clang::NamedDecl>(declaration)) Hide(sema, *unit, named);
      }
    }
    for (clang::NamedDecl* old : hidden_) {
      if (old->getDeclContext()->getRedeclContext()->isStdNamespace()) continue;
      Hide(sema, *unit, old);  // So that it is not there twice.
      unit->getLookupPtr()->operator[](old->getDeclName()).prependDeclNoReplace(old);
      sema.TUScope->AddDecl(old);
      sema.IdResolver.AddDecl(old);
    }
    Forget();
  }

 private:
  // A missing symbol would fail every inline function compiled beside it, for good.
  bool Links(const llvm::Module& module) const {
    bool links = true;
    for (const llvm::GlobalValue& symbol : module.global_values()) {
      if (!symbol.isDeclaration() || symbol.use_empty() || symbol.hasExternalWeakLinkage())
        continue;
      const std::string name = symbol.getName().ltrim('\1').str();
      // These are the compiler's own, or get another name from it.
      if (symbol.isThreadLocal()) continue;
      if (name.starts_with("llvm.") || name.starts_with("__")) continue;
      if (getInterpreter()->getAddressOfGlobal(name) != nullptr) continue;
      std::cerr << "error: " << llvm::demangle(name) << " is not defined; .L loads a library\n";
      links = false;
    }
    return links;
  }

  static void Hide(clang::Sema& sema, clang::TranslationUnitDecl& unit, clang::NamedDecl* named) {
    const clang::DeclarationName name = named->getDeclName();
    if (!name) return;
    sema.TUScope->RemoveDecl(named);
    if (llvm::is_contained(sema.IdResolver.decls(name), named)) sema.IdResolver.RemoveDecl(named);
    clang::StoredDeclsMap& names = *unit.getLookupPtr();
    const auto found = names.find(name);
    if (found == names.end() || found->second.isNull()) return;
    found->second.remove(named);
    if (found->second.isNull()) names.erase(found);
  }

  bool rehearsing_ = false;
  int64_t statement_ = 0;
  std::map<const clang::DeclContext*, int64_t> statement_of_;
  std::map<std::string, int64_t> blocks_;  // The statement that last ran each.
  int renamed_ = 0;
  clang::NamespaceDecl* declared_ = nullptr;  // Holds what the statement in hand declares.
  std::vector<clang::NamedDecl*> hidden_;     // The earlier holders of those names.
};

namespace {

// Under "using namespace lull", a variable called mean or sum would be ambiguous at each use. cling
// lets it hide a name that was brought in by itself, as a local variable would.
std::string UsingDeclarations(clang::ASTContext& context) {
  const auto* lull = context.getTranslationUnitDecl()
                         ->lookup(&context.Idents.get("lull"))
                         .find_first<clang::NamespaceDecl>();
  std::set<std::string> lines;
  for (const clang::DeclContextLookupResult found : lull->lookups()) {
    for (const clang::NamedDecl* named : found) {
      // Operators and friends are found through their arguments.
      if (named->getIdentifier() == nullptr || named->getFriendObjectKind() != 0) continue;
      const std::string name = named->getName().str();
      lines.insert(llvm::isa<clang::NamespaceDecl>(named)
                       ? "namespace " + name + " = ::lull::" + name + ";\n"
                       : "using ::lull::" + name + ";\n");
    }
  }
  // In a namespace of their own, since the C library has a function called random.
  std::string text = "inline namespace lull_names {\n";
  for (const std::string& line : lines) text += line;
  return text + "}";
}

clang::DeclContextLookupResult Lookup(cling::Interpreter& cling, std::string_view name) {
  clang::ASTContext& context = cling.getSema().getASTContext();
  return context.getTranslationUnitDecl()->lookup(&context.Idents.get(name));
}

// For a statement that did not compile, and may have been written as in NumPy.
std::string Advice(clang::ASTContext& context, const Statement& statement,
                   std::string_view errors) {
  if (const std::string index = SuggestedIndex(statement); !index.empty())
    return "note: in C++ that index is written " + index + "\n";
  constexpr std::string_view kUnknown = "undeclared identifier '";
  const size_t at = errors.find(kUnknown);
  if (at == std::string_view::npos) return "";
  const std::string_view name = FirstWord(errors.substr(at + kUnknown.size()));
  const std::string near = name.size() > 2 ? NearNames(context, name) : "";
  return near.empty() ? "" : "note: names near that are " + near;
}

int ValueOf(cling::Interpreter& cling, const char* global) {
  const void* address = cling.getAddressOfGlobal(global);
  return address != nullptr ? *static_cast<const int*>(address) : 0;
}

}  // namespace

Interpreter::Interpreter(cling::Interpreter& cling, Display display)
    : cling_(cling),
      display_(std::move(display)),
      last_(std::make_unique<LastValue>(cling, [this](const std::function<bool()>& process) {
        return Compile(process).result == Rehearsal::kPassed;
      })) {
  auto repairs = std::make_unique<Repairs>(cling);
  repairs_ = repairs.get();
  cling.setCallbacks(std::move(repairs));
}

Interpreter::~Interpreter() = default;

bool Interpreter::Load(const std::string& prelude) {
  constexpr auto kSuccess = cling::Interpreter::kSuccess;
  return cling_.declare("#define LULL_PROMPT\n#include \"" + prelude + "\"") == kSuccess &&
         cling_.declare(UsingDeclarations(cling_.getSema().getASTContext())) == kSuccess;
}

// In undoing a statement that did not compile, cling tears members out of the templates that it
// used, and one typo can break std::vector for good. So it only ever sees those that do compile.
Rehearsal Interpreter::Compile(const std::function<bool()>& process) {
  return Rehearse([&] {
    repairs_->StopBeforeRunning();
    return process();
  });
}

bool Interpreter::Run(const Statement& statement, const std::string& file, int line) {
  if (Mentions(statement, "_")) last_->Declare();
  std::ostringstream text;
  text << "#line " << line << " " << std::quoted(file) << "\n" << WithoutBindings(statement);
  // With this, cling gives the value and does not print it. Its own flag for that breaks lambdas.
  if (statement.echoes()) text << "\n;";
  auto result = statement.echoes() ? std::make_unique<cling::Value>() : nullptr;
  const auto process = [&] {
    return cling_.process(text.str(), result.get()) == cling::Interpreter::kSuccess;
  };

  const Rehearsal rehearsal = Compile(process);
  if (rehearsal.result == Rehearsal::kFailed || rehearsal.result == Rehearsal::kCrashed) {
    std::cerr << rehearsal.errors
              << Advice(cling_.getSema().getASTContext(), statement, rehearsal.errors);
    if (rehearsal.result == Rehearsal::kFailed) return false;
    throw std::runtime_error("cling cannot compile this statement; the session is unharmed");
  }

  repairs_->Forget();
  repairs_->Begin(statement.text());
  bool succeeded = false, is_shown = false;
  const std::function<void(const void*)> show = [&](const void* value) {
    if (value != result.get() || std::exchange(is_shown, true) || !result->hasValue()) return;
    Echo(*result);
    last_->Keep(*result);
  };
  try {
    on_address = &show;
    succeeded = process();
    on_address = nullptr;
  } catch (...) {
    on_address = nullptr;
    // Unwinding has destroyed what there was of the result, and cling would destroy it again.
    std::ignore = result.release();
    repairs_->TakeBack();
    throw;
  }
  if (!succeeded) repairs_->TakeBack();
  if (succeeded && result != nullptr) show(result.get());
  return succeeded;
}

void Interpreter::Echo(const cling::Value& value) {
  const std::string type = ClassOf(value);
  if (type == "lull::Figure") return static_cast<const Figure*>(value.getPtr())->show();
  if (display_.graph && type == "std::basic_string") {
    const auto& string = *static_cast<const std::string*>(value.getPtr());
    if (string.starts_with("digraph ")) return display_.graph(string);
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  value.print(stream, /*escape=*/true);
  display_.text(text);
}

Completion Interpreter::Complete(std::string_view text) const {
  return repl::Complete(cling_.getSema().getASTContext(), text);
}

std::string Interpreter::Help(std::string_view name) const {
  return repl::Help(cling_.getSema().getASTContext(), name);
}

int Interpreter::OpenSteps() { return ValueOf(cling_, "lull_open_steps"); }

bool Interpreter::UserDeclared(std::string_view name) const {
  // cling puts each statement's declarations in a namespace of their own.
  return llvm::any_of(Lookup(cling_, name), [](const clang::NamedDecl* named) {
    const auto* home = llvm::dyn_cast<clang::NamespaceDecl>(named->getDeclContext());
    return home != nullptr && home->getName().starts_with("__cling_N");
  });
}

std::optional<Interpreter::MainFunction> Interpreter::UncalledMain() const {
  const auto* main = Lookup(cling_, "main").find_first<clang::FunctionDecl>();
  if (main == nullptr || !main->isDefined() || main->isReferenced()) return std::nullopt;
  const clang::SourceManager& sources = cling_.getSema().getSourceManager();
  return MainFunction{.line = static_cast<int>(sources.getPresumedLineNumber(main->getLocation())),
                      .takes_arguments = main->getNumParams() > 0};
}

int Interpreter::MainStatus() { return ValueOf(cling_, "lull_main_status"); }

void Interpreter::Finish() {
  last_->Clear();
  cling_.runAtExitFuncs();
}

}  // namespace lull::repl

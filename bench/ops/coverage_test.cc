// Checks that the table has a row for each public op, and that its rows run.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "bench/ops/cases.h"

namespace bench::ops {
namespace {

using Names = std::set<std::string>;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Guards, settings and tools; transforms, which only record other ops; and collectives, which need
// several processes; and whole models, batches and pictures, which bench/compare times apart.
const Names kHeadersWithoutOps = {"contexts.h",  "custom.h",   "distributed.h", "echo.h",
                                  "gradients.h", "inspect.h",  "mpi.h",         "runtime.h",
                                  "schedules.h", "subgraph.h", "transforms.h",  "transport.h",
                                  "types.h",     "models.h",   "onnx.h",        "data.h",
                                  "media.h",     "plot.h",     "progress.h"};

// Functions, and whole classes and namespaces, that do no work of their own.
// clang-format off
const Names kWithoutWork = {
  // Views, and memory that is shared.
  "reshape", "flatten", "squeeze", "expand_dims", "parts", "borrow", "as_span", "Span",
  "from_dlpack", "to_dlpack", "to_legacy_dlpack",
  // bench/compare tables times these.
  "load_table", "save_table",
  // Arguments and containers.
  "Table",
  "HostNumber", "Index", "Input", "Literal", "NamedTensors", "Operand", "OptionalBias", "PerAxis",
  "QuantizeOptions", "Slice",
  // Properties and settings.
  "Tensor::Tensor", "Tensor::operator=", "Tensor::defined", "Tensor::shape", "Tensor::size",
  "Tensor::dtype", "Tensor::device", "Tensor::options", "Tensor::storage", "Tensor::is_evaluated",
  "Variable::Variable", "Variable::defined", "Variable::is", "Variable::name", "Variable::shape",
  "Variable::size", "Variable::dtype", "Variable::device", "Variable::version", "Variable::value",
  "Variable::trainable", "Variable::set_trainable", "Variable::grad", "Variable::clear_grad",
  "Variable::operator Tensor", "KeyValueCache::size", "KeyValueCache::truncate", "load_metadata",
  "random::seed", "random::state", "random::restore", "random::Generator", "random::Using",
  "optim::Optimizer::learning_rate", "optim::Optimizer::set_learning_rate",
  "optim::Optimizer::zero_grad", "optim::Optimizer::add_group", "KeyValueCache::read",
  "KeyValueCache::reserve", "quantization_of", "optim::LossScaler::scale",
  // Other spellings of ops that have rows.
  "eval", "init", "operator<<", "Tensor::operator bool", "Variable::operator[]", "Variable::item",
  "Variable::to", "Variable::to_vector", "optim::LossScaler::scaled", "optim::LossScaler::step",
  "optim::LossScaler::minimize",
  // State by name.
  "Parameters", "training_state", "restore_training_state", "optim::Optimizer::state",
  "optim::Optimizer::restore", "optim::LossScaler::state", "optim::LossScaler::restore",
};
// clang-format on

bool IsWordCharacter(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

bool Has(const std::string& text, std::string_view part) { return text.find(part) != text.npos; }

// The header on one line, with single spaces, and without comments and directives.
std::string CodeOf(std::istream& header) {
  std::string code;
  for (std::string line; getline(header, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream words(line.substr(0, line.find("//")));
    for (std::string word; words >> word;) code += word + ' ';
  }
  return code;
}

// The text without what lies between angle brackets, where a parenthesis starts no parameters.
std::string WithoutTemplateArguments(const std::string& text) {
  std::string plain;
  int depth = 0;
  for (const char c : text) {
    const bool in_operator = plain.ends_with("operator") || plain.ends_with("operator<");
    if (c == '<' && !in_operator) ++depth;
    if (depth == 0) plain += c;
    if (c == '>' && depth > 0) --depth;
  }
  return plain;
}

// The function that a declaration names, or nothing.
std::string FunctionOf(const std::string& declaration) {
  if (Has(declaration, "using ") || Has(declaration, "= delete")) return "";
  if (Has(declaration, "operator()")) return "operator()";
  const std::string plain = WithoutTemplateArguments(declaration);
  if (!Has(plain, "(")) return "";
  const std::string head = plain.substr(0, plain.find('('));
  if (Has(head, "operator")) return head.substr(head.find("operator"));
  if (Has(head, "=") || Has(head, "~")) return "";
  return {std::find_if_not(head.rbegin(), head.rend(), IsWordCharacter).base(), head.end()};
}

struct Scope {
  std::string name;  // Qualified, with a final "::", and without "lull::".
  bool reachable = true;
  bool is_public = true;
};

// The scope that a declaration opens. Function bodies and the like are not reachable.
Scope Opened(const std::string& declaration, const Scope& outer) {
  std::istringstream words(WithoutTemplateArguments(declaration));
  for (std::string keyword, name; !Has(declaration, "(") && words >> keyword;) {
    if (keyword != "namespace" && keyword != "class" && keyword != "struct") continue;
    words >> name;
    return {
        name == "lull" ? "" : outer.name + name.substr(name.starts_with("lull::") ? 6 : 0) + "::",
        outer.reachable && outer.is_public && name != "internal", keyword != "class"};
  }
  return {.reachable = false};
}

// A layer or an optimizer goes by its class, which stands for its constructor and its call.
std::string Qualified(const std::string& scope, const std::string& function) {
  const bool is_constructor = scope.ends_with("::" + function + "::");
  if (is_constructor || function == "operator()") return scope.substr(0, scope.size() - 2);
  return scope + function;
}

Names PublicFunctions(std::istream& header) {
  Names names;
  std::vector<Scope> scopes(1);
  std::string declaration;
  int parentheses = 0;
  for (const char c : CodeOf(header)) {
    parentheses += (c == '(') - (c == ')');
    Scope& scope = scopes.back();
    if (parentheses > 0 || (c != '{' && c != '}' && c != ';')) {
      declaration += c;
      if (declaration == " public:" || declaration == " private:" || declaration == " protected:") {
        scope.is_public = declaration == " public:";
        declaration.clear();
      }
      continue;
    }
    const std::string function = FunctionOf(declaration);
    if (scope.reachable && scope.is_public && !function.empty()) {
      names.insert(Qualified(scope.name, function));
    }
    if (c == '{') scopes.push_back(Opened(declaration, scope));
    if (c == '}') scopes.pop_back();
    declaration.clear();
  }
  return names;
}

Names AllPublicFunctions() {
  Names names;
  for (const auto& entry : std::filesystem::directory_iterator("lull")) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() != ".h" || kHeadersWithoutOps.contains(path.filename())) continue;
    std::ifstream header(path);
    names.merge(PublicFunctions(header));
  }
  return names;
}

Names OpsWithRows() {
  Names names;
  for (const Case& one : SmallCases()) names.insert(one.name.substr(0, one.name.find(' ')));
  return names;
}

bool IsOrLiesIn(const std::string& function, const std::string& name) {
  return function == name || function.starts_with(name + "::");
}

Names WithoutRows(Names functions) {
  const Names timed = OpsWithRows();
  std::erase_if(functions, [&](const std::string& function) {
    const auto excuses = [&](const std::string& name) { return IsOrLiesIn(function, name); };
    return timed.contains(function) || std::ranges::any_of(kWithoutWork, excuses);
  });
  return functions;
}

TEST(OpTable, HasARowForEachPublicOp) {
  EXPECT_THAT(WithoutRows(AllPublicFunctions()), IsEmpty())
      << "Add a row in bench/ops/ for each of these, or list it in kWithoutWork.";
}

TEST(OpTable, NoticesNewOps) {
  std::istringstream header(R"(
    namespace lull {
    // Tensor commented(Input x);
    Tensor exp(Input x);
    Tensor novel(Input x, const Axes& axes = {}, Location = Location::current());
    Tensor operator>>(Operand a, Operand b);
    template <class T = float>
    std::function<Tensor(const T&)> inlined(T x) { return helper(x); }
    class Tensor {
      void hidden();
     public:
      Tensor method() const;
    };
    namespace internal { Tensor detail(Input x); }
    namespace nn { struct Novel { Tensor operator()(Input x) const; }; }
    namespace random { Tensor exp(const Shape& shape); }
    })");
  EXPECT_THAT(
      WithoutRows(PublicFunctions(header)),
      ElementsAre("Tensor::method", "inlined", "nn::Novel", "novel", "operator>>", "random::exp"));
}

TEST(OpTable, NamesOnlyWhatIsPublic) {
  const Names functions = AllPublicFunctions();
  for (const std::string& name : OpsWithRows()) EXPECT_TRUE(functions.contains(name)) << name;
  for (const std::string& name : kWithoutWork) {
    const auto is_named = [&](const std::string& function) { return IsOrLiesIn(function, name); };
    EXPECT_TRUE(std::ranges::any_of(functions, is_named)) << name;
  }
}

TEST(OpTable, GivesEachCaseItsOwnNameAndAPeer) {
  Names names;
  for (const Case& one : AllCases()) {
    EXPECT_TRUE(names.insert(one.name).second) << one.name;
    EXPECT_FALSE(one.row->torch.empty() && one.row->numpy.empty()) << one.name;
  }
}

TEST(OpTable, RunsEachRow) {
  for (const Case& one : SmallCases()) EXPECT_NO_THROW(Prepare(one)()) << one.name;
}

}  // namespace
}  // namespace bench::ops

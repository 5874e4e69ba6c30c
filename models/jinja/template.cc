#include "models/jinja/template.h"

#include <utility>

#include "models/jinja/expressions.h"

namespace lull::models::detail::jinja {
namespace {

constexpr int kMaxBlockDepth = 64;
// A statement counts as so many bytes. The budget is a base, and a multiple of the variables.
constexpr int64_t kStatementCost = 64, kBaseBudget = 32 << 20, kBudgetPerByte = 256;

void Bind(const std::vector<std::string>& names, const Value& value, Context& context) {
  if (names.size() > 1 && value.As<List>().size() != names.size())
    Raise("a value does not have ", names.size(), " parts");
  for (size_t i = 0; i < names.size(); ++i)
    context.scopes.back()[names[i]] = names.size() > 1 ? value.As<List>()[i] : value;
}

Value LoopAt(const List& items, int64_t at) {
  const int64_t count = std::ssize(items);
  return Entries{{"index0", at},
                 {"index", at + 1},
                 {"first", at == 0},
                 {"last", at + 1 == count},
                 {"length", count},
                 {"revindex", count - at},
                 {"revindex0", count - at - 1},
                 {"previtem", at > 0 ? items[at - 1] : Value()},
                 {"nextitem", at + 1 < count ? items[at + 1] : Value()}};
}

class StatementParser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Template Whole() {
    Template body = Block();
    if (Peek().kind != Token::kEnd)
      Refuse("its chat template has an unexpected ", Shown(Peek(1).text));
    return body;
  }

 private:
  bool AcceptTag(std::string_view word) { return Sees(word, 1) && Accept("{%") && Accept(word); }
  void ExpectTag(std::string_view word) {
    if (!AcceptTag(word)) Refuse("its chat template lacks an ", word);
    Expect("end");
  }

  // Up to a tag that ends or continues an outer one.
  Template Block() {
    if (++depth_ > kMaxBlockDepth) Refuse("its chat template nests over ", kMaxBlockDepth, " deep");
    std::vector<Template> statements;
    while (Peek().kind != Token::kEnd &&
           !(Sees("{%") && (Peek(1).text.starts_with("end") || Sees("else", 1) || Sees("elif", 1))))
      statements.push_back(Statement());
    --depth_;
    return [statements = std::move(statements)](Context& context) {
      for (const Template& statement : statements) {
        context.Spend({}, kStatementCost);
        if (const Flow flow = statement(context); flow != Flow::kOn) return flow;
      }
      return Flow::kOn;
    };
  }

  static Template Printing(Expression x) {
    return [x = std::move(x)](Context& context) {
      context.out += ToText(context.Spend(x(context)));
      return Flow::kOn;
    };
  }

  Template Statement() {
    if (Peek().kind == Token::kText)
      return Printing([text = Value(Take(Token::kText))](Context&) { return text; });
    if (Accept("{{")) {
      Expression x = Conditional();
      Expect("end");
      return Printing(std::move(x));
    }
    Expect("{%");
    const std::string word = Take(Token::kName);
    if (word == "if") return If();
    if (word == "for") return For();
    if (word == "set") return Set();
    if (word != "break" && word != "continue" && word != "generation")
      Refuse("its chat template has the tag ", Shown(word), ", which is not supported");
    Expect("end");
    if (word != "generation")
      return [flow = word == "break" ? Flow::kBreak : Flow::kContinue](Context&) { return flow; };
    Template body = Block();
    ExpectTag("endgeneration");
    return body;
  }

  Template Otherwise(std::string_view close) {
    Template body = [](Context&) { return Flow::kOn; };
    if (AcceptTag("else")) {
      Expect("end");
      body = Block();
    }
    ExpectTag(close);
    return body;
  }

  Template If() {
    std::vector<std::pair<Expression, Template>> branches;
    do {
      Expression test = Conditional();
      Expect("end");
      branches.emplace_back(std::move(test), Block());
    } while (AcceptTag("elif"));
    return [branches = std::move(branches), otherwise = Otherwise("endif")](Context& context) {
      for (const auto& [test, body] : branches) {
        context.Spend({}, kStatementCost);
        if (IsTrue(test(context))) return body(context);
      }
      return otherwise(context);
    };
  }

  std::vector<std::string> Names() {
    std::vector<std::string> names = {Take(Token::kName)};
    while (Accept(",")) names.push_back(Take(Token::kName));
    return names;
  }

  // Each turn has a scope of its own.
  Template For() {
    const std::vector<std::string> names = Names();
    Expect("in");
    Expression source = Or(), test = Accept("if") ? Conditional() : Expression();
    Expect("end");
    Template body = Block();
    return [names, source = std::move(source), test = std::move(test), body = std::move(body),
            otherwise = Otherwise("endfor")](Context& context) {
      List items = ElementsOf(source(context)).As<List>();
      context.Spend({}, std::ssize(items) * kStatementCost);
      context.scopes.emplace_back();
      std::erase_if(items, [&](const Value& item) {
        return test && (Bind(names, item, context), !IsTrue(test(context)));
      });
      for (int64_t at = 0; at < std::ssize(items); ++at) {
        context.scopes.back() = {{"loop", LoopAt(items, at)}};
        Bind(names, items[at], context);
        if (body(context) == Flow::kBreak) break;
      }
      context.scopes.pop_back();
      return items.empty() ? otherwise(context) : Flow::kOn;
    };
  }

  Template Set() {
    const std::vector<std::string> names = Names();
    const std::string field = Accept(".") ? Take(Token::kName) : "";
    Expression x = Accept("=") ? Conditional() : Expression();
    Expect("end");
    if (!x) {
      x = [body = Block()](Context& context) {
        std::string outer = std::exchange(context.out, {});
        body(context);
        return Value(std::exchange(context.out, std::move(outer)));
      };
      ExpectTag("endset");
    }
    return [names, field, x = std::move(x), owner = Named(names[0])](Context& context) {
      const Value value = x(context);
      if (field.empty()) {
        Bind(names, value, context);
      } else {
        (*owner(context).As<Namespace>())[field] =
            Value(List{value}).As<List>()[0];  // The list checks it.
      }
      return Flow::kOn;
    };
  }

  int depth_ = 0;
};

}  // namespace

Value Context::Spend(Value value, int64_t more) {
  if ((budget -= value.weight() + more) < 0) Raise("it takes too many steps");
  return value;
}

Template Parse(std::string_view source) {
  if (source.size() > kMaxTemplateBytes)
    Refuse("its chat template has over ", kMaxTemplateBytes, " bytes");
  return StatementParser(Tokenize(source)).Whole();
}

std::string Render(const Template& parsed, const Entries& variables) {
  Context context{.scopes = {{}}, .budget = kBaseBudget};
  for (const auto& [name, value] : variables) {
    context.scopes[0][name] = value;
    context.budget += kBudgetPerByte * value.weight();
  }
  parsed(context);
  return std::move(context.out);
}

}  // namespace lull::models::detail::jinja

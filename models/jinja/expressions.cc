#include "models/jinja/expressions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace lull::models::detail::jinja {
namespace {

constexpr int kMaxParts = 400;

Expression Constant(Value value) {
  return [value = std::move(value)](Context&) { return value; };
}

Expression Negated(Expression x) {
  return [x = std::move(x)](Context& context) { return Value(!IsTrue(x(context))); };
}

// At worst, one text is compared with another at each of its places.
int64_t CostOfSearching(const Value& whole, const Value& part) {
  const bool are_texts = whole.If<std::string>() != nullptr && part.If<std::string>() != nullptr;
  return are_texts ? whole.weight() * (part.weight() / 64) : 0;
}

Expression Binary(std::string_view symbol, Expression a, Expression b) {
  return [symbol, a = std::move(a), b = std::move(b)](Context& context) {
    const Value left = a(context);
    if (symbol == "and" || symbol == "or")
      return IsTrue(left) == (symbol == "or") ? left : b(context);
    const Value right = b(context);
    if (symbol == "in") context.Spend({}, CostOfSearching(right, left));
    return context.Spend(Operate(symbol, left, right),
                         symbol == "in" ? right.weight() : std::min(left.weight(), right.weight()));
  };
}

// A list knows its length.
int64_t CostOfCounting(const Value& x) { return x.If<List>() != nullptr ? 1 : x.weight(); }

}  // namespace

bool ExpressionParser::Sees(std::string_view word, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == Token::kSymbol || token.kind == Token::kName) && token.text == word;
}

bool ExpressionParser::Accept(std::string_view word) {
  if (!Sees(word)) return false;
  if (word == "end") parts_ = 0;
  ++at_;
  return true;
}

void ExpressionParser::Expect(std::string_view word) {
  if (!Accept(word) || (word == "end" && tokens_[at_ - 1].kind != Token::kSymbol))
    Refuse("its chat template has ", Shown(Peek().text), " in place of \"", word, "\"");
}

std::string ExpressionParser::Take(Token::Kind kind) {
  if (Peek().kind != kind) Refuse("its chat template has an unexpected ", Shown(Peek().text));
  return tokens_[at_++].text;
}

void ExpressionParser::Count() {
  if (++parts_ > kMaxParts)
    Refuse("its chat template has an expression of over ", kMaxParts, " parts");
}

Expression ExpressionParser::Conditional() {
  Expression x = Or();
  if (!Accept("if")) return x;
  Expression test = Or();
  return [x = std::move(x), test = std::move(test),
          otherwise = Accept("else") ? Conditional() : Constant({})](Context& context) {
    return IsTrue(test(context)) ? x(context) : otherwise(context);
  };
}

Expression ExpressionParser::Chain(std::initializer_list<std::string_view> symbols, Level next) {
  for (Expression x = (this->*next)();;) {
    const auto* symbol =
        std::ranges::find_if(symbols, [&](std::string_view word) { return Accept(word); });
    if (symbol == symbols.end()) return x;
    x = Binary(*symbol, std::move(x), (this->*next)());
  }
}

Expression ExpressionParser::Or() { return Chain({"or"}, &ExpressionParser::And); }
Expression ExpressionParser::And() { return Chain({"and"}, &ExpressionParser::Not); }

Expression ExpressionParser::Not() {
  if (!Accept("not")) return Comparison();
  Count();
  return Negated(Not());
}

// Python's chains, such as a < b < c, are left for the caller to refuse.
Expression ExpressionParser::Comparison() {
  Expression x = Sum();
  const bool negates = Sees("in", 1) && Accept("not");
  for (const std::string_view symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
    if (!Accept(symbol)) continue;
    x = Binary(symbol, std::move(x), Sum());
    return negates ? Negated(std::move(x)) : x;
  }
  return x;
}

Expression ExpressionParser::Filtered() {
  Expression x = Signed();
  for (bool is_test = false; (is_test = Accept("is")) || Accept("|");) {
    Count();
    const bool negates = is_test && Accept("not");
    const std::string name = Take(Token::kName);
    ArgumentList arguments = [](Context&) { return Arguments(); };
    const bool is_word = Sees("and") || Sees("or") || Sees("else") || Sees("if") || Sees("is");
    if (Accept("(")) {
      arguments = Call();
    } else if (is_test && !is_word && (Peek().kind != Token::kSymbol || Sees("["))) {
      arguments = [one = Signed()](Context& context) { return Arguments{{one(context)}}; };
    }
    x = [=, x = std::move(x)](Context& context) {
      const Value value = x(context);
      const Arguments given = arguments(context);
      int64_t cost = name == "length" ? CostOfCounting(value) : is_test ? 0 : value.weight();
      for (const Value& each : given.given)
        cost += each.weight() * (value.If<List>() != nullptr ? std::ssize(value.As<List>()) : 1);
      const Value first = given.Get(0, "sep");
      if (name == "in") cost += CostOfSearching(first, value);
      if (name == "trim" || name == "replace") cost += CostOfSearching(value, first);
      context.Spend({}, cost);
      return is_test ? Value(CallTest(name, value, given) != negates)
                     : context.Spend(CallFilter(name, value, given));
    };
  }
  return x;
}

Expression ExpressionParser::Signed() {
  Count();
  if (Accept("-")) return Binary("-", Constant(int64_t{0}), Signed());
  return Suffixed(Primary());
}

Expression ExpressionParser::Suffixed(Expression x) {
  for (; Sees("[") || Sees("."); Count()) {
    if (Accept("[")) {
      x = Subscript(std::move(x));
      continue;
    }
    Expect(".");
    const std::string name = Take(Token::kName);
    if (!Accept("(")) {
      x = [x = std::move(x), key = Value(name)](Context& context) {
        return ItemOf(x(context), key);
      };
      continue;
    }
    x = [x = std::move(x), name, arguments = Call()](Context& context) {
      const Value value = x(context);
      const Arguments given = arguments(context);
      context.Spend(value, CostOfSearching(value, given.Get(0, "sep")));
      return context.Spend(CallMethod(name, value, given));
    };
  }
  return x;
}

Expression ExpressionParser::Subscript(Expression x) {
  std::array bounds = {Constant({}), Constant({}), Constant({})};
  size_t colons = 0;
  for (;; ++colons) {
    if (!Sees(":") && !Sees("]")) bounds[colons] = Conditional();
    if (colons == 2 || !Accept(":")) break;
  }
  Expect("]");
  return [x = std::move(x), bounds = std::move(bounds), colons](Context& context) {
    const Value whole = x(context), first = bounds[0](context);
    context.Spend({},
                  whole.If<std::string>() != nullptr ? whole.weight() * int64_t{sizeof(Value)} : 0);
    return colons == 0
               ? ItemOf(whole, first)
               : context.Spend(SliceOf(whole, first, bounds[1](context), bounds[2](context)));
  };
}

Expression ExpressionParser::Primary() {
  if (Accept("[")) return Listed({}, "]");
  if (Accept("{")) return Mapping();
  if (Accept("(")) {
    Expression x = Conditional();
    if (Accept(",")) return Listed({std::move(x)}, ")");
    Expect(")");
    return x;
  }
  if (Peek().kind == Token::kName) return Named(Take(Token::kName));
  if (Peek().kind == Token::kNumber) {
    const std::string digits = Take(Token::kNumber);
    if (int64_t whole = 0; absl::SimpleAtoi(digits, &whole)) return Constant(whole);
    double number = 0;
    if (!absl::SimpleAtod(digits, &number)) Refuse("its chat template has the number ", digits);
    return Constant(number);
  }
  std::string text = Take(Token::kString);
  while (Peek().kind == Token::kString) text += Take(Token::kString);
  return Constant(text);
}

Expression ExpressionParser::Named(const std::string& name) {
  if (name == "true" || name == "True" || name == "false" || name == "False")
    return Constant(name.size() == 4);
  if (name == "none" || name == "None") return Constant(nullptr);
  if (Accept("("))
    return [name, arguments = Call()](Context& context) {
      return context.Spend(CallFunction(name, arguments(context)));
    };
  return [name](Context& context) {
    for (auto scope = context.scopes.rbegin(); scope != context.scopes.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    return IsFunction(name) ? Value(true) : Value();  // Templates ask whether one is defined.
  };
}

Expression ExpressionParser::Mapping() {
  std::vector<std::array<Expression, 2>> pairs;
  while (!Accept("}")) {
    Expression key = Conditional();
    Expect(":");
    pairs.push_back({std::move(key), Conditional()});
    if (!Sees("}")) Expect(",");
  }
  return [pairs = std::move(pairs)](Context& context) {
    Entries entries;
    for (const auto& [key, value] : pairs)
      entries.emplace_back(ToText(context.Spend(key(context))), value(context));
    return Value(std::move(entries));
  };
}

Expression ExpressionParser::Listed(std::vector<Expression> items, std::string_view close) {
  while (!Accept(close)) {
    items.push_back(Conditional());
    if (!Sees(close)) Expect(",");
  }
  return [items = std::move(items)](Context& context) {
    List list;
    for (const Expression& item : items) list.push_back(item(context));
    return Value(std::move(list));
  };
}

ExpressionParser::ArgumentList ExpressionParser::Call() {
  std::vector<std::pair<std::string, Expression>> all;
  while (!Accept(")")) {
    std::string name = Sees("=", 1) ? Take(Token::kName) : "";
    if (!name.empty()) Expect("=");
    all.emplace_back(std::move(name), Conditional());
    if (!Sees(")")) Expect(",");
  }
  return [all = std::move(all)](Context& context) {
    Arguments arguments;
    for (const auto& [name, x] : all)
      name.empty() ? arguments.given.push_back(x(context))
                   : arguments.named.push_back({name, x(context)});
    return arguments;
  };
}

}  // namespace lull::models::detail::jinja

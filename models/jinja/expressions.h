// Turns the tokens of an expression into a function, by recursive descent.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "models/jinja/builtins.h"
#include "models/jinja/lexer.h"
#include "models/jinja/template.h"

namespace lull::models::detail::jinja {

using Expression = std::function<Value(Context&)>;

class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  // These are for symbols and names.
  bool Sees(std::string_view word, size_t ahead = 0) const;
  bool Accept(std::string_view word);
  void Expect(std::string_view word);
  std::string Take(Token::Kind kind);

  // The second stops at an "if".
  Expression Conditional();
  Expression Or();
  // What a name that has just been taken stands for.
  Expression Named(const std::string& name);

 private:
  using Level = Expression (ExpressionParser::*)();
  using ArgumentList = std::function<Arguments(Context&)>;

  // Bounds the size of a tag's expression, and so the depth of its recursion.
  void Count();
  Expression Chain(std::initializer_list<std::string_view> symbols, Level next);
  Expression And();
  Expression Not();
  Expression Comparison();
  Expression Sum() { return Chain({"+", "-"}, &ExpressionParser::Concatenation); }
  Expression Concatenation() { return Chain({"~"}, &ExpressionParser::Product); }
  Expression Product() { return Chain({"*", "/", "//", "%"}, &ExpressionParser::Filtered); }
  Expression Filtered();
  Expression Signed();
  Expression Suffixed(Expression x);
  Expression Subscript(Expression x);
  Expression Primary();
  Expression Mapping();
  // After their opening mark.
  Expression Listed(std::vector<Expression> items, std::string_view close);
  ArgumentList Call();

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int parts_ = 0;
};

}  // namespace lull::models::detail::jinja

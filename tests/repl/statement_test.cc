// Where the prompt takes a statement to end.
#include "repl/statement.h"

#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "repl/rewrites.h"

namespace lull::repl {
namespace {

Statement Gather(const std::string& text) {
  Statement statement;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) statement.Add(line);
  return statement;
}

TEST(Statement, SuggestsLullsFormOfAnIndex) {
  for (const auto& [text, index] : std::initializer_list<std::pair<const char*, const char*>>{
           {"y = x[0, f(1, 2)];", "x[{0, f(1, 2)}]"},
           {"x[:, -1]", "x[{Slice{}, -1}]"},
           {"x[a::b:]", "x[Slice{a::b, {}}]"},
           {"x[::2]", "x[Slice{{}, {}, 2}]"},
           {"x[..., None]", "x[{ellipsis, new_axis}]"},
           {"x[{0, 1}] + x[a ? 1 : 2] + f(\"x[0, 1]\")", ""},
           {"auto [a, b] = f([c, d] { return [e, f] {}; });", ""}}) {
    EXPECT_EQ(SuggestedIndex(Gather(text)), index) << text;
  }
}

TEST(Statement, OnlyBindingsOutsideBracesAreRewritten) {
  for (const char* text : {"{ auto [a, b] = f(); }", "for (auto [a, b] : f()) g(a);",
                           "puts(\"; auto [a, b] = f();\");  // ; auto [c, d] = f();"}) {
    EXPECT_EQ(WithoutBindings(Gather(text)), text);
  }
}

TEST(Statement, Unfinished) {
  for (const char* text :
       {"f(1,", "x +", "auto y =  // Soon.", "std::cout <<", "for (int i = f(); i < 1'000; ++i)",
        "if (a) b; else", "if constexpr (a)", "do", "do {\n}", "template <class T>", "/* a;",
        "auto s = R\"x(a)\";", "f(\")\"", "f(')' /* ) */", "#if A", "#define A \\"}) {
    EXPECT_TRUE(Gather(text).unfinished()) << text;
  }
}

TEST(Statement, Finished) {
  for (const char* text :
       {"x", "i++", "x * 2.", "f(x)", "verify(x)", "x  // (", "f(\"(\\\"\", '(')", "f(1'000)",
        "for (;;)\n  f();", "do {\n} while (a);", "template <class T>\nT f(T t) { return t; }",
        "/* (\n*/ x", "auto s = R\"x(\n#if (\n)x\";", "#include <map>", "#if A\n#endif",
        "#define A \\\n  (", "f(x))"}) {
    EXPECT_FALSE(Gather(text).unfinished()) << text;
  }
}

TEST(Statement, Blank) {
  for (const char* text : {" ", "// a", "/* a\n*/"}) EXPECT_TRUE(Gather(text).blank()) << text;
  for (const char* text : {"x", "#pragma x", "/* a"}) EXPECT_FALSE(Gather(text).blank()) << text;
}

TEST(Statement, TheNextLineMayContinueIt) {
  for (const char* heading : {"int f(int a)", "struct A", "A::A()", "auto g = [&]()", "namespace"})
    EXPECT_TRUE(Gather(heading).ContinuesWith("{")) << heading;
  for (const char* next : {"  + b;", "<< b;", ".item()", "? a : b", "&& b"}) {
    EXPECT_TRUE(Gather("f(a)").ContinuesWith(next)) << next;
    EXPECT_FALSE(Gather("f(a);").ContinuesWith(next)) << next;
  }
  for (const char* next : {"{", "-x", "*p", ".q", "::f()", "g(a)", "", "elsewhere"}) {
    EXPECT_FALSE(Gather("f(a)").ContinuesWith(next)) << next;
  }
  EXPECT_TRUE(Gather("if (a) {}").ContinuesWith("// Otherwise:"));
  EXPECT_TRUE(Gather("if (a) {}\n// Otherwise:").ContinuesWith("else {"));
  EXPECT_TRUE(Gather("try {}").ContinuesWith("catch (...) {}"));
}

}  // namespace
}  // namespace lull::repl

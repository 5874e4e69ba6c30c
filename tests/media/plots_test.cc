// Plots, read back from their SVG, their pixels and their characters.
#include <regex>
#include <sstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "lull/media.h"
#include "lull/plot.h"
#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

using PlotTest = FileTest;

// The first group of each match.
std::vector<std::string> All(const Figure& figure, const std::string& pattern) {
  std::istringstream lines(figure.to_svg());
  const std::regex regex(pattern);
  std::vector<std::string> found;
  std::smatch match;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_search(line, match, regex)) found.push_back(match[1]);
  }
  return found;
}

std::vector<std::string> Texts(const Figure& figure) { return All(figure, ">([^<]*)</text>"); }
std::vector<std::string> Lines(const Figure& figure) {
  return All(figure, R"re(points="([^"]*)".*stroke-width="1.6")re");
}

TEST_F(PlotTest, APointLiesAtItsTicks) {
  const Figure figure = plot(tensor({0, 4, 10}), tensor({0, 100, 40}));
  const std::string x = All(figure, R"re(translate\((\S+) .*"middle">4<)re").at(0);
  const std::string y = All(figure, R"re(translate\(\S+ (\S+)\).*"end">100<)re").at(0);
  EXPECT_THAT(Lines(figure).at(0), HasSubstr(" " + x + "," + y + " "));
}

TEST_F(PlotTest, LabelsStayText) {
  const Figure figure =
      plot(ones({2}), {.title = "</svg><script>&", .x_label = "Größe\x1b[2J\xff", .label = "a"});
  EXPECT_THAT(Texts(figure),
              IsSupersetOf({"&lt;/svg&gt;&lt;script&gt;&amp;", "Größe [2J\ufffd", "a"}));
  EXPECT_THAT(Describe(figure), HasSubstr("Größe [2J\ufffd"));
}

TEST_F(PlotTest, GapsColumnsAndLogarithms) {
  EXPECT_EQ(Lines(plot(tensor({1.0, 2.0, kNan, 3.0, 4.0, kInf, 5.0, 6.0}))).size(), 3);
  const Figure columns = plot(ones({4, 3}), {.label = "w"});
  EXPECT_EQ(Lines(columns).size(), 3);
  EXPECT_THAT(Texts(columns), Contains("w 2"));
  EXPECT_THAT(Texts(plot(tensor({0.001, 0.0, 1.0, 10.0}), {.log_y = true})),
              IsSupersetOf({"0.001", "0.01", "0.1", "10"}));
}

TEST_F(PlotTest, AnyRangeHasDistinctFiniteTicks) {
  for (const Tensor& y :
       {tensor({-1.7e308, 1.7e308}, f64), tensor({5e-324, 2e-323}, f64),
        tensor({1e9, 1e9 + 1e-3}, f64), zeros({3}), tensor({kNan}), zeros({0}), tensor({7})}) {
    for (const bool log : {false, true}) {
      const Figure figure = plot(y, {.log_y = log}) + scatter(y, y);
      EXPECT_THAT(figure.to_svg(), Not(testing::ContainsRegex("nan|inf")));
      std::vector<std::string> ticks = All(figure, R"re("end">([^<]*)<)re");
      EXPECT_GE(ticks.size(), 2) << y;
      EXPECT_EQ(std::ranges::adjacent_find(ticks), ticks.end()) << y;
      figure.save(PathOf("a.png"));
    }
  }
}

TEST_F(PlotTest, AMillionPointsMakeASmallFileAndKeepTheirSpike) {
  const Tensor y = where(arange(1'000'000) == 654'321, 50, random::uniform({1'000'000}));
  const std::string svg = plot(y).to_svg();
  EXPECT_LT(svg.size(), 80'000);
  plot(y).save(PathOf("a.png"));
  const Tensor top = load_image(PathOf("a.png"))[Slice{30, 40}].to(i32);
  EXPECT_TRUE(any_of(top[{ellipsis, 2}] - top[{ellipsis, 0}] > 100).item<bool>());
  EXPECT_LT(scatter(random::normal({1'000'000}), random::normal({1'000'000})).to_svg().size(),
            1'500'000);
}

TEST_F(PlotTest, BarsAreAsTallAsTheirCounts) {
  const std::vector<std::string> heights =
      All(hist(tensor({0.0, 0.1, 0.2, kNan, 3.0}), {.bins = 3}),
          R"re(height="([^"]*)".*fill-opacity)re");
  ASSERT_EQ(heights.size(), 2);
  EXPECT_NEAR(std::stod(heights[0]) / std::stod(heights[1]), 3, 1e-3);
}

TEST_F(PlotTest, AnImageHasRowZeroAtTheTop) {
  imshow(tensor({{{255, 0, 0}}, {{0, 0, 255}}}, u8)).save(PathOf("a.png"), {400, 400});
  const Tensor image = load_image(PathOf("a.png"));
  EXPECT_TRUE(Is(image[{100, 200}], {255, 0, 0}));
  EXPECT_TRUE(Is(image[{300, 200}], {0, 0, 255}));
  EXPECT_THAT(Texts(imshow(tensor({{-20, 60}}))), IsSupersetOf({"-20", "60"}));
}

TEST_F(PlotTest, CharactersFitATerminal) {
  std::istringstream text(Describe(plot(arange(5), {.title = std::string(200, 'x')})));
  int rows = 0;
  for (std::string line; std::getline(text, line); ++rows)
    EXPECT_LE(std::ranges::count_if(line, [](char c) { return (c & 0xC0) != 0x80; }), 80);
  EXPECT_EQ(rows, 20);
  EXPECT_THAT(text.str(), Not(HasSubstr("\x1b")));
}

TEST_F(PlotTest, BadInput) {
  EXPECT_ERROR(plot(ones({3}), ones({4})), ShapeError, "(3,)", "(4,)");
  EXPECT_ERROR(plot(ones({2, 2, 2})), ShapeError, "(2, 2, 2)");
  EXPECT_ERROR(plot(tensor(1)), ShapeError, "()");
  EXPECT_ERROR(imshow(ones({3, 8, 8})), ShapeError, "transpose");
  EXPECT_ERROR(hist(ones({3}), {.bins = 0}), ValueError, "bins");
  EXPECT_ERROR(imshow(ones({2, 2})) + imshow(ones({2, 2})), ValueError, "one image");
  EXPECT_ERROR(Figure().save(PathOf("a.pdf")), FileError, ".svg");
  EXPECT_ERROR(Figure().to_svg({10, 10}), ValueError, "200");
}

}  // namespace
}  // namespace lull::test

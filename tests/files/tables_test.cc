#include <cmath>
#include <cstdlib>
#include <format>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Names = std::vector<std::string>;
using Tables = FileTest;

TEST_F(Tables, AreTheSameHoweverPeopleSaveThem) {
  const std::string clean = "city,x,y\nOslo,1.5,-2\nRome,,30\n";
  for (const std::string& text : std::vector<std::string>{
           clean, Gzip(clean), "\ufeffcity,x,y\r\nOslo,1.5,-2\r\nRome,NA,30",
           "city,x,y\rOslo,1.5,-2\rRome,,3e1\r", "city;x;y\nOslo;1,5;\u22122\nRome;;30\n",
           "city\tx\ty\nOslo\t1.5\t-2\nRome\t\t+30\n", "sep=|\ncity|x|y\nOslo|1.5|-2\nRome||30\n",
           "\"city\",\"x\",\"y\"\n\"Oslo\",\"1,5\",\"-2\"\n\"Rome\",\"\",\"30\"\n",
           "Weather, by city\n\ncity,x,y\nOslo,1.5,-2\n\n,,\nRome,,30\n\n",
           "Weather,,\n,,\ncity,x,y\nOslo,1.5,-2\nRome,,30\n",
           "city, x, y,\n Oslo , 1.5, -2,\nRome, , 30,\n"}) {
    SCOPED_TRACE(text);
    const Table table = load_table(Put("t.csv", text));
    EXPECT_EQ(table.names, (Names{"x", "y"}));
    EXPECT_TRUE(Matches(table.values, f64, {{2, 2}, {1.5, -2, kNan, 30}}));
    EXPECT_EQ(table.text, (decltype(table.text){{"city", {"Oslo", "Rome"}}}));
  }
}

TEST_F(Tables, RoundEachNumberAsStrtodDoes) {
  std::mt19937 random(1);
  Names cells = {"-0", "-0.0", "5.", ".5", "-.5", "+.5e1", "-inf", "999999999999999"};
  for (int i = 0; i < 20'000; ++i) {
    std::string digits(1 + random() % 24, '0');
    for (char& digit : digits) digit = static_cast<char>('0' + random() % 10);
    digits.insert(random() % (digits.size() + 1), ".");
    cells.push_back((i % 3 == 0 ? "-" : "") + digits);
  }
  std::string text = "x\n";
  for (const std::string& cell : cells) text += cell + "\n";
  const std::vector<double> values = load_table(Put("t.csv", text)).values.to_vector<double>();
  ASSERT_EQ(values.size(), cells.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    ASSERT_EQ(values[i], std::strtod(cells[i].c_str(), nullptr)) << cells[i];
    ASSERT_EQ(std::signbit(values[i]), cells[i][0] == '-') << cells[i];
  }
  const Names words = {"-", "+", ".", "-.", "-+1", "1.2.3", "1e"};
  for (const std::string& word : words)
    EXPECT_EQ(load_table(Put("t.csv", "x\n" + word)).names, Names{}) << word;
  for (const std::string signs : {"--1", "+-1"})
    EXPECT_ERROR(load_table(Put("t.csv", "x\n" + signs)), FileError, "no plain number");
}

TEST_F(Tables, KeepCodesDatesAndWordsAsText) {
  const Table table = load_table(
      Put("t.csv",
          ",zip,id,day,note,n\n0,01234,9007199254740993,01.02.2024,\"a \"\"b\"\",\nc\",7\n"
          "1,98765,1,2024-03-04,,8\n"),
      {.text = {"n"}});
  EXPECT_EQ(table.names, Names{"0"});
  EXPECT_EQ(table.text.at("zip"), (Names{"01234", "98765"}));
  EXPECT_EQ(table.text.at("id"), (Names{"9007199254740993", "1"}));
  EXPECT_EQ(table.text.at("day"), (Names{"01.02.2024", "2024-03-04"}));
  EXPECT_EQ(table.text.at("note"), (Names{"a \"b\",\nc", ""}));
  EXPECT_EQ(table.text.at("n"), (Names{"7", "8"}));
  EXPECT_ERROR_HERE(table.at("zip"), ValueError, "holds text");
  EXPECT_ERROR_HERE(table.at("z"), ValueError, "no column 'z'");
}

TEST_F(Tables, NameTheLineAndTheCause) {
  const auto load = [&](const std::string& text) { load_table(Put("t.csv", text)); };
  EXPECT_ERROR(load("a,b\n1,2\n\"x\ny\",4\n5,6\n7"), FileError, "line 6", "1 cell");
  EXPECT_ERROR(load("a,b\n1,2\n3,4,5\n6,7"), FileError, "line 3", "3 cells");
  EXPECT_ERROR(load("a,b\n1,2\n3,4o\n5,6"), FileError, "line 3", "'4o'", "'b'");
  EXPECT_ERROR(load("a,b\n1,$2\n3,$4"), FileError, "line 2", "'$2'", "format");
  EXPECT_ERROR(load("a;b\n1;1.234,5\n3;4,5"), FileError, "line 2", "format");
  EXPECT_ERROR(load("a;b\n1;1.234\n3;4"), FileError, "line 2", "'1.234'", "decimal");
  EXPECT_ERROR(load("a,b\n1.5,\"1,234\"\n3,4"), FileError, "line 2", "'1,234'", "thousands");
  EXPECT_ERROR(load("a,b\n1,\"2\n3,4"), FileError, "line 2", "quote");
  EXPECT_ERROR(load("a,a\n1,2"), FileError, "line 1", "two columns 'a'");
  EXPECT_ERROR(load("1,2\n3,4"), FileError, "line 1", "header");
  EXPECT_ERROR(load("a,b\nK\xf6ln,2"), FileError, "line 2", "UTF-8");
  EXPECT_ERROR(load(std::string("\xff\xfe"
                                "a\0",
                                4)),
               FileError, "UTF-16");
  EXPECT_ERROR(load("\n"), FileError, "no rows");
}

TEST_F(Tables, LoseNoRowToTheHeader) {
  const auto load = [&](const std::string& text, const TableOptions& options = {}) {
    return load_table(Put("t.csv", text), options);
  };
  EXPECT_ERROR(load("mpg\tcyl\nMazda\t21\t6\nDatsun\t22.8\t4\n"), FileError, "line 1", "2 cells",
               "3");
  EXPECT_ERROR(load("a,b\nx,y,z\nu,v,w\n", {.header = true}), FileError, "line 1", "2 cells");
  EXPECT_ERROR(load("5.1,3.5,setosa\n4.9,3,setosa\n"), FileError, "line 1", "header");
  EXPECT_ERROR(load("Bob,30\nAl,40\n"), FileError, "line 1", "header");
  EXPECT_ERROR(load("Al,2000\nBo,850\n"), FileError, "line 1", "header");
  EXPECT_ERROR(load("Al,1931,2004\nBo,1940,2011\n"), FileError, "line 1", "header");
  EXPECT_TRUE(Is(load("# x y\n  1.5   2 \n 13.0  14\n", {.delimiter = ' '}).at("y"), {2, 14}));
  EXPECT_TRUE(Is(load("m,v\n01,1\n12,2\n", {.numbers = {"m"}}).at("m"), {1, 12}));
  EXPECT_ERROR(load("m,v\nno,1\nnay,2\n", {.numbers = {"m"}}), FileError, "line 2", "missing");
  EXPECT_TRUE(
      Is(load("v\n?\n-999\n?\n3\n", {.missing = {"?", "-999"}}).at("v"), {kNan, kNan, kNan, 3}));
  EXPECT_ERROR(load("1.0 2.0\n3.0 4.0\n"), FileError, "spaces", "delimiter");
  EXPECT_EQ(load("country,2019,2020\nPeru,1,2\n").names, (Names{"2019", "2020"}));
  EXPECT_EQ(load("# by x, v2\n# in 2020\na,b\n1,2\n3,4\n").names, (Names{"a", "b"}));
  EXPECT_TRUE(Is(load("Name:,Bob\r\n\r\nt,v\r\n1,2\r\n", {.skip = 2}).at("v"), {2}));
  EXPECT_ERROR(load("x\na,b\n1,2\n3", {.skip = 1}), FileError, "line 4");
  EXPECT_EQ(load("n\tv\n\"Hi\" he said\t2\n", {.quotes = false}).text.at("n"),
            Names{"\"Hi\" he said"});
  EXPECT_EQ(load("p,v\n+4712345678,1\n").text.at("p"), Names{"+4712345678"});
}

TEST_F(Tables, OfManyRowsKeepTheirOrderAndTheirLines) {
  constexpr int kRows = 60000;
  for (const std::string note : {"plain", "two\nlines"}) {
    std::string text = "i,note\n";
    Names notes;
    for (int i = 0; i < kRows; ++i) {
      notes.push_back(std::to_string(i) + note);
      text += std::to_string(i) + ",\"" + notes.back() + "\"\n";
    }
    const Table table = load_table(Put("t.csv", text));
    EXPECT_TRUE(Identical(table.at("i"), Read(arange(kRows).to(f64))));
    EXPECT_EQ(table.text.at("note"), notes);
    const std::string line = note == "plain" ? "line 60002 " : "line 120002 ";
    for (const char* last : {"1o,x", "1", "1,\xff"})
      EXPECT_ERROR(load_table(Put("t.csv", text + last)), FileError, "load_table", line);
  }
}

TEST_F(Tables, HaveColumnsOfTheKindThatAllTheirRowsShow) {
  for (const auto [rows, end] : {std::pair(300, "\r"), {60000, "\n"}, {60000, "\r\n"}}) {
    std::string text = std::string("i,late word,late code,,") + end;
    Names words, codes, unnamed;
    for (int i = 0; i < rows; ++i) {
      words.push_back(i < 100 ? "" : std::string(1 + i % 150, 'w'));
      codes.push_back(i + 1 < rows ? std::to_string(i) : "007");
      unnamed.emplace_back(i == 200 ? "x" : "");
      text += std::format("{},{},{},{},{}", i, words[i], codes[i], unnamed[i], end);
      if (i % 97 == 0) text += std::format("{0},,{0}", end);
    }
    const Table table = load_table(Put("t.csv", text));
    EXPECT_EQ(table.names, Names{"i"});
    EXPECT_TRUE(Identical(table.at("i"), Read(arange(rows).to(f64))));
    EXPECT_TRUE(table.text == (std::map<std::string, Names>{
                                  {"late word", words}, {"late code", codes}, {"3", unnamed}}));
  }
  std::string slip = "x\n";
  for (int i = 0; i < 300; ++i) slip += i < 100 ? "none\n" : "1\n";
  EXPECT_ERROR(load_table(Put("t.csv", slip)), FileError, "load_table", "line 2 ");
}

TEST_F(Tables, TakeMemoryForTheirRowsAndNotForTheirLines) {
  constexpr size_t kRows = 100, kLines = 2000;
  std::string poem;
  for (size_t line = 0; line < kLines; ++line) poem += "la\n";
  for (const std::string& row : {"1,\"" + poem + "\"\n", "1,la" + std::string(2 * kLines, '\n')}) {
    std::string text = "x,note\n";
    for (size_t i = 0; i < kRows; ++i) text += row;
    const std::string path = Put("t.csv", text);
    reset_peak_memory();
    const int64_t before = memory().bytes;
    const Table table = load_table(path);
    EXPECT_EQ(table.text.at("note").capacity(), kRows);
    EXPECT_LT(memory().peak_bytes - before, 2 * text.size() + (1 << 16));
  }
}

TEST_F(Tables, TellWordsOfAnyScriptFromNumbers) {
  for (const std::string word : {"Oslo", "index", "Nice", "東京", "Αθήνα", "«a»", "…", "🙂"})
    EXPECT_EQ(load_table(Put("t.csv", "x\n" + word)).text.at("x"), Names{word});
  EXPECT_TRUE(Is(load_table(Put("t.csv", "x\ninf\nInf\nnull\nNA\n\u22121")).at("x"),
                 {kInf, kInf, kNan, kNan, -1}));
  for (const std::string price : {"£5", "¥5", "€5"})
    EXPECT_ERROR(load_table(Put("t.csv", "x\n" + price)), FileError, "load_table", "format");
  // Cut off, overlong, a surrogate, and past the last code point.
  for (const std::string bad : {"a\xe6\x9d", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"})
    EXPECT_ERROR(load_table(Put("t.csv", "x\n" + bad)), FileError, "load_table", "UTF-8");
}

TEST_F(Tables, OfManyRowsMayFollowALongPreamble) {
  std::string rows = "i,twice\n";
  for (int i = 0; i < 60000; ++i) rows += std::to_string(i) + "," + std::to_string(2 * i) + "\r\n";
  for (const std::string& text : {rows, Gzip(rows), std::string(300'000, '\n') + rows}) {
    const Table table = load_table(Put("t.csv", text));
    EXPECT_TRUE(Identical(table.at("twice"), Read(arange(60000).to(f64) * 2)));
  }
}

TEST_F(Tables, TakeOptionsForWhatIsInDoubt) {
  EXPECT_TRUE(Is(load_table(Put("t.csv", "a;b\n1;1.234"), {.decimal = '.'}).at("b"), {1.234}));
  const std::string numbers = Put("n.csv", "1 2\n3 4");
  EXPECT_TRUE(Is(load_table(numbers, {.delimiter = ' ', .header = false}).at("1"), {2, 4}));
  EXPECT_TRUE(Is(load_table(numbers, {.delimiter = ' ', .header = true}).at("1"), {3}));
  EXPECT_TRUE(Is(load_table(Put("one.csv", "x\n1,5\n2,25")).at("x"), {1.5, 2.25}));
  EXPECT_EQ(load_table(Put("none.csv", "x,y")).values.shape(), (Shape{0, 2}));
}

TEST_F(Tables, SaveTextSoThatItStaysText) {
  const Table table{{"=SUM(A1)", "2024"},
                    tensor({{0.1, 1e300}, {kNan, kNan}, {-kInf, 0x1p60}}, f64),
                    {{"a, b", {"@x", "007", "'-1"}}, {"c", {"", " pad\n", "it's \"so\""}}}};
  save_table(PathOf("t.csv"), table);
  EXPECT_EQ(Get("t.csv"),
            "'=SUM(A1),'2024,\"a, b\",c\n0.1,1e+300,'@x,\"\"\n\"\",,'007,\" pad\n\"\n"
            "-inf,1.152921504606847e+18,''-1,\"it's \"\"so\"\"\"\n");
  save_table(PathOf("t.tsv"), table);
  for (const char* name : {"t.csv", "t.tsv"}) {
    const Table loaded = load_table(PathOf(name));
    EXPECT_EQ(loaded.names, table.names);
    EXPECT_EQ(loaded.text, table.text);
    EXPECT_TRUE(Identical(loaded.values, Read(table.values)));
  }
}

TEST_F(Tables, AreCheckedBeforeAnythingIsWritten) {
  const std::string path = PathOf("t.csv");
  EXPECT_ERROR(save_table(path, {{"a"}, ones({2, 2})}), ShapeError, "[rows, 1]");
  EXPECT_ERROR(save_table(path, {{"a", "a"}, ones({2, 2})}), ValueError, "'a'");
  EXPECT_ERROR(save_table(path, {{"a"}, ones({2, 1}), {{"b", {"x"}}}}), ShapeError, "'b'");
  EXPECT_ERROR(save_table(path, {{"a"}, full({1, 1}, int64_t{1} << 60, i64)}), ValueError, "2^53");
  EXPECT_ERROR(save_table(PathOf("t.txt"), {{"a"}, ones({2, 1})}), FileError, ".csv");
  EXPECT_TRUE(Listing().empty());
}

}  // namespace
}  // namespace lull::test

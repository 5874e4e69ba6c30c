#include "models/text/pipeline.h"

#include <algorithm>

#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

constexpr char kEscape = '\xff';
constexpr size_t kMaxFrameTokens = 1024;

// Older files do not name the type.
WordModel MakeWordModel(const Json& part, Vocabulary& vocabulary) {
  const auto type = Get<std::string>(part, "type",
                                     part.contains("merges")                     ? "BPE"
                                     : Field(part, "vocab").is_array()           ? "Unigram"
                                     : part.contains("max_input_chars_per_word") ? "WordPiece"
                                                                                 : "WordLevel");
  if (type == "BPE") return MakeBpe(part, vocabulary);
  if (type == "Unigram") return MakeUnigram(part, vocabulary);
  if (type != "WordPiece") Refuse("the model ", Shown(type), " is not supported");
  return MakeWordPiece(part, vocabulary);
}

}  // namespace

Pipeline::Pipeline(const Json& description)
    : normalize_(MakeNormalizer(Field(description, "normalizer"))),
      split_(MakePreTokenizer(Field(description, "pre_tokenizer"))),
      tokenize_(MakeWordModel(Field(description, "model", Json::value_t::object), vocabulary_)),
      decode_(MakeDecoder(Field(description, "decoder"))) {
  for (const Json& token : Field(description, "added_tokens")) AddToken(token);
  is_special_.resize(vocabulary_.tokens.size());
  for (const Added& token : added_) is_special_[token.id] = token.is_special;
  for (const Json* step : StepsOf(Field(description, "post_processor"), "processors"))
    AddFrame(*step);
}

void Pipeline::AddToken(const Json& token) {
  const auto content = Get<std::string>(token, "content");
  const int64_t known = vocabulary_.Find(content),
                id = known >= 0 ? known : Get<int64_t>(token, "id");
  if (known < 0) {
    vocabulary_.Add(content, id);
    vocabulary_.ids.erase(content);
  }
  const bool is_special = Get(token, "special", false);
  const auto place = static_cast<int32_t>(added_.size());
  added_.push_back({static_cast<int32_t>(id), Get(token, "single_word", false),
                    Get(token, "lstrip", false), Get(token, "rstrip", false), is_special});
  added_ids_[content] = added_.back().id;
  Get(token, "normalized", !is_special) ? normalized_.Add(normalize_(content), place)
                                        : raw_.Add(content, place);
  if (is_special) special_.Add(content, place);
}

void Pipeline::AddFrame(const Json& part) {
  const auto type = Get<std::string>(part, "type");
  Tokens before, after;
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    before = {part.at("cls").at(1).get<int64_t>()};
    after = {part.at("sep").at(1).get<int64_t>()};
  } else if (type == "TemplateProcessing") {
    int texts = 0;
    for (const Json& item : Field(part, "single", Json::value_t::array)) {
      if (item.contains("Sequence") && ++texts > 0) continue;
      const auto name = Get<std::string>(Field(item, "SpecialToken"), "id");
      for (const Json& id :
           Field(Field(Field(part, "special_tokens"), name), "ids", Json::value_t::array)) {
        (texts == 0 ? before : after).push_back(id.get<int64_t>());
        if (before.size() + after.size() > kMaxFrameTokens)
          Refuse("its template adds over ", kMaxFrameTokens, " tokens");
      }
    }
    if (texts != 1) Refuse("its template for one text holds ", texts);
  } else if (type != "ByteLevel") {
    Refuse("the post-processor ", Shown(type), " is not supported");
  }
  before_.insert(before_.begin(), before.begin(), before.end());
  after_.insert(after_.end(), after.begin(), after.end());
  for (const int64_t id : Framed({})) {
    if (id < 0 || id >= size()) Refuse("its post-processor adds ", id, ", which is no token");
  }
}

std::string Pipeline::Escaped(std::string_view text) const {
  std::string escaped;
  ForEachCharacter(text, [&](Character c) {
    escaped += c.bytes;
    if (special_.Longest(text.substr(c.bytes.data() - text.data())).length > c.bytes.size())
      escaped += kEscape;
  });
  return escaped;
}

std::string Pipeline::Unescaped(std::string_view text) {
  std::string plain(text);
  std::erase(plain, kEscape);
  return plain;
}

void Pipeline::SplitAtAdded(const Trie& trie, Piece whole, Tokens& tokens,
                            PieceVisitor visit) const {
  const std::string_view text = whole.text;
  size_t done = 0;
  const auto visit_up_to = [&](std::string_view rest) {
    if (!rest.empty()) visit({rest, whole.is_first && done == 0});
  };
  for (size_t at = 0; at < text.size() && !trie.empty();) {
    const auto [length, place] = trie.Longest(text.substr(at));
    const size_t start = std::exchange(at, at + std::max<size_t>(length, 1));
    if (length == 0) continue;
    const Added& token = added_[place];
    if (token.is_whole_word &&
        ((start > 0 && IsWordCharacter(LastCharacter(text.substr(0, start)).code)) ||
         (at < text.size() && IsWordCharacter(FirstCharacter(text.substr(at)).code))))
      continue;
    const std::string_view before = text.substr(done, start - done);
    visit_up_to(token.strips_left ? TrimEnd(before) : before);
    tokens.push_back(token.id);
    done = at = token.strips_right ? text.size() - TrimStart(text.substr(at)).size() : at;
  }
  visit_up_to(text.substr(done));
}

Tokens Pipeline::Encode(std::string_view text) const {
  Tokens tokens;
  const auto tokenize = [&](Piece word) { tokenize_(word.text, tokens); };
  const auto encode_normal = [&](const std::string& normal, bool is_first) {
    SplitAtAdded(normalized_, {normal, is_first}, tokens,
                 [&](Piece piece) { split_({Unescaped(piece.text), piece.is_first}, tokenize); });
  };
  SplitAtAdded(raw_, {text, true}, tokens, [&](Piece raw) {
    if (raw.text.find(kEscape) == std::string_view::npos)
      return encode_normal(normalize_(raw.text), raw.is_first);
    // A normalizer cannot keep escapes, so the special tokens without one are taken out first.
    SplitAtAdded(special_, raw, tokens, [&](Piece rest) {
      encode_normal(Escaped(normalize_(Unescaped(rest.text))), rest.is_first);
    });
  });
  return tokens;
}

Tokens Pipeline::Framed(const Tokens& tokens) const {
  Tokens framed = before_;
  framed.insert(framed.end(), tokens.begin(), tokens.end());
  framed.insert(framed.end(), after_.begin(), after_.end());
  return framed;
}

std::string Pipeline::Decode(std::span<const int64_t> ids, bool with_special) const {
  std::vector<std::string> tokens;
  for (const int64_t id : ids) {
    if (id < 0 || id >= size())
      Fail<ValueError>("decode: token ", id, " is out of range for ", size(), " tokens");
    if (with_special || !is_special_[id]) tokens.push_back(vocabulary_.tokens[id]);
  }
  return decode_(std::move(tokens));
}

int64_t Pipeline::Find(std::string_view token) const {
  const auto added = added_ids_.find(token);
  return added != added_ids_.end() ? added->second : vocabulary_.Find(token);
}

}  // namespace lull::models::detail

// Reads Hugging Face's tokenizer.json.
#include <stdexcept>

#include "examples/common/json_file.h"
#include "examples/text/tokenizer.h"

namespace examples {
namespace {

// The file spells each byte as one printable character: itself, or else the next from U+0100 on.
std::map<std::string, char> bytes_by_spelling() {
  std::map<std::string, char> bytes;
  int spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = printable ? byte : spare++;
    const std::string spelling = code < 0x80 ? std::string{static_cast<char>(code)}
                                             : std::string{static_cast<char>(0xC0 | code >> 6),
                                                           static_cast<char>(0x80 | (code & 0x3F))};
    bytes[spelling] = static_cast<char>(byte);
  }
  return bytes;
}

std::string unspelled(const std::string& spelling, const std::map<std::string, char>& alphabet) {
  std::string bytes;
  for (size_t at = 0; at < spelling.size();) {
    const size_t size = static_cast<unsigned char>(spelling[at]) < 0x80 ? 1 : 2;
    const auto found = alphabet.find(spelling.substr(at, size));
    if (found == alphabet.end()) return spelling;  // An added token is not spelled so.
    bytes += found->second;
    at += size;
  }
  return bytes;
}

// Older files have "left right", and newer ones a list of the two.
std::pair<std::string, std::string> parse_merge(const Json& merge) {
  if (merge.is_array()) return merge;
  const std::string both = merge;
  const size_t space = both.find(' ');
  if (space == std::string::npos) throw std::invalid_argument("'" + both + "' is not a merge");
  return {both.substr(0, space), both.substr(space + 1)};
}

Tokenizer parse_tokenizer(const Json& json) {
  require_if_present(json, "normalizer", nullptr);
  require_if_present(json.at("pre_tokenizer"), "type", "ByteLevel");
  require_if_present(json.at("pre_tokenizer"), "add_prefix_space", false);
  require_if_present(json.at("pre_tokenizer"), "use_regex", true);
  const Json& model = json.at("model");
  require_if_present(model, "type", "BPE");
  require_if_present(model, "ignore_merges", false);

  Tokenizer tokenizer;
  const Json& vocabulary = model.at("vocab");
  const std::map<std::string, char> alphabet = bytes_by_spelling();
  for (const auto& [spelling, byte] : alphabet) {
    tokenizer.token_of_byte[static_cast<unsigned char>(byte)] = vocabulary.at(spelling);
  }
  for (const auto& [spelling, token] : vocabulary.items()) {
    tokenizer.bytes_of_token[token] = unspelled(spelling, alphabet);
  }
  int rank = 0;
  for (const Json& merge : model.at("merges")) {
    const auto [left, right] = parse_merge(merge);
    const std::pair<int, int> pair(vocabulary.at(left), vocabulary.at(right));
    tokenizer.merges[pair] = {.rank = rank++, .token = vocabulary.at(left + right)};
  }
  for (const Json& added : json.value("added_tokens", Json::array())) {
    for (const char* key : {"single_word", "lstrip", "rstrip"})
      require_if_present(added, key, false);
    const std::string content = added.at("content");
    if (content.empty()) continue;
    tokenizer.added_tokens[content] = added.at("id");
    tokenizer.bytes_of_token[added.at("id")] = content;
  }
  return tokenizer;
}

}  // namespace

Tokenizer load_tokenizer(const std::filesystem::path& folder) {
  return read_json(folder / "tokenizer.json", parse_tokenizer);
}

}  // namespace examples

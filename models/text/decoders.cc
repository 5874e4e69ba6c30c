#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "models/text/parts.h"
#include "models/text/pattern.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

using Texts = std::vector<std::string>;
using DecoderStep = std::function<void(Texts&)>;

// `change` takes a token, and whether it is the first and the last.
DecoderStep OnEachToken(const auto& change) {
  return [change](Texts& tokens) {
    for (std::string& token : tokens)
      token = change(token, &token == &tokens.front(), &token == &tokens.back());
  };
}

// A run of tokens such as <0x41> becomes their text, or a U+FFFD for each if they make none.
void JoinByteTokens(Texts& tokens) {
  Texts joined;
  std::string bytes, byte;
  const auto end_run = [&] {
    if (ToValidUtf8(bytes) != bytes) {
      joined.insert(joined.end(), bytes.size(), std::string(kReplacement));
    } else if (!bytes.empty()) {
      joined.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& token : tokens) {
    if (token.size() == 6 && token.starts_with("<0x") && token[5] == '>' &&
        absl::HexStringToBytes(token.substr(3, 2), &byte)) {
      bytes += byte;
    } else {
      end_run();
      joined.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(joined);
}

DecoderStep WordPieceStep(const Json& part) {
  return OnEachToken([prefix = Get<std::string>(part, "prefix", "##"),
                      cleans = Get(part, "cleanup", true)](std::string token, bool is_first, bool) {
    if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    if (!cleans) return token;
    return absl::StrReplaceAll(token, {{" .", "."},
                                       {" ?", "?"},
                                       {" !", "!"},
                                       {" ,", ","},
                                       {" ' ", "'"},
                                       {" n't", "n't"},
                                       {" 'm", "'m"},
                                       {" do not", " don't"},
                                       {" 's", "'s"},
                                       {" 've", "'ve"},
                                       {" 're", "'re"}});
  });
}

DecoderStep StripStep(const Json& part) {
  const auto content = Get<std::string>(part, "content");
  if (content.empty()) Refuse("a Strip decoder has no content");
  return OnEachToken([content, start = Get<int64_t>(part, "start"),
                      stop = Get<int64_t>(part, "stop")](std::string_view token, bool, bool) {
    for (int64_t i = 0; i < start && token.starts_with(content); ++i)
      token.remove_prefix(content.size());
    for (int64_t i = 0; i < stop && token.ends_with(content); ++i)
      token.remove_suffix(content.size());
    return std::string(token);
  });
}

DecoderStep MakeDecoderStep(const Json& part) {
  const auto type = Get<std::string>(part, "type");
  if (type == "ByteFallback") return JoinByteTokens;
  if (type == "WordPiece") return WordPieceStep(part);
  if (type == "Strip") return StripStep(part);
  if (type == "Fuse") return [](Texts& tokens) { tokens = {absl::StrJoin(tokens, "")}; };
  if (type == "ByteLevel") {
    return [](Texts& tokens) {
      std::string bytes;
      for (const std::string& token : tokens) bytes += BytesOfToken(token);
      tokens = {ToValidUtf8(bytes)};
    };
  }
  if (type == "Metaspace") {
    return OnEachToken(
        [mark = Get<std::string>(part, "replacement"), prepends = PrependSchemeOf(part) != "never"](
            const std::string& token, bool is_first, bool) {
          return absl::StrReplaceAll(token, {{mark, is_first && prepends ? "" : " "}});
        });
  }
  if (type == "BPEDecoder") {
    return OnEachToken([suffix = Get<std::string>(part, "suffix", "</w>")](const std::string& token,
                                                                           bool, bool is_last) {
      return absl::StrReplaceAll(token, {{suffix, is_last ? "" : " "}});
    });
  }
  if (type != "Replace") Refuse("the decoder ", Shown(type), " is not supported");
  return OnEachToken(
      [pattern = PatternOf(part), content = Get<std::string>(part, "content")](
          const std::string& token, bool, bool) { return Replaced(token, pattern, content); });
}

size_t LengthOf(const Texts& tokens) {
  size_t length = 0;
  for (const std::string& token : tokens) length += token.size() + 1;
  return length;
}

}  // namespace

Decoder MakeDecoder(const Json& part) {
  std::vector<DecoderStep> steps;
  for (const Json* step : StepsOf(part, "decoders")) steps.push_back(MakeDecoderStep(*step));
  return [steps = std::move(steps), gap = part.is_null() ? " " : ""](Texts tokens) {
    const size_t length = LengthOf(tokens);
    for (const DecoderStep& step : steps) {
      step(tokens);
      CheckGrowth(length, LengthOf(tokens));
    }
    return absl::StrJoin(tokens, gap);
  };
}

}  // namespace lull::models::detail

// In models--OWNER--NAME, blobs/ has the files by their hashes, snapshots/COMMIT links to those,
// refs/ gives each branch's commit, and .no_exist/COMMIT marks the files that there are not.
#include "models/files/hub.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lull/progress.h"
#include "models/files/http.h"
#include "models/files/json.h"

namespace lull::models::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSha1Digits = 40, kSha256Digits = 64;

std::string Setting(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool IsOn(const char* name) {
  const std::string value = absl::AsciiStrToLower(Setting(name));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

fs::path HubHome() {
  return Setting("HF_HOME",
                 Setting("XDG_CACHE_HOME", Setting("HOME") + "/.cache") + "/huggingface");
}

std::string FirstWordOf(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

Server HubServer() {
  const std::string url = Setting("HF_ENDPOINT", "https://huggingface.co");
  const std::string token =
      Setting("HF_TOKEN", FirstWordOf(Setting("HF_TOKEN_PATH", HubHome() / "token")));
  Server server{std::string(absl::StripSuffix(url, "/")),
                std::string(absl::StripAsciiWhitespace(token))};
  if (!std::ranges::all_of(server.token, absl::ascii_isgraph))
    Fail<ValueError>("the token for Hugging Face holds a character that no token has");
  return server;
}

bool IsHash(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// A large file goes by its SHA-256, and any other by its id in Git.
std::string HashOf(const fs::path& file, bool as_in_git) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  if (context == nullptr ||
      EVP_DigestInit(context.get(), as_in_git ? EVP_sha1() : EVP_sha256()) == 0)
    Fail<FileError>("cannot hash '", file.string(), "'");
  const std::string head = absl::StrCat("blob ", fs::file_size(file));
  if (as_in_git) EVP_DigestUpdate(context.get(), head.c_str(), head.size() + 1);
  std::vector<char> piece(1 << 20);
  for (std::ifstream in(file, std::ios::binary);
       in.read(piece.data(), std::ssize(piece)).gcount() > 0;)
    EVP_DigestUpdate(context.get(), piece.data(), in.gcount());
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest;
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest.data(), &size);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), size});
}

// In megabytes. A small file gets none.
class DownloadBar {
 public:
  DownloadBar(const std::string& file, int64_t bytes) {
    if (bytes >= 1 << 20 && !IsOn("HF_HUB_DISABLE_PROGRESS_BARS"))
      bar_.emplace(bytes / kMegabyte, ProgressOptions{.title = file, .unit = "MB"});
  }

  void Reach(int64_t bytes) {
    if (!bar_ || bytes / kMegabyte <= shown_) return;
    bar_->advance(bytes / kMegabyte - shown_);
    shown_ = bytes / kMegabyte;
  }

 private:
  static constexpr int64_t kMegabyte = 1'000'000;

  std::optional<ProgressBar> bar_;
  int64_t shown_ = 0;
};

struct Remote {
  std::string commit, hash;
  int64_t size = 0;
};

class Fetcher {
 public:
  Fetcher(const Repository& repository, const std::string& file)
      : repository_(repository),
        file_(file),
        what_(absl::StrCat(file, " of ", repository.name)),
        branch_(repository.revision.empty() ? "main" : repository.revision),
        cache_(Setting("HF_HUB_CACHE", HubHome() / "hub")),
        home_(cache_ / ("models--" + absl::StrReplaceAll(repository.name, {{"/", "--"}}))) {}

  const fs::path& home() const { return home_; }

  // Sets the commit, if that is empty.
  std::optional<fs::path> Run(std::string& commit, Offline offline) const {
    const bool is_offline = IsOn("HF_HUB_OFFLINE");
    if (IsHash(branch_, kSha1Digits)) commit = branch_;
    if (commit.empty() && (repository_.revision.empty() || is_offline)) {
      const std::string known = FirstWordOf(home_ / "refs" / branch_);
      if (IsHash(known, kSha1Digits)) commit = known;
    }
    if (!commit.empty()) {
      if (fs::exists(InSnapshot(commit))) return InSnapshot(commit);
      if (fs::exists(home_ / ".no_exist" / commit / file_)) return std::nullopt;
      if (is_offline && offline == Offline::kAssumeAbsent) return std::nullopt;
    }
    if (is_offline)
      Fail<FileError>("nothing is known of ", what_, " in '", cache_.string(),
                      "', and HF_HUB_OFFLINE is set");
    const Server server = HubServer();
    const std::optional<Remote> remote = Ask(server, commit);
    if (!remote) {
      if (!commit.empty()) WriteText(home_ / ".no_exist" / commit / file_, "");
      return std::nullopt;
    }
    Download(server, *remote);
    if (commit.empty()) WriteText(home_ / "refs" / branch_, remote->commit);
    commit = remote->commit;
    return InSnapshot(commit);
  }

 private:
  fs::path InSnapshot(const std::string& commit) const {
    return home_ / "snapshots" / commit / file_;
  }
  std::string UrlAt(const std::string& revision) const {
    return absl::StrCat("/", repository_.name, "/resolve/", revision, "/", file_);
  }

  std::optional<Remote> Ask(const Server& server, const std::string& commit) const {
    auto [status, headers] = Head(server, UrlAt(commit.empty() ? branch_ : commit));
    const std::string& cause = headers["x-error-code"];
    if (status == 404 && cause != "RepoNotFound" && cause != "RevisionNotFound")
      return std::nullopt;
    if (status >= 400) {
      Fail<FileError>(
          "cannot fetch ", what_, ": ", server.url, " answered ", status,
          cause == "RevisionNotFound" ? ". It has no such revision"
          : status <= 404
              ? ". There is no such folder or repository, or it needs an HF_TOKEN with access"
              : "");
    }
    const bool is_linked = headers.contains("x-linked-etag");
    Remote remote{headers["x-repo-commit"],
                  absl::StrReplaceAll(headers[is_linked ? "x-linked-etag" : "etag"],
                                      {{"W/", ""}, {"\"", ""}})};
    const std::string& size =
        headers[headers.contains("x-linked-size") ? "x-linked-size" : "content-length"];
    if (!IsHash(remote.commit, kSha1Digits) || !absl::SimpleAtoi(size, &remote.size) ||
        remote.size < 0 ||
        !(IsHash(remote.hash, kSha1Digits) || IsHash(remote.hash, kSha256Digits))) {
      Fail<FileError>(
          "cannot fetch ", what_, ": ", server.url,
          " gave no commit, hash and size for it. It may be a web page, such as a proxy's");
    }
    if (!commit.empty() && remote.commit != commit)
      Fail<FileError>("cannot fetch ", what_, ": ", server.url, " has it from ", remote.commit,
                      ", not from ", commit);
    return remote;
  }

  void Download(const Server& server, const Remote& remote) const {
    const fs::path blob = home_ / "blobs" / remote.hash, link = InSnapshot(remote.commit);
    const fs::path lock = cache_ / ".locks" / home_.filename() / (remote.hash + ".lock");
    for (const fs::path& path : {blob, link, lock}) fs::create_directories(path.parent_path());
    const int descriptor = open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    const absl::Cleanup unlock = [descriptor] { close(descriptor); };
    if (descriptor < 0 || TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX)) != 0)
      Fail<FileError>("cannot lock '", lock.string(), "': ", std::strerror(errno));
    // What an earlier try has left may be the damaged part, so there is a second.
    for (int tries = 0; !fs::exists(blob); ++tries) {
      if (tries == 2)
        Fail<FileError>("cannot fetch ", what_, ": what arrives does not have its hash, ",
                        remote.hash);
      const fs::path draft = blob.string() + ".incomplete";
      DownloadBar bar(file_, remote.size);
      Resume(server, UrlAt(remote.commit), draft, remote.size,
             [&](int64_t bytes) { bar.Reach(bytes); });
      HashOf(draft, remote.hash.size() == kSha1Digits) == remote.hash ? fs::rename(draft, blob)
                                                                      : void(fs::remove(draft));
    }
    if (fs::exists(link)) return;
    fs::remove(link);  // Its blob may have been deleted.
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
  }

  const Repository& repository_;
  const std::string& file_;
  std::string what_, branch_;
  fs::path cache_, home_;
};

}  // namespace

bool IsPlainPath(std::string_view path) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  const std::vector<std::string_view> words = absl::StrSplit(path, '/');
  return std::ranges::all_of(words, [&](std::string_view word) {
    return !word.empty() && word != "." && word != ".." && std::ranges::all_of(word, is_plain);
  });
}

std::optional<fs::path> Fetch(const Repository& repository, const std::string& file,
                              Offline offline) try {
  static auto& mutex = *new std::mutex;
  static auto& commits = *new std::map<std::pair<fs::path, std::string>, std::string>;
  const Fetcher fetcher(repository, file);
  const std::lock_guard lock(mutex);
  return fetcher.Run(commits[{fetcher.home(), repository.revision}], offline);
} catch (const fs::filesystem_error& error) {
  Fail<FileError>("cannot keep ", file, " of ", repository.name,
                  " in the cache, which HF_HOME can move: ", error.what());
}

}  // namespace lull::models::detail

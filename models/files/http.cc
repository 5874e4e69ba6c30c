#include "models/files/http.h"

#include <curl/curl.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <thread>

#include "absl/strings/ascii.h"
#include "models/files/json.h"

namespace lull::models::detail {
namespace {

constexpr int kTries = 5, kMaxRedirects = 10;

// libcurl's own choice is a path in the environment that built it.
void ChooseCertificates(CURL* curl) {
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* file = std::getenv(name); file != nullptr && *file != '\0')
      return void(curl_easy_setopt(curl, CURLOPT_CAINFO, file));
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code unused; std::filesystem::exists(file, unused))
      return void(curl_easy_setopt(curl, CURLOPT_CAINFO, file));
  }
}

class Request {
 public:
  Request(const Server& server, const std::string& url) {
    if (curl_ == nullptr) throw std::bad_alloc();
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https") ? "https" : "http,https");
    Set(CURLOPT_USERAGENT, "lull");
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_CONNECTTIMEOUT, 20L);
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_LOW_SPEED_TIME, 300L);
    Set(CURLOPT_ERRORBUFFER, error_.data());
    ChooseCertificates(get());
    if (server.token.empty()) return;
    // libcurl leaves it out after a redirect to another scheme, host or port.
    Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    Set(CURLOPT_XOAUTH2_BEARER, server.token.c_str());
  }

  CURL* get() const { return curl_.get(); }
  void Set(CURLoption option, auto value) { curl_easy_setopt(get(), option, value); }
  CURLcode Run() { return code_ = curl_easy_perform(get()); }

  int64_t status() const {
    long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }
  bool MayPass() const {
    if (status() >= 400) return status() >= 500 || status() == 408 || status() == 429;
    return code_ != CURLE_OK && code_ != CURLE_PEER_FAILED_VERIFICATION &&
           code_ != CURLE_WRITE_ERROR && code_ != CURLE_COULDNT_RESOLVE_HOST &&
           code_ != CURLE_URL_MALFORMAT && code_ != CURLE_UNSUPPORTED_PROTOCOL &&
           code_ != CURLE_TOO_MANY_REDIRECTS;
  }
  std::string why() const { return error_[0] != '\0' ? error_.data() : curl_easy_strerror(code_); }

 private:
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
  CURLcode code_ = CURLE_OK;
};

void WaitAfter(int failures) {
  std::this_thread::sleep_for(std::chrono::milliseconds(100 << failures));
}

struct Sink {
  static size_t Take(char* data, size_t /*one*/, size_t bytes, void* self) {
    Sink& sink = *static_cast<Sink*>(self);
    if ((sink.have += static_cast<int64_t>(bytes)) > sink.size) return CURL_WRITEFUNC_ERROR;
    sink.report(sink.have);
    return sink.out.write(data, static_cast<std::streamsize>(bytes)) ? bytes : CURL_WRITEFUNC_ERROR;
  }

  std::ofstream out;
  int64_t have, size;
  const std::function<void(int64_t)>& report;
};

}  // namespace

Reply Head(const Server& server, const std::string& path) {
  std::string url = server.url + path;
  for (int failures = 0, redirects = 0;;) {
    Request request(server, url);
    request.Set(CURLOPT_NOBODY, 1L);
    const CURLcode code = request.Run();
    if (request.MayPass() && ++failures < kTries) {
      WaitAfter(failures);
      continue;
    }
    if (code != CURLE_OK) Fail<FileError>("cannot reach ", server.url, ": ", request.why());
    const char* next = nullptr;
    curl_easy_getinfo(request.get(), CURLINFO_REDIRECT_URL, &next);
    Reply reply{request.status()};
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(request.get(), CURLH_HEADER, -1, header)) != nullptr;)
      reply.headers[absl::AsciiStrToLower(header->name)] = header->value;
    if (next == nullptr || !std::string_view(next).starts_with(server.url + "/") ||
        reply.headers.contains("x-linked-size") || ++redirects > kMaxRedirects)
      return reply;
    url = next;
  }
}

void Resume(const Server& server, const std::string& path, const std::filesystem::path& file,
            int64_t size, const std::function<void(int64_t bytes)>& report) {
  bool restarts = false;
  // Only a try that gets further than any before it is free.
  for (int64_t failures = 0, furthest = 0;;) {
    std::error_code absent;
    auto have = static_cast<int64_t>(std::filesystem::file_size(file, absent));
    if (absent || restarts || have > size) have = 0;
    Sink sink{std::ofstream(file, std::ios::binary | (have > 0 ? std::ios::app : std::ios::trunc)),
              have, size, report};
    Request request(server, server.url + path);
    request.Set(CURLOPT_FOLLOWLOCATION, 1L);
    request.Set(CURLOPT_MAXREDIRS, long{kMaxRedirects});  // NOLINT(google-runtime-int)
    request.Set(CURLOPT_FAILONERROR, 1L);
    request.Set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{have});
    request.Set(CURLOPT_WRITEFUNCTION, &Sink::Take);
    request.Set(CURLOPT_WRITEDATA, &sink);
    const CURLcode code = sink.out && have < size ? request.Run() : CURLE_OK;
    if (!sink.out.flush())
      Fail<FileError>("cannot write '", file.string(), "': ", std::strerror(errno));
    if (sink.have == size) return;
    restarts = code == CURLE_RANGE_ERROR;  // The server takes no ranges.
    failures = sink.have > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, sink.have);
    if (failures == kTries || (code != CURLE_OK && !request.MayPass())) {
      Fail<FileError>(
          "cannot download ", server.url, path, ": ",
          code == CURLE_OK || sink.have > size
              ? absl::StrCat("it does not have the ", size, " bytes that were announced")
              : request.why());
    }
    WaitAfter(static_cast<int>(failures));
  }
}

}  // namespace lull::models::detail

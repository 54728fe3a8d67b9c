#include "tests/readers/servers/minio.h"

#include <unistd.h>

#include <cctype>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "tests/readers/servers/connection.h"

namespace stoker::test {
namespace {

constexpr char kMinioUser[] = "made-up-user";
constexpr char kMinioPassword[] = "made-up-password";

std::string VariableOr(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

HttpMessage AskMinio(int port, const std::string& method,
                     const std::string& path, std::string_view body = "") {
  std::string target = "/";
  for (const unsigned char letter : path) {
    char escape[4];
    std::snprintf(escape, sizeof(escape), "%%%02X", letter);
    target += std::isalnum(letter) != 0 || letter == '/'
                  ? std::string(1, static_cast<char>(letter))
                  : escape;
  }
  Connection server(ConnectToLoopback(port));
  server.Send(method + " " + target + " HTTP/1.1\r\nHost: 127.0.0.1\r\n" +
              "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n");
  server.Send(body);
  HttpMessage response = server.ReadHead();
  server.ReadBody(response);
  return response;
}

std::string BodyOfSuccess(const HttpMessage& response) {
  if (response.Word(1) == "200") return response.body;
  throw std::runtime_error("MinIO answered " + response.head + response.body);
}

ServerOptions ConfigureMinio(const std::string& folder,
                             const std::string& region,
                             const ReservedPort& port) {
  return {.command = {FindMinio(), "server", folder + "/minio", "--quiet",
                      "--certs-dir", folder + "/minio-certs", "--address",
                      port.address()},
          .environment = {std::string("MINIO_ROOT_USER=") + kMinioUser,
                          std::string("MINIO_ROOT_PASSWORD=") + kMinioPassword,
                          "MINIO_SITE_REGION=" + region, "MINIO_UPDATE=off",
                          "MINIO_BROWSER=off", "MINIO_API_ODIRECT=off",
                          // It would size its buffers by the host's memory.
                          "MINIO_CI_CD=on"},
          .port = port.number(),
          .log = folder + "/minio.log"};
}

}  // namespace

std::string FindMinio() {
  const std::string cache =
      VariableOr("XDG_CACHE_HOME", VariableOr("HOME", "") + "/.cache");
  std::string program =
      VariableOr("STOKER_MINIO", cache + "/stoker/minio/minio");
  if (access(program.c_str(), X_OK) == 0) return program;
  if (VariableOr("STOKER_REQUIRE_MINIO", "").empty()) return "";
  throw std::runtime_error("there is no MinIO at " + program);
}

void SetVariable(const std::string& name, const std::string& value) {
  value.empty() ? unsetenv(name.c_str())
                : setenv(name.c_str(), value.c_str(), 1);
}

void IsolateCloudClients(const std::string& url) {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    for (const char* start :
         {"AWS_", "AZURE_", "GOOGLE_", "GS_", "CLOUD_STORAGE_"}) {
      if (text.starts_with(start))
        names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : names) SetVariable(name, "");
  for (const char* proxy :
       {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}) {
    SetVariable(proxy, "");
  }
  SetVariable("AWS_EC2_METADATA_DISABLED", "true");
  SetVariable("AWS_CONFIG_FILE", "/dev/null");
  SetVariable("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
  SetVariable("AWS_ACCESS_KEY_ID", kMinioUser);
  SetVariable("AWS_SECRET_ACCESS_KEY", kMinioPassword);
  SetVariable("AWS_REGION", "us-east-1");
  SetVariable("AWS_ENDPOINT_URL", url);
  SetVariable("STORAGE_EMULATOR_HOST", url);
  SetVariable("AZURE_STORAGE_CONNECTION_STRING",
              "AccountName=madeup;SharedAccessSignature=sv=1&sig=made-up-"
              "signature;BlobEndpoint=" +
                  url + "/madeup");
}

Minio::Minio(const std::string& folder, const std::string& region)
    : process_(ConfigureMinio(folder, region, port_)) {
  // It listens before it is ready.
  for (int tries = 0;
       AskMinio(port(), "GET", "minio/health/cluster").Word(1) != "200";
       ++tries) {
    if (tries == 6000) throw std::runtime_error("MinIO does not get ready");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  MakeBucket("data", R"("s3:PutObject")", region);
  MakeBucket("open", R"("s3:PutObject","s3:GetObject","s3:ListBucket")",
             region);
  IsolateCloudClients(url());
}

void Minio::MakeBucket(const std::string& name,
                       const std::string& public_actions,
                       const std::string& region) const {
  const std::string put =
      "curl --disable --silent --show-error --fail-with-body --retry 5 "
      "--noproxy '*' "
      "--request PUT --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "
      "--aws-sigv4 aws:amz:" +
      region + ":s3 --user " + kMinioUser + ":" + kMinioPassword + " " + url() +
      "/" + name;
  const std::string policy =
      R"({"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*",)"
      R"("Action":[)" +
      public_actions + R"(],"Resource":["arn:aws:s3:::)" + name +
      R"(","arn:aws:s3:::)" + name + R"(/*"]}]})";
  const std::string command =
      put + " && " + put + "'?policy=' --data '" + policy + "'";
  if (std::system(command.c_str()) != 0)
    throw std::runtime_error("failed: " + command);
}

void Minio::Put(const std::string& path, std::string_view bytes) const {
  BodyOfSuccess(AskMinio(port(), "PUT", path, bytes));
}

void Minio::PutFolder(const std::string& path,
                      const std::string& folder) const {
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) continue;
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    Put(path / entry.path().lexically_relative(folder), bytes.str());
  }
}

std::string Minio::Get(const std::string& path) const {
  return BodyOfSuccess(AskMinio(port(), "GET", path));
}

}  // namespace stoker::test

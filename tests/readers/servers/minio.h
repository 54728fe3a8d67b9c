// Runs MinIO, a real S3 server, on loopback.

#ifndef STOKER_TESTS_READERS_SERVERS_MINIO_H_
#define STOKER_TESTS_READERS_SERVERS_MINIO_H_

#include <string>
#include <string_view>

#include "tests/readers/servers/server_process.h"

namespace stoker::test {

// The program that STOKER_MINIO names, or else the one that scripts/test has
// installed. If there is none, it returns an empty string, or with
// STOKER_REQUIRE_MINIO set it throws.
std::string FindMinio();

// Sets a variable of this process and its children. An empty value unsets it.
void SetVariable(const std::string& name, const std::string& value);

// Makes the clouds' SDKs forget the user's settings, and gives S3 made-up keys
// for `url`. They then reach nothing but loopback, and no metadata address.
void IsolateCloudClients(const std::string& url);

// It has the bucket "data", which only its keys can read, and the bucket
// "open", which anyone can. This process's S3 clients are pointed at it.
class Minio {
 public:
  explicit Minio(const std::string& folder,
                 const std::string& region = "us-east-1");

  int port() const { return port_.number(); }
  std::string url() const { return "http://" + port_.address(); }

  // These take "BUCKET/KEY", and use no code of the product.
  void Put(const std::string& path, std::string_view bytes) const;
  void PutFolder(const std::string& path, const std::string& folder) const;
  // For the open bucket.
  std::string Get(const std::string& path) const;

 private:
  void MakeBucket(const std::string& name, const std::string& public_actions,
                  const std::string& region) const;

  const ReservedPort port_;
  const ServerProcess process_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_MINIO_H_

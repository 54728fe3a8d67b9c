// Runs nginx on loopback.

#ifndef STOKER_TESTS_READERS_SERVERS_NGINX_H_
#define STOKER_TESTS_READERS_SERVERS_NGINX_H_

#include <string>

#include "tests/readers/servers/server_process.h"

namespace stoker::test {

class Nginx {
 public:
  // `directives` fill the server's block, as "root /data;" does. If they name
  // an ssl_certificate, it speaks TLS. Its own files go in `folder`.
  Nginx(const std::string& folder, const std::string& directives);

  int port() const { return port_.number(); }
  std::string url() const {
    return (has_tls_ ? "https://" : "http://") + port_.address();
  }

 private:
  const bool has_tls_;
  const ReservedPort port_;
  const ServerProcess process_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_NGINX_H_

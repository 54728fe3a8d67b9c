#include "tests/readers/servers/nginx.h"

#include <unistd.h>

#include <fstream>

namespace stoker::test {
namespace {

ServerOptions ConfigureNginx(const std::string& folder,
                             const std::string& directives,
                             const ReservedPort& port, bool has_tls) {
  const std::string stem = folder + "/nginx-" + std::to_string(port.number());
  std::ofstream file(stem + ".conf");
  // One process keeps the test's user, and leaves no worker behind.
  file << "daemon off; master_process off; error_log stderr;\n"
       << "pid " << stem << ".pid;\n"
       << "events { worker_connections 1000; }\n"
       << "http { access_log off; sendfile on;\n";
  for (const char* use : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"}) {
    file << use << "_temp_path " << stem << ".tmp;\n";
  }
  file << "server { listen " << port.address() << (has_tls ? " ssl" : "")
       << ";\n"
       << directives << "\n} }\n";
  // Debian leaves this folder out of an ordinary user's PATH.
  const char* debian = "/usr/sbin/nginx";
  return {.command = {access(debian, X_OK) == 0 ? debian : "nginx", "-e",
                      "stderr", "-c", stem + ".conf"},
          .port = port.number(),
          .log = stem + ".log"};
}

}  // namespace

Nginx::Nginx(const std::string& folder, const std::string& directives)
    : has_tls_(directives.find("ssl_certificate") != std::string::npos),
      process_(ConfigureNginx(folder, directives, port_, has_tls_)) {}

}  // namespace stoker::test

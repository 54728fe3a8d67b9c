// Opens the Parquet file that it is given, for which it must find the Arrow
// module from a folder of its own.

#include <iostream>

#include <stoker/reader.h>

int main(int /*argc*/, char** argv) {
  const absl::Status status = stoker::OpenReader({.paths = {argv[1]}}).status();
  std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

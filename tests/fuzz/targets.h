// The parsers that are fuzzed. fuzzer/main.cc gives them to libFuzzer, and
// replay_test.cc replays corpus/NAME/* through them.

#ifndef STOKER_TESTS_FUZZ_TARGETS_H_
#define STOKER_TESTS_FUZZ_TARGETS_H_

#include <string_view>

namespace stoker::fuzz {

// Each returns whether the product accepted `input`, and throws on a finding.
// Its definition says what an input is, and what must hold.
bool FuzzTable(std::string_view input);
bool FuzzJsonLines(std::string_view input);
bool FuzzTfRecord(std::string_view input);
bool FuzzTar(std::string_view input);
bool FuzzArrays(std::string_view input);
bool FuzzImages(std::string_view input);
bool FuzzSequences(std::string_view input);
bool FuzzIndexCache(std::string_view text);
bool FuzzJpegScan(std::string_view text);
bool FuzzJson(std::string_view input);
bool FuzzSafetensors(std::string_view input);
bool FuzzTimeline(std::string_view input);
bool FuzzStateText(std::string_view input);
bool FuzzResume(std::string_view text);
bool FuzzCheckpoint(std::string_view text);
bool FuzzJobFile(std::string_view input);
bool FuzzOnnx(std::string_view input);
bool FuzzNegotiation(std::string_view input);
bool FuzzStoreServer(std::string_view input);
bool FuzzStoreClient(std::string_view input);

struct Target {
  std::string_view name;
  bool (*run)(std::string_view input);
};

inline constexpr Target kTargets[] = {
    {"arrays", FuzzArrays},
    {"checkpoint", FuzzCheckpoint},
    {"images", FuzzImages},
    {"index_cache", FuzzIndexCache},
    {"job_file", FuzzJobFile},
    {"jpeg_scan", FuzzJpegScan},
    {"json", FuzzJson},
    {"jsonl", FuzzJsonLines},
    {"negotiation", FuzzNegotiation},
    {"onnx", FuzzOnnx},
    {"resume", FuzzResume},
    {"safetensors", FuzzSafetensors},
    {"sequences", FuzzSequences},
    {"state_text", FuzzStateText},
    {"store_client", FuzzStoreClient},
    {"store_server", FuzzStoreServer},
    {"table", FuzzTable},
    {"tar", FuzzTar},
    {"tfrecord", FuzzTfRecord},
    {"timeline", FuzzTimeline},
};

}  // namespace stoker::fuzz

#endif  // STOKER_TESTS_FUZZ_TARGETS_H_

// What the manual's C++ fragments may use without declaring it. They are
// compiled, and never linked.

using stoker::ValueOrThrow;

extern absl::Status status;
extern std::shared_ptr<stoker::Context> context;
extern stoker::Timeline timeline;
extern stoker::Workspace ws;
extern stoker::Tensor x, tokens, weights, gradient;
extern std::string_view bytes;

extern stoker::DataWorkers workers;
extern stoker::SourceOptions options;
extern stoker::SamplingOptions sampling;
extern stoker::DataSource source, impressions, train_data, test_data;
extern stoker::FetchContext ctx;
extern stoker::Chunk out;

extern stoker::NetBuilder net;
extern stoker::NetDef def;
extern stoker::Model model;
extern stoker::TrainingNets nets;
extern std::unique_ptr<stoker::Net> step;

// The reader's own functions.
absl::Status Load(int64_t index, std::span<float> data, std::span<int32_t> label);
void Use(std::span<const float> data);
absl::Status DoOtherWork();
void RunSomeSteps();

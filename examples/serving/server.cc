// Serves the newest checkpoint of a Fashion-MNIST job over HTTP.
//
//   fashion_server JOB.toml CHECKPOINT_DIR [PORT [ADDRESS]]
//
// POST /predict  The body is one or more images, each 28 x 28 bytes.
// POST /reload   Swaps in the newest checkpoint, under load.
// GET /metrics   For Prometheus.
//
// It listens on 127.0.0.1:8080 unless told otherwise, and port 0 picks a free
// one. It has no authentication.

#include <httplib.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <functional>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include <stoker/predictor.h>
#include <stoker/request_batcher.h>
#include <stoker/training_job.h>

namespace {

using stoker::ValueOrThrow;

constexpr int64_t kSide = 28;
constexpr size_t kImageBytes = kSide * kSide;

// It needs none of the job's data.
stoker::BatchFunction LoadNewest(const std::string& job_file,
                                 const std::string& folder) {
  const stoker::TrainedModel trained =
      ValueOrThrow(stoker::LoadTrainedModel(job_file, folder));
  return ValueOrThrow(stoker::Predictor::Create(trained.model, trained.weights))
      ->AsFunction();
}

void Refuse(httplib::Response& response, int code, const std::string& why) {
  response.status = code;
  response.set_content(why + "\n", "text/plain");
}

void Predict(stoker::RequestBatcher& batcher, const std::string& body,
             httplib::Response& response) {
  if (body.empty() || body.size() % kImageBytes != 0) {
    return Refuse(response, 400,
                  "the body has " + std::to_string(body.size()) +
                      " bytes, but an image has 784");
  }
  const auto count = static_cast<int64_t>(body.size() / kImageBytes);
  // A copy, since a request that expires may still be in a running batch.
  const auto images = stoker::Tensor::FromValues<uint8_t>(
      {count, kSide, kSide}, {body.begin(), body.end()});
  const stoker::Response answer =
      batcher.Submit({{"data", images}}, absl::Seconds(5)).get();
  if (!answer.ok()) {
    const bool busy = absl::IsResourceExhausted(answer.status()) ||
                      stoker::IsTimeout(answer.status());
    return Refuse(response, busy ? 503 : 500,
                  std::string(answer.status().message()));
  }
  const stoker::Tensor& scores = answer->begin()->second;
  std::string labels;
  for (int64_t i = 0; i < count; ++i) {
    const std::span<const float> row =
        scores.Span<float>().subspan(i * scores.dim(1), scores.dim(1));
    labels += (i > 0 ? ", " : "") +
              std::to_string(std::ranges::max_element(row) - row.begin());
  }
  response.set_content("{\"labels\": [" + labels + "]}\n", "application/json");
}

void AddRoutes(httplib::Server& server, stoker::RequestBatcher& batcher,
               const std::function<stoker::BatchFunction()>& load) {
  server.Post("/predict", [&](const httplib::Request& request,
                              httplib::Response& response) {
    Predict(batcher, request.body, response);
  });
  server.Post("/reload", [&batcher, load](const httplib::Request&,
                                          httplib::Response& response) {
    try {
      const absl::Status status = batcher.SetFunction(load());
      if (!status.ok()) throw stoker::Error(status);
    } catch (const stoker::Error& error) {
      Refuse(response, 500, error.what());  // The old weights stay.
    }
  });
  server.Get("/metrics",
             [&](const httplib::Request&, httplib::Response& response) {
               const stoker::BatcherMetrics metrics = batcher.metrics();
               response.set_content(stoker::PrometheusText({&metrics, 1}),
                                    "text/plain; version=0.0.4");
             });
}

void Serve(const std::string& job_file, const std::string& folder, int port,
           const std::string& address) {
  // Blocked before any thread starts, so that only sigwait takes them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const auto load = [&] { return LoadNewest(job_file, folder); };
  const auto batcher = ValueOrThrow(stoker::RequestBatcher::Create(
      {.name = "fashion",
       .inputs = {{"data", stoker::DataType::kUint8, {kSide, kSide}}},
       .max_batch_size = 64},
      load()));

  httplib::Server server;
  // A thread waits for each request, so a batch is no larger than the pool.
  server.new_task_queue = [] { return new httplib::ThreadPool(64); };
  server.set_payload_max_length(1024 * kImageBytes);
  server.set_tcp_nodelay(true);
  AddRoutes(server, *batcher, load);
  const int bound = port == 0 ? server.bind_to_any_port(address)
                    : server.bind_to_port(address, port) ? port
                                                         : -1;
  if (bound < 0) {
    throw stoker::Error(absl::UnavailableError("cannot listen on " + address +
                                               ":" + std::to_string(port)));
  }
  std::cout << "http://" << address << ":" << bound << std::endl;

  std::atomic<bool> ended = false;
  std::thread listener([&] {
    server.listen_after_bind();
    ended = true;
    kill(getpid(), SIGTERM);
  });
  int signal = 0;
  sigwait(&stop_signals, &signal);
  // Stopping a server that has not yet begun to listen would do nothing.
  while (!ended && !server.is_running()) std::this_thread::yield();
  server.stop();
  listener.join();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string port = words.size() > 2 ? words[2] : "8080";
  if (words.size() < 2 || words.size() > 4 || port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos ||
      std::stoi(port) > 65535) {
    std::cerr
        << "Usage: fashion_server JOB.toml CHECKPOINT_DIR [PORT [ADDRESS]]\n";
    return 2;
  }
  try {
    Serve(words[0], words[1], std::stoi(port),
          words.size() > 3 ? words[3] : "127.0.0.1");
    return 0;
  } catch (const stoker::Error& error) {
    std::cerr << "fashion_server: " << error.what() << "\n";
    return 1;
  }
}

// Trains a libtorch model on Fashion-MNIST. Stoker loads the batches and
// averages the gradients, and no tensor is copied between the two.
//
//   stoker launch -n 2 -- libtorch_training

#include <ATen/DLConvertor.h>
#include <torch/torch.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include <stoker/communicator.h>
#include <stoker/data_workers.h>
#include <stoker/dlpack.h>
#include <stoker/reader.h>

namespace {

using stoker::ValueOrThrow;

void Check(const absl::Status& status) {
  if (!status.ok()) throw stoker::Error(status);
}

// A batch's tensors are read-only, so the model must not change them in place.
torch::Tensor ToTorch(const stoker::Tensor& tensor) {
  return at::fromDLPack(ValueOrThrow(stoker::ToDlpack(tensor)));
}

stoker::Tensor FromTorch(const torch::Tensor& tensor) {
  return ValueOrThrow(stoker::FromDlpack(at::toDLPack(tensor.detach())));
}

stoker::DataSource FashionMnist() {
  const std::string prefix = "/usr/share/datasets/fashion-mnist/train-";
  return ValueOrThrow(
      stoker::OpenReader({.paths = {prefix + "images-idx3-ubyte.gz"},
                          .options = {{"zip", prefix + "labels-idx1-ubyte.gz"},
                                      {"zip.columns", "label=data"}}}));
}

void Train(stoker::Communicator& world) {
  torch::set_num_threads(1);
  torch::nn::Sequential model(torch::nn::Flatten(), torch::nn::Linear(784, 256),
                              torch::nn::ReLU(), torch::nn::Linear(256, 10));
  for (const auto& parameter : model->named_parameters()) {
    Check(world.Broadcast(parameter.key(), FromTorch(parameter.value())));
  }
  torch::optim::SGD optimizer(model->parameters(),
                              torch::optim::SGDOptions(0.05).momentum(0.9));

  stoker::DataWorkers workers{stoker::Workspace(world.context())};
  stoker::Coordinator* source = ValueOrThrow(workers.AddSource(
      {.name = "train", .batch_size = 128, .num_threads = 1}, FashionMnist(),
      {.shuffle = true, .rank = world.rank(), .world_size = world.size()}));
  Check(workers.Start());

  torch::Tensor right = torch::zeros({}, torch::kInt64);
  int64_t samples = 0;
  for (absl::StatusOr<stoker::Batch>& batch : source->Epoch()) {
    Check(batch.status());
    const torch::Tensor labels = ToTorch((*batch)["label"]).to(torch::kInt64);
    const torch::Tensor scores =
        model->forward((ToTorch((*batch)["data"]) - 72.9) / 90);
    // Slices differ in size, so each rank gives its share of the global mean.
    const int64_t global_size =
        batch->info().global_end - batch->info().global_begin;
    optimizer.zero_grad();
    (torch::cross_entropy_loss(scores, labels, {}, at::Reduction::Sum) /
     global_size)
        .backward();

    std::vector<stoker::Tensor> gradients;
    for (const torch::Tensor& parameter : model->parameters())
      gradients.push_back(FromTorch(parameter.grad()));
    Check(world.GroupedAllreduce("gradients", gradients));
    optimizer.step();
    right += scores.argmax(1).eq(labels).sum();
    samples += global_size;
  }
  Check(world.Allreduce("right", FromTorch(right)));
  std::cout << "rank " << world.rank() << ": " << samples
            << " samples, training accuracy "
            << right.item<double>() / static_cast<double>(samples)
            << ", sum of weights "
            << model->parameters()[0].sum().item<double>() << "\n";
}

}  // namespace

int main() {
  try {
    Train(*ValueOrThrow(stoker::Communicator::FromEnvironment()));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "libtorch_training: " << error.what() << "\n";
    return 1;
  }
}

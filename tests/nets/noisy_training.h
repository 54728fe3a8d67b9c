// A training net with every random operator, for any backend.

#ifndef STOKER_TESTS_NETS_NOISY_TRAINING_H_
#define STOKER_TESTS_NETS_NOISY_TRAINING_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stoker/accelerator.h"
#include "tests/nets/support.h"

namespace stoker::test {

// Its outputs "noise*" are the draws: by themselves, from an If, and stacked
// from the two iterations of a Loop.
inline Model NoisyModel() {
  using Names = NetBuilder::Names;
  NetBuilder net;
  const std::string half = net.Constant(
      Tensor::FromValues({4, 16}, std::vector<float>(size_t{4} * 16, 0.5F)));
  const std::string yes = net.Constant(Tensor::FromValues<bool>({}, {true}));
  const auto draw = [&] {
    Names all;
    for (Attributes seed : {Attributes(), Attributes{{"seed", 7}}}) {
      for (const char* type :
           {"RandomUniformLike", "RandomNormalLike", "Bernoulli"}) {
        all.push_back(net.Apply(type, {half}, seed));
      }
      all.push_back(net.Apply("Dropout", {half, "", yes}, seed));
      all.push_back(net.Apply("Dropout", {half, "", yes, kStepBlob}, seed));
      Attributes shaped = seed;
      shaped["shape"] = Ints{4, 16};
      all.push_back(net.Apply("RandomUniform", {}, shaped));
      all.push_back(net.Apply("RandomNormal", {}, shaped));
      seed["sample_size"] = 16;
      all.push_back(net.Apply("Multinomial", {half}, seed));
    }
    return all;
  };
  const Names looped = net.While(
      {}, [&](const Names&) { return net.Apply("Identity", {yes}); },
      [&](const Names&) { return draw(); }, {.max_iterations = 2});
  int count = 0;
  for (const Names& blobs : {draw(), net.If(yes, draw, draw), looped}) {
    for (const std::string& blob : blobs) {
      net.Add({"Cast",
               {blob},
               {"noise" + std::to_string(count++)},
               {{"to", "float32"}}});
    }
  }
  const std::string weights = net.Parameter("w", {4, 16}, -1, 1);
  const std::string noise = net.Apply("RandomNormalLike", {weights});
  net.SetLoss(net.Apply("ReduceSum", {net.Apply("Mul", {weights, noise})}));
  return Ok(net.Build());
}

// The draws and the weights after each of three steps. With `resume`, each step
// has a new net, which is fed the state, and an evaluation runs in between.
inline std::vector<std::map<std::string, Values>> NoisySteps(
    const std::shared_ptr<Context>& context,
    const std::shared_ptr<Backend>& backend, bool resume) {
  const Model model = NoisyModel();
  const TrainingNets nets = Ok(MakeTrainingNets(model, {.schedule = {0.5}}));
  Workspace ws(context);
  EXPECT_OK(Net::RunOnce(nets.init, ws, {backend}));
  std::unique_ptr<Net> net = Ok(Net::Create(nets.train, ws, {backend}));
  std::vector<std::map<std::string, Values>> steps(3);
  for (auto& values : steps) {
    EXPECT_OK(net->Run());
    for (const std::string& blob : ws.List()) {
      if (blob != "w" && !blob.starts_with("noise")) continue;
      values[blob] =
          ValuesOf(Ok(CopyToHost(*backend, *Ok(ws.Get<Tensor>(blob)))));
    }
    if (!resume) continue;
    EXPECT_OK(
        Net::RunOnce(MakeEvaluationNet(model, ""), ws.Child(), {backend}));
    Workspace next(context);
    EXPECT_OK(Net::RunOnce(nets.init, next, {backend}));
    net = Ok(Net::Create(nets.train, next, {backend}));
    for (const std::string& blob : nets.State()) {
      EXPECT_OK(next.Feed(blob, *Ok(ws.Get<Tensor>(blob))));
    }
    ws = next;
  }
  return steps;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_NETS_NOISY_TRAINING_H_

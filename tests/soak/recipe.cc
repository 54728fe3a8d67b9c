#include "tests/soak/recipe.h"

#include <iterator>

#include "workspace/base/text.h"

namespace stoker::soak {

const char* NameOf(Kind kind) {
  constexpr const char* kNames[] = {
      "by index", "round robin",    "as ready", "shared cursor",
      "Fetcher",  "saving Fetcher", "data set", "indexed files",
      "stream",   "streamed files", "mix"};
  static_assert(std::size(kNames) == kKinds);
  return kNames[static_cast<int>(kind)];
}

Recipe::Recipe(uint64_t job_seed) : seed(job_seed) {
  Rng rng(MixBits(seed));
  kind = static_cast<Kind>(rng.Below(kKinds));
  size = OneIn(rng, 10) ? Between(rng, 40, 60) : Between(rng, 200, 2000);
  epochs = Between(rng, 1, 3);
  // Wide batches take another way through the memory pool.
  width = OneIn(rng, 4) ? Between(rng, 300, 600) : Between(rng, 1, 16);
  shards = static_cast<int>(Between(rng, 1, 9));
  shuffle_buffer = Between(rng, 0, 300);
  batch_size = Between(rng, 4, 64);
  if (kind >= Kind::kDataset) {
    shuffle = !OneIn(rng, 3);
    has_bad_records = OneIn(rng, 2);
  }
  if (kind >= Kind::kStream && OneIn(rng, 2)) {
    ranks = static_cast<int>(Between(rng, 2, 3));
  }
}

std::string Recipe::Describe() const {
  return internal::Cat(NameOf(kind), ": ", size, " records, ", epochs,
                       " epochs, ", ranks, " ranks",
                       shuffle ? ", shuffled" : "",
                       has_bad_records ? ", with bad records" : "");
}

}  // namespace stoker::soak

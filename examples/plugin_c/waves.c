/* A fetch plugin in C: sine waves with random phases, and their frequencies.
 *
 *   stoker cat --plugin build/waves.so --option calls=3 */

#include <math.h>
#include <stdlib.h>

#include <stoker/plugin.h>

enum { kWave, kLabel }; /* The blobs, in the order of their declaration. */
enum { kLength = 16 };

static int Open(StokerCall* call, void** self) {
  const char* text = call->host->option(call, "calls");
  char* end = NULL;
  const long calls = text != NULL ? strtol(text, &end, 10) : 100;
  if (text != NULL && (end == text || *end != '\0')) {
    return call->host->fail(call, "the option calls must be a whole number");
  }
  call->host->declare_blob(call, "wave", STOKER_FLOAT32);
  call->host->declare_blob(call, "label", STOKER_INT32);
  *self = malloc(sizeof(long));
  if (*self == NULL) return call->host->fail(call, "out of memory");
  *(long*)*self = calls;
  return STOKER_OK;
}

/* The host's bits are the same on every rank, and the waves should not be. */
static uint64_t RandomOfRank(StokerCall* call) {
  const uint64_t rank = (uint64_t)call->host->rank(call);
  return call->host->random(call) * (2 * rank + 1) >> 32;
}

/* It depends only on the call's number and random bits, so the stream is the
 * same on any number of threads, and it resumes without saving anything. */
static int Fetch(StokerCall* call, void* self) {
  const StokerHost* host = call->host;
  if (host->index(call) >= *(long*)self) return STOKER_END;
  const int64_t shape[] = {host->batch_size(call), kLength};
  float* wave = host->add(call, kWave, 2, shape);
  int32_t* label = host->add(call, kLabel, 1, shape);
  if (wave == NULL || label == NULL) return STOKER_ERROR;
  for (int64_t i = 0; i < shape[0]; ++i) {
    label[i] = (int32_t)(RandomOfRank(call) % 4);
    const float phase = (float)(RandomOfRank(call) % 628) / 100;
    for (int t = 0; t < kLength; ++t) {
      *wave++ = sinf(phase + 0.3F * (float)((label[i] + 1) * t));
    }
  }
  return STOKER_OK;
}

const StokerPlugin* stoker_plugin(void) {
  static const StokerPlugin plugin = {.abi_version = STOKER_PLUGIN_ABI_VERSION,
                                      .struct_size = sizeof(StokerPlugin),
                                      .name = "waves",
                                      .open = Open,
                                      .close = free,
                                      .fetch = Fetch};
  return &plugin;
}

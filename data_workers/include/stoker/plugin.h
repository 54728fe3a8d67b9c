/* The interface of a fetch plugin: plain C99, with nothing to link to.
 *
 * A plugin is a shared library that defines stoker_plugin(). It is either a
 * fetch function or an indexed data set.
 *
 * Versions. Both tables start with the ABI version and their own size, and only
 * ever grow at the end. Stoker takes the members that an older plugin lacks to
 * be null. A plugin tests STOKER_HOST_HAS before it uses a later member.
 *
 * Threads. `open` and `close` run once for each instance, and nothing of that
 * instance runs beside them. `fetch` and `read` run on several threads at once,
 * unless the plugin has `save`: then fetches come one at a time and in order.
 * A StokerCall is valid during its call, on that call's thread.
 *
 * Ownership. Stoker copies all that it is given. What it gives is valid until
 * the call returns. The library stays loaded until its last instance is closed,
 * and `close` must end any thread that the instance started.
 *
 * Errors. Write `return call->host->fail(call, "why");`. Once a function of the
 * host has failed, the call fails with that error whatever it returns. No
 * exception or longjmp may leave a function of the plugin.
 *
 * Cancellation. A long call should poll `cancelled`, and then return anything.
 */

#ifndef STOKER_PLUGIN_H_
#define STOKER_PLUGIN_H_

/* NOLINTBEGIN(modernize-use-using,readability-identifier-naming): it is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_PLUGIN_ABI_VERSION 1

/* Results. Only `fetch` may give STOKER_END: this epoch has no more data. What
 * that call has added is still delivered. */
enum { STOKER_OK = 0, STOKER_END = 1, STOKER_ERROR = -1 };

/* The types of values. */
enum {
  STOKER_BOOL = 0, /* One byte, 0 or 1. */
  STOKER_INT8 = 1,
  STOKER_INT16 = 2,
  STOKER_INT32 = 3,
  STOKER_INT64 = 4,
  STOKER_UINT8 = 5,
  STOKER_UINT16 = 6,
  STOKER_UINT32 = 7,
  STOKER_UINT64 = 8,
  STOKER_FLOAT16 = 9,
  STOKER_BFLOAT16 = 10,
  STOKER_FLOAT32 = 11,
  STOKER_FLOAT64 = 12,
  STOKER_BYTES = 13 /* A byte string of any length. */
};

typedef struct StokerHost StokerHost;

/* One call from Stoker. Pass the same pointer to the host's functions. */
typedef struct StokerCall {
  const StokerHost* host;
} StokerCall;

/* What Stoker offers. A function that is called at the wrong time fails. */
struct StokerHost {
  uint32_t abi_version;
  uint32_t struct_size;

  /* Gives the call its error, and returns STOKER_ERROR. */
  int (*fail)(StokerCall* call, const char* message);

  /* During `open`. */

  /* An option's value, or null. One that is never asked for is an error. */
  const char* (*option)(StokerCall* call, const char* key);
  /* The user's paths, from 0; null after the last. */
  const char* (*path)(StokerCall* call, size_t index);
  /* Returns the blob's number, from 0, or STOKER_ERROR. */
  int (*declare_blob)(StokerCall* call, const char* name, int type);
  /* The number of records, for a plugin that has `read`. */
  int (*declare_size)(StokerCall* call, int64_t records);
  /* Bytes that differ when the data does, so that saved state can refuse other
   * data. If it is never called, the options and the absolute paths serve. The
   * plugin's name, its size and its blobs' names always count. */
  int (*add_fingerprint)(StokerCall* call, const void* bytes, size_t size);

  /* During `fetch` and `read`, which add each blob once, or none. */

  /* Pooled, uninitialised memory for numbers, aligned to 64 bytes, or null on
   * failure. shape[0] counts the samples. */
  void* (*add)(StokerCall* call, int blob, int rank, const int64_t* shape);
  /* The same for one byte string or one list of numbers a sample, which lie end
   * to end. `lengths` counts their bytes or numbers. */
  void* (*add_uneven)(StokerCall* call, int blob, int64_t samples,
                      const int64_t* lengths);
  /* Keeps the first samples only. */
  int (*truncate)(StokerCall* call, int64_t samples);

  int64_t (*index)(StokerCall* call); /* The call's number in its epoch. */
  int64_t (*epoch)(StokerCall* call);
  int64_t (*batch_size)(StokerCall* call); /* A hint. */
  int64_t (*worker_id)(StokerCall* call);
  /* A fetch function picks its own share of the data by these. */
  int64_t (*rank)(StokerCall* call);
  int64_t (*world_size)(StokerCall* call);
  /* Random bits that depend on the seed, the source's name, the epoch and the
   * call's number. They are the same on every rank. */
  uint64_t (*random)(StokerCall* call);
  /* Random bits that depend on the seed, the epoch and the record. */
  uint64_t (*record_seed)(StokerCall* call, int64_t record);
  /* Any call may use these two, but only `fetch` and `read` are cancelled, and
   * only their notes are shown. */
  int (*cancelled)(StokerCall* call);
  /* What the call works on, for stall reports and errors. */
  int (*set_note)(StokerCall* call, const char* note);

  /* During `read`, where `input` is a place in `records`. */

  /* Says that a record gives this many samples instead of one. */
  int (*set_yield)(StokerCall* call, int64_t input, int64_t samples);
  /* STOKER_OK if the user skips bad records: then leave this one out. */
  int (*skip_bad_record)(StokerCall* call, int64_t input, const char* message);

  /* During `save`. Appends to the saved state. */
  int (*write_state)(StokerCall* call, const void* bytes, size_t size);
};

#define STOKER_HOST_HAS(call, member) \
  ((call)->host->struct_size > offsetof(StokerHost, member))

/* What a plugin offers: `open`, and one of `fetch` and `read`. */
typedef struct StokerPlugin {
  uint32_t abi_version; /* STOKER_PLUGIN_ABI_VERSION. */
  uint32_t struct_size; /* sizeof(StokerPlugin). */
  const char* name;

  /* Reads the options, declares the blobs, and sets the `self` that the others
   * get. `close` runs in the end if `open` returned STOKER_OK. */
  int (*open)(StokerCall* call, void** self);
  void (*close)(void* self);

  /* Adds any number of samples. Call 0 starts its epoch afresh. */
  int (*fetch)(StokerCall* call, void* self);
  /* Adds every blob for these records, in order, even if there are none. */
  int (*read)(StokerCall* call, void* self, const int64_t* records,
              int64_t count);

  /* Both or neither, for a `fetch` that keeps a cursor. `save` runs before each
   * fetch, and `restore` before the first of a source that resumes. */
  int (*save)(StokerCall* call, void* self);
  int (*restore)(StokerCall* call, void* self, const void* bytes, size_t size);
} StokerPlugin;

/* The one symbol of a plugin. The table lives as long as the library. */
__attribute__((visibility("default"))) const StokerPlugin* stoker_plugin(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using,readability-identifier-naming) */

#endif /* STOKER_PLUGIN_H_ */

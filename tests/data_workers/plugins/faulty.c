/* A plugin with the fault that the variable STOKER_TEST_FAULT names. */

#include <stdlib.h>
#include <string.h>

#include "stoker/plugin.h"

static int Has(const char* fault) {
  const char* wanted = getenv("STOKER_TEST_FAULT");
  return wanted != NULL && strcmp(wanted, fault) == 0;
}

static int Open(StokerCall* call, void** self) {
  const StokerHost* host = call->host;
  *self = NULL;
  /* Any call may do this. */
  if (host->cancelled(call)) return STOKER_ERROR;
  host->set_note(call, "opening");
  if (Has("no blobs")) return STOKER_OK;
  if (Has("silent open")) return 7;
  if (Has("early add")) host->add(call, 0, 0, NULL);
  if (Has("size")) host->declare_size(call, 3);
  host->declare_blob(call, "id", Has("type") ? 99 : STOKER_INT64);
  host->declare_blob(call, Has("same name") ? "id" : "list", STOKER_INT32);
  return STOKER_OK;
}

static int Fetch(StokerCall* call, void* self) {
  const StokerHost* host = call->host;
  const int64_t one = 1;
  const int64_t length = Has("length") ? -1 : 0;
  (void)self;
  if (Has("late option")) host->option(call, "x");
  if (Has("yield")) host->set_yield(call, 0, 2);
  int64_t* id = host->add(call, Has("number") ? 2 : 0, 1, &one);
  if (id != NULL) *id = host->index(call);
  if (!Has("missing")) host->add_uneven(call, 1, 1, &length);
  if (Has("fail")) return host->fail(call, "the disk is on fire");
  return host->index(call) == 0 ? STOKER_END : STOKER_ERROR;
}

const StokerPlugin* stoker_plugin(void) {
  /* As a later header would have it. */
  static struct {
    StokerPlugin known;
    void* later;
  } table;
  StokerPlugin* plugin = &table.known;
  plugin->abi_version = Has("version") ? 2 : STOKER_PLUGIN_ABI_VERSION;
  plugin->struct_size = Has("short") ? 8 : sizeof(table);
  plugin->open = Open;
  plugin->fetch = Has("no fetch") ? NULL : Fetch;
  return Has("null") ? NULL : plugin;
}

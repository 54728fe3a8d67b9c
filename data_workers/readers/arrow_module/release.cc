// The entry point by which FindArrowSymbol checks that the module fits.

#include "stoker/version.h"
#include "workspace/base/export.h"

extern "C" STOKER_EXPORT const char* StokerArrowRelease() {
  return stoker::kVersion;
}

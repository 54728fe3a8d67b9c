// A recipe's data, as each kind of source. Each owns all that it uses, since a
// stuck call may outlive its job.

#ifndef STOKER_TESTS_SOAK_SOURCES_H_
#define STOKER_TESTS_SOAK_SOURCES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stoker/context.h"
#include "stoker/data_source.h"
#include "tests/soak/recipe.h"
#include "tests/soak/trouble.h"

namespace stoker::soak {

// Gives the records `first_epoch` in epoch 0, and all records in later ones.
FetchFunction MakeFetchFunction(const Recipe& recipe,
                                std::shared_ptr<Trouble> trouble,
                                std::vector<int64_t> first_epoch);

// For a recipe with state but without files.
DataSource MakeDataSource(const Recipe& recipe,
                          const std::shared_ptr<Trouble>& trouble);

// Replaces what `folder` holds by the recipe's records, as TSV files.
void WriteFiles(const Recipe& recipe, const std::string& folder);
DataSource OpenFiles(const Recipe& recipe, const std::string& folder,
                     std::shared_ptr<Trouble> trouble,
                     std::shared_ptr<Context> context);

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_SOURCES_H_

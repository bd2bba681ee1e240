// A storage of which only some paths may be read.

#ifndef SUMAC_CORE_STORAGE_CONFINED_H_
#define SUMAC_CORE_STORAGE_CONFINED_H_

#include <memory>

#include "core/storage/allowed_paths.h"
#include "core/storage/storage.h"

namespace sumac {

// Every other path is PermissionDenied, whether it exists or not. So is a link that leads to one.
std::shared_ptr<const Storage> Confine(std::shared_ptr<const Storage> storage,
                                       AllowedPaths allowed);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_CONFINED_H_

// The content of one member of a zip archive, read straight from the file.

#ifndef SUMAC_CORE_FORMATS_ZIP_MEMBER_H_
#define SUMAC_CORE_FORMATS_ZIP_MEMBER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "core/tensor/source.h"

namespace sumac {

struct ZipMember {
  // What messages call it.
  std::string label;
  // Where its bytes lie in the archive.
  int64_t start = 0;
  int64_t packed_size = 0;
  bool deflated = false;
  // Of its content.
  int64_t size = 0;
  uint32_t crc = 0;
};

// A stored member can be read anywhere, by many threads. A deflated one is sequential, and starts
// over when asked for earlier bytes. The read that completes either fails if the CRC is wrong.
std::shared_ptr<const Source> OpenZipMember(std::shared_ptr<const Source> archive,
                                            ZipMember member);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_ZIP_MEMBER_H_

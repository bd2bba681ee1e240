// A file in memory, which another process may cut short at any moment.
//
// Touching a page that the file has lost raises SIGBUS, which would end the process. Our handler
// maps zeros over the rest of the mapping, so that the work goes on, and marks the mapping as lost.
// Its users look at that mark afterwards, and throw their results away.

#ifndef SUMAC_CORE_STORAGE_MAPPING_H_
#define SUMAC_CORE_STORAGE_MAPPING_H_

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sumac {

// Thread-safe. Its bytes change when the file's do.
class Mapping {
 public:
  struct Slot;

  // Null if the file cannot be mapped, or if there are too many mappings.
  static std::shared_ptr<const Mapping> Create(int fd, int64_t size, bool writable = false);

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  // Whether some read or write has met a page that is gone.
  bool lost() const;
  // What mincore says of the page of that byte.
  bool InCore(int64_t offset) const;

 private:
  Mapping(std::byte* data, int64_t size, Slot& slot) : data_(data), size_(size), slot_(slot) {}

  std::byte* data_;
  int64_t size_;
  Slot& slot_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_MAPPING_H_

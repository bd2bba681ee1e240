#include "core/formats/hdf5/library.h"

#include <H5FDdevelop.h>
#include <H5Ldevelop.h>

#include <algorithm>
#include <list>
#include <memory>
#include <span>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "core/storage/messages.h"
#include "core/storage/waiting.h"

namespace sumac::hdf5 {
namespace {

// An open file takes half a MiB, and its cache of headers and index nodes up to this.
constexpr size_t kMostOpenDatasets = 8;
constexpr size_t kCacheBytes = 1 << 20;

struct OpenDataset {
  int64_t key;
  Id dataset;
};

// The mutex guards the rest.
struct Library {
  std::mutex mutex;
  hid_t access = H5I_INVALID_HID;
  // Of the session. All that is open reads from this file, so only what is of it may be used.
  const File* file = nullptr;
  absl::Status reads;
  // A read into `trap` is noted, and not done.
  const void* trap = nullptr;
  std::optional<ChunkPlace> trapped;
  // The one that was used last is first.
  std::list<OpenDataset> datasets;
};

Library& TheLibrary() {
  static absl::NoDestructor<Library> library;
  return *library;
}

struct Handle : H5FD_t {
  haddr_t end = 0;
};

herr_t Read(H5FD_t* /*handle*/, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
            size_t size, void* buffer) {
  Library& library = TheLibrary();
  if (buffer == library.trap) {
    library.trapped = {.offset = static_cast<int64_t>(address), .size = static_cast<int64_t>(size)};
    return 0;
  }
  // The library reads on past a short file's end, and checks the file's size itself.
  const std::span out(static_cast<std::byte*>(buffer), size);
  const haddr_t end = library.file->size();
  const size_t present = std::min<haddr_t>(size, end - std::min(address, end));
  std::ranges::fill(out.subspan(present), std::byte{0});
  library.reads.Update(StopScope::Check());
  if (library.reads.ok() && present > 0)
    library.reads = library.file->Read(static_cast<int64_t>(address), out.first(present));
  return library.reads.ok() ? 0 : -1;
}

hid_t RegisterDriver() {
  static H5FD_class_t driver = {
      .version = H5FD_CLASS_VERSION,
      .value = H5_VFD_RESERVED + 1,
      .name = "sumac",
      .maxaddr = INT64_MAX,
      .fc_degree = H5F_CLOSE_WEAK,
      .open = [](const char*, unsigned, hid_t, haddr_t) -> H5FD_t* { return new Handle(); },
      .close =
          [](H5FD_t* handle) {
            delete static_cast<Handle*>(handle);
            return 0;
          },
      .get_eoa = [](const H5FD_t* handle,
                    H5FD_mem_t) { return static_cast<const Handle*>(handle)->end; },
      .set_eoa =
          [](H5FD_t* handle, H5FD_mem_t, haddr_t end) {
            static_cast<Handle*>(handle)->end = end;
            return 0;
          },
      .get_eof = [](const H5FD_t*, H5FD_mem_t) -> haddr_t { return TheLibrary().file->size(); },
      .read = &Read,
      .write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; },
      .fl_map = H5FD_FLMAP_DICHOTOMY};
  return H5FDregister(&driver);
}

// Gives the list of properties with which files are opened.
hid_t Start() {
  H5dont_atexit();
  H5PLset_loading_state(0);
  H5Lunregister(H5L_TYPE_EXTERNAL);
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  H5Pget_mdc_config(access, &cache);
  cache.initial_size = cache.min_size = cache.max_size = kCacheBytes;
  const bool set = H5Pset_mdc_config(access, &cache) >= 0 &&
                   H5Pset_driver(access, RegisterDriver(), nullptr) >= 0;
  return set ? access : H5I_INVALID_HID;
}

// What the innermost function says of the latest failure.
std::string Cause() {
  std::string cause;
  const auto first = [](unsigned index, const H5E_error2_t* error, void* out) {
    if (index == 0) *static_cast<std::string*>(out) = absl::NullSafeStringView(error->desc);
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, first, &cause);
  return cause;
}

// Of a chunk, or of all chunks. Only these words tell that from an index that cannot be read. Were
// they to change, an absent chunk would be an error, and never the other way round.
bool SaysNeverWritten(std::string_view cause) {
  return cause == "chunk address isn't defined" || cause == "storage is not initialized";
}

}  // namespace

absl::StatusOr<Session> Session::Begin(const File& file) {
  Library& library = TheLibrary();
  ABSL_ASSIGN_OR_RETURN(std::unique_lock<std::mutex> lock, LockPatiently(library.mutex));
  if (library.access < 0) library.access = Start();
  if (library.access < 0) return absl::InternalError("the HDF5 library did not start");
  // It would print each failure, and has this setting for each thread.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  library.file = &file;
  library.reads = absl::OkStatus();
  return Session(std::move(lock));
}

Id Session::OpenFile() const { return Id(H5Fopen("file", H5F_ACC_RDONLY, TheLibrary().access)); }

absl::Status Session::reads() const { return TheLibrary().reads; }

absl::Status Session::Error(std::string_view label) const {
  ABSL_RETURN_IF_ERROR(reads());
  const std::string cause = Cause();
  return Unreadable(label,
                    cause.starts_with("truncated") ? "is cut short (truncated)" : "is damaged",
                    ": HDF5 says ", Quoted(cause));
}

// The library's functions that say where a chunk lies go through the whole index, and give wrong
// coordinates if the one unlimited dimension is not the first. So it is asked to read the chunk.
absl::StatusOr<std::optional<ChunkPlace>> Session::FindChunk(int64_t key, const std::string& path,
                                                             const hsize_t* corner,
                                                             int64_t most) const {
  Library& library = TheLibrary();
  std::list<OpenDataset>& open = library.datasets;
  const auto found = std::ranges::find(open, key, &OpenDataset::key);
  if (found != open.end()) {
    open.splice(open.begin(), open, found);
  } else {
    if (open.size() == kMostOpenDatasets) open.pop_back();
    const Id file = OpenFile();
    Id dataset(file.valid() ? H5Dopen2(*file, path.c_str(), H5P_DEFAULT) : H5I_INVALID_HID);
    if (!dataset.valid()) return Error("its header");
    open.push_front({key, std::move(dataset)});
  }

  // It is never written to, and so takes no memory.
  const auto trap = std::make_unique_for_overwrite<std::byte[]>(most);
  library.trap = trap.get();
  library.trapped.reset();
  uint32_t skipped = 0;
  size_t size = most;
  const bool done =
      H5Dread_chunk2(*open.front().dataset, H5P_DEFAULT, corner, &skipped, trap.get(), &size) >= 0;
  library.trap = nullptr;
  if (!done && reads().ok() && SaysNeverWritten(Cause())) return std::nullopt;
  if (!done || !reads().ok()) {
    const absl::Status error = Error("its index");
    open.pop_front();
    return error;
  }
  ChunkPlace place =
      library.trapped.value_or(ChunkPlace{.offset = -1, .size = static_cast<int64_t>(size)});
  place.skipped_codecs = skipped;
  return place;
}

}  // namespace sumac::hdf5

// What the client's calls take and give, beside the core's tensors and reductions.

#ifndef SUMAC_CLIENT_CPP_TYPES_H_
#define SUMAC_CLIENT_CPP_TYPES_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/reduction.h"
#include "core/tensor/description.h"
#include "core/tensor/slice.h"
#include "core/tensor/tensor.h"

namespace sumac {

// Messages name these by the command line's flags: --tls-ca is `tls_ca`. Files are read once, by
// the Client's constructor; if one is bad, every call fails with the reason.
struct ClientOptions {
  // HOST:PORT, unix:PATH, or any other name that gRPC resolves. Calls go in turn to each healthy
  // address of a name that has several, or of a list such as "ipv4:10.0.0.1:50051,10.0.0.2:50051".
  std::string target = "127.0.0.1:50051";
  // Where `target` is one address of a name: that name, for proxies and for TLS.
  std::string authority;
  // Follows the server's health even where `target` can only be one server.
  bool watch_health = false;

  // Each of the next four implies this.
  bool tls = false;
  // A PEM file of the authorities to trust, in place of the system's.
  std::string tls_ca;
  // PEM files of this client's certificate and key, for mutual TLS.
  std::string tls_cert;
  std::string tls_key;
  // The name to expect in the server's certificate, if that is not the target's host.
  std::string tls_server_name;

  // A bearer token, or a file whose first token is sent in its place.
  std::string token;
  std::string token_file;

  // This process's path to the server's --shared-memory, if that differs, or "off". By default it
  // is used where the target is one address, and the server proves that it sees our files there.
  std::string shared_memory = {};

  bool UsesTls() const {
    return tls || !tls_ca.empty() || !tls_cert.empty() || !tls_key.empty() ||
           !tls_server_name.empty();
  }
};

// A tensor that Client::Put stored.
struct StoredInput {
  std::string name;
  // If set, a reduction fails with FailedPrecondition once the tensor has been replaced.
  std::string version;
};

// A tensor in a file of the server's, or the tensors of several files as one.
struct FileInput {
  // Under the data root, or NAME:PATH under a mount.
  std::string path;
  // May be empty if the file holds one tensor.
  std::string name;
  // Ignores what the file's attributes say of missing and packed values.
  bool raw = false;
  // The files that follow, joined along `axis`, or with `stack` along a new axis in that place.
  std::vector<std::string> more_paths = {};
  int64_t axis = 0;
  bool stack = false;
};

// Elements that the server reads itself.
struct ServerElements {
  std::variant<StoredInput, FileInput> input;
  std::vector<Slice> slices = {};
  // Takes the place of the input's own.
  std::optional<Decoding> decoding = {};
  // Axes of size 1 that are dropped once the input is sliced.
  std::vector<int64_t> dropped_axes = {};
};

struct Elements {
  Tensor tensor;
  // Set if they were decoded. Then a missing float is a NaN, and a missing integer is its
  // `missing`.
  std::optional<Decoding> decoding;
};

// A tensor that goes with a request's input, and is broadcast to its shape.
struct Operand {
  // A TensorView is sent.
  std::variant<TensorView, StoredInput, FileInput> input;
  std::vector<Slice> slices = {};
  // Takes the place of its own.
  std::optional<Decoding> decoding = {};
  // Unless it is empty, the sliced elements get this shape. Only axes of size 1 may differ.
  Shape shape = {};
};

struct Request {
  // A TensorView is sent. view.h makes one of an array in memory.
  std::variant<TensorView, StoredInput, FileInput> input;
  // Applied first. Of a TensorView, only the selected elements are sent.
  std::vector<Slice> slices;
  Reduction reduction;
  Device device = Device::kAny;
  // Axes of size 1 that are dropped once the input is sliced. All else counts without them.
  std::vector<int64_t> dropped_axes = {};
  // docs/semantics.md gives the meaning of each.
  std::optional<Operand> weights = {};
  std::optional<Operand> where = {};
  std::optional<Operand> minus = {};
  std::optional<Operand> groups = {};
};

// What Client::Empty gives. The memory lasts as long as any copy of the view.
struct SharedTensor {
  TensorView view;
  // To be filled: row-major, and aligned for any dtype.
  std::span<std::byte> bytes;
  // False if it is ordinary memory after all.
  bool shared = false;
};

// The bytes of a saved state, which are read a piece at a time.
struct StateView {
  // These borrow the bytes, which must outlive the view.
  // NOLINTBEGIN(google-explicit-constructor)
  StateView(std::span<const std::byte> bytes)
      : StateView(std::make_shared<MemorySource>(bytes), std::ssize(bytes)) {}
  StateView(const Buffer& bytes) : StateView(bytes.span()) {}
  // NOLINTEND(google-explicit-constructor)
  StateView(Buffer&& dangling) = delete;

  StateView(std::shared_ptr<const Source> source, int64_t size)
      : bytes{{DType::kUint8, {size}, std::nullopt}, std::move(source)} {}

  TensorView bytes;
};

// What states finish as.
struct Finished {
  // Those of the states' query, one for each result.
  std::vector<Op> ops;
  Outcome outcome;
};

// Counts bytes of elements.
struct Progress {
  int64_t sent = 0;
  int64_t to_send = 0;
  int64_t received = 0;
  // 0 until the server starts to reply.
  int64_t to_receive = 0;
};

// How a reduction travels. Every way gives the same bits.
enum class Transport : uint8_t { kBySize, kOneMessage, kStream };

struct CallOptions {
  // For the whole of a Client's method, however many RPCs it takes; then it is DeadlineExceeded.
  std::optional<std::chrono::duration<double>> timeout;
  // Makes the method fail with Cancelled.
  std::stop_token stop;
  // Called on the calling thread, after each piece of a stream.
  std::function<void(const Progress&)> progress;
  // For Client::Reduce.
  Transport transport = Transport::kBySize;
  // Sends memory from where it lies, which saves a copy of each piece. gRPC may then read the
  // source even after a call has failed, so it must own its memory, or that must never be freed.
  bool send_in_place = false;
  // If set, receives the address that the method's last RPC went to: "ipv4:10.0.0.1:50051".
  std::string* peer = nullptr;
  // Called on the calling thread with each warning of the server's: a file holds data that is not
  // read, such as bytes after its last tensor.
  std::function<void(std::string_view)> warn;
  // Called on the calling thread while the server reads the stored or file input of Reduce or
  // Partial, with the bytes of elements that it has read, and of all.
  std::function<void(int64_t, int64_t)> reading = {};
};

struct PutOptions {
  // Whose memory holds the tensor; the CPU's unless kCuda.
  Device device = Device::kAny;
  // Without it, a taken name is AlreadyExists.
  bool overwrite = false;
  // 0 keeps the tensor until it is deleted.
  std::chrono::duration<double> ttl{0};
  // For Client::Put: is kept with the tensor, for each reduction that has none of its own.
  std::optional<Decoding> decoding = {};
};

struct StoredInfo {
  std::string name;
  // Unique to the put that stored the tensor.
  std::string version;
  TensorSpec spec;
  Device device = Device::kCpu;
  // Absent if the tensor is kept until it is deleted.
  std::optional<double> expires_in_seconds;
  std::optional<Decoding> decoding = {};

  // Names this very version.
  StoredInput input() const { return {name, version}; }
};

// What an accumulator asks of each tensor that is added. docs/accumulators.md explains it.
struct AccumulatorQuery {
  Reduction reduction;
  Device device = Device::kAny;
  // One that is on the server is fetched, since the accumulator keeps its own.
  std::optional<Operand> weights = {};
  std::optional<Operand> where = {};
  std::optional<Operand> minus = {};
  std::optional<Operand> groups = {};
};

// A caller that may only contribute gets only the name and the version.
struct AccumulatorInfo {
  std::string name;
  std::string version;
  std::vector<Op> ops;
  int64_t contributions = 0;
  double total_weight = 0;
  int64_t size_bytes = 0;
  std::optional<double> expires_in_seconds;

  // Names this very accumulator.
  StoredInput handle() const { return {name, version}; }
};

struct NamedInput {
  // May be empty if it is a contribution's only tensor.
  std::string name;
  // A TensorView is sent.
  std::variant<TensorView, ServerElements> input;
  // For a TensorView.
  std::optional<Decoding> decoding = {};
};

struct Contribution {
  std::vector<NamedInput> tensors;
  std::optional<double> weight = {};
  // If it is empty one is made up, and so repeating the call counts it again.
  std::string id = {};
};

// What an accumulator has come to.
struct Accumulated {
  struct Named {
    std::string name;
    // One for each of the ops.
    std::vector<Tensor> results;
  };

  AccumulatorInfo info;
  std::vector<Named> tensors;
  // Of the contributions that count in them, sorted.
  std::vector<std::string> ids;
  Phases phases;
};

struct FileEntry {
  std::string name;
  // Of its values, once they are decoded; or why this tensor cannot be read.
  absl::StatusOr<TensorSpec> spec;
  // Null for a format that says nothing more.
  std::shared_ptr<const Description> description = {};
  // Of the codes in the file, if they are decoded.
  std::optional<DType> stored_dtype = {};
};

// reducer.proto gives the meaning of each field, under GetServerInfoResponse.
struct ServerInfo {
  struct Gpu {
    int index = 0;
    std::string name;
    bool up = false;
    int64_t memory_bytes = 0;
    int64_t store_limit_bytes = 0;
    int64_t stored_bytes = 0;
    std::string fault = {};
  };

  struct Limits {
    int64_t max_message_bytes = 0;
    int64_t memory_limit_bytes = 0;
    int64_t store_limit_bytes = 0;
    int max_rank = 0;
    int max_ops = 0;
    int max_batch_items = 0;
    double stream_idle_timeout_seconds = 0;
  };

  std::string version;
  std::string simd_target;
  int threads = 0;
  std::vector<Gpu> gpus;
  Limits limits;
  // Those that this client knows too.
  std::vector<Op> ops;
  std::vector<DType> dtypes;
  bool has_data_root = false;
  std::vector<std::string> mounts = {};
  // `ops` has only those of kAllOps, and this has the later ones too.
  std::vector<Op> known_ops = {};
  std::string shared_memory = {};
  std::string why_no_gpu = {};
};

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_TYPES_H_

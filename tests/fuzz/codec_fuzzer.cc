// Feeds libFuzzer's inputs to the codecs. The first byte chooses one, and the next four are its
// values.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/codecs/codec.h"
#include "tests/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using sumac::Codec;
  if (size < 5 || data[0] > Codec::kFletcher32 || data[1] == 0) return -1;
  const Codec codec = {static_cast<Codec::Kind>(data[0]), {data[1], data[2], data[3], data[4]}};
  const auto given = std::as_bytes(std::span(data, size).subspan(5));
  std::vector<std::byte> in(given.begin(), given.end());
  std::vector<std::byte> room(4096);
  const auto out = sumac::Unpack(codec, in, room);
  sumac::Require(out.ok() || absl::IsInvalidArgument(out.status()), "an error of the data");
  if (!out.ok() || out->empty()) return 0;
  const std::vector<std::byte>& home = out->data() == room.data() ? room : in;
  sumac::Require(
      out->data() >= home.data() && out->data() + out->size() <= home.data() + home.size(),
      "bytes within the input or the room");
  return 0;
}

// Converts decodings and descriptions, as convert.h does the rest.

#ifndef SUMAC_PROTO_DATASETS_H_
#define SUMAC_PROTO_DATASETS_H_

#include <optional>

#include "core/tensor/description.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac {

void DecodingToProto(const Decoding& decoding, v1::Decoding& message);
// Whether it makes sense is for Decoder::Of to say.
Decoding DecodingFromProto(const v1::Decoding& message);

// For any message that has a field `decoding`.
template <class Message>
void SetDecoding(const std::optional<Decoding>& decoding, Message& message) {
  if (decoding) DecodingToProto(*decoding, *message.mutable_decoding());
}
template <class Message>
std::optional<Decoding> DecodingIn(const Message& message) {
  return message.has_decoding() ? std::optional(DecodingFromProto(message.decoding()))
                                : std::nullopt;
}

void DescriptionToProto(const Description& description, v1::FileTensorInfo& message);
Description DescriptionFromProto(const v1::FileTensorInfo& message);

}  // namespace sumac

#endif  // SUMAC_PROTO_DATASETS_H_

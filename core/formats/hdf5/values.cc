#include "core/formats/hdf5/values.h"

#include <memory>
#include <span>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "core/codecs/byte_order.h"
#include "core/formats/attributes.h"
#include "core/storage/messages.h"

namespace sumac::hdf5 {
namespace {

std::optional<ElementType> PlainType(hid_t type) {
  const struct {
    DType dtype;
    hid_t little;
    hid_t big;
  } known[] = {{DType::kFloat32, H5T_IEEE_F32LE, H5T_IEEE_F32BE},
               {DType::kFloat64, H5T_IEEE_F64LE, H5T_IEEE_F64BE},
               {DType::kInt8, H5T_STD_I8LE, H5T_STD_I8BE},
               {DType::kInt16, H5T_STD_I16LE, H5T_STD_I16BE},
               {DType::kInt32, H5T_STD_I32LE, H5T_STD_I32BE},
               {DType::kInt64, H5T_STD_I64LE, H5T_STD_I64BE},
               {DType::kUint8, H5T_STD_U8LE, H5T_STD_U8BE},
               {DType::kUint16, H5T_STD_U16LE, H5T_STD_U16BE},
               {DType::kUint32, H5T_STD_U32LE, H5T_STD_U32BE},
               {DType::kUint64, H5T_STD_U64LE, H5T_STD_U64BE},
               {DType::kUint8, H5T_STD_B8LE, H5T_STD_B8BE},
               {DType::kFloat16, H5T_IEEE_F16LE, H5T_IEEE_F16BE},
               {DType::kBfloat16, H5T_FLOAT_BFLOAT16LE, H5T_FLOAT_BFLOAT16BE},
               {DType::kComplex64, H5T_COMPLEX_IEEE_F32LE, H5T_COMPLEX_IEEE_F32BE},
               {DType::kComplex128, H5T_COMPLEX_IEEE_F64LE, H5T_COMPLEX_IEEE_F64BE}};
  for (const auto& [dtype, little, big] : known) {
    if (H5Tequal(type, little) > 0) return ElementType{dtype, false};
    if (H5Tequal(type, big) > 0) return ElementType{dtype, true};
  }
  return std::nullopt;
}

bool HasMembers(hid_t type, const char* first, const char* second) {
  return H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, first) == 0 &&
         H5Tget_member_index(type, second) == 1;
}

// h5py writes a bool as an enum.
std::optional<ElementType> EnumType(hid_t type) {
  std::optional<ElementType> base = PlainType(*Id(H5Tget_super(type)));
  if (base && base->dtype == DType::kInt8 && HasMembers(type, "FALSE", "TRUE"))
    base->dtype = DType::kBool;
  return base;
}

// And a complex number as a pair.
std::optional<ElementType> PairType(hid_t type) {
  if (!HasMembers(type, "r", "i")) return std::nullopt;
  const Id real(H5Tget_member_type(type, 0));
  const std::optional<ElementType> part = PlainType(*real);
  const size_t size = H5Tget_size(*real);
  if (!part || (part->dtype != DType::kFloat32 && part->dtype != DType::kFloat64) ||
      H5Tequal(*real, *Id(H5Tget_member_type(type, 1))) <= 0 ||
      H5Tget_member_offset(type, 1) != size || H5Tget_size(type) != 2 * size) {
    return std::nullopt;
  }
  return ElementType{size == 4 ? DType::kComplex64 : DType::kComplex128, part->big_endian};
}

// These give false if a read fails.

bool ReadTexts(hid_t attribute, hid_t type, size_t count, std::vector<std::string>& texts) {
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    if (H5Aread(attribute, type, pointers.data()) < 0) return false;
    for (char* text : pointers) {
      texts.push_back(AsUtf8(absl::NullSafeStringView(text).substr(0, kMaxAttributeBytes / count)));
      H5free_memory(text);
    }
    return true;
  }
  const size_t size = H5Tget_size(type);
  std::string all(count * size, '\0');
  if (H5Aread(attribute, type, all.data()) < 0) return false;
  for (size_t i = 0; i < count; ++i) {
    std::string_view text = std::string_view(all).substr(i * size, size);
    text = text.substr(0, text.find('\0'));
    if (H5Tget_strpad(type) == H5T_STR_SPACEPAD)
      text = text.substr(0, text.find_last_not_of(' ') + 1);
    texts.push_back(AsUtf8(text));
  }
  return true;
}

bool ReadScales(hid_t attribute, size_t count, std::vector<haddr_t>& scales) {
  std::vector<hvl_t> lists(count);
  if (H5Aread(attribute, *Id(H5Tvlen_create(H5T_STD_REF_OBJ)), lists.data()) < 0) return false;
  for (const auto& [size, references] : lists) {
    scales.push_back(size == 0 ? HADDR_UNDEF : *static_cast<const hobj_ref_t*>(references));
    H5free_memory(references);
  }
  return true;
}

herr_t AddAttribute(hid_t object, const char* name, const H5A_info_t* info, void* out) {
  Attributes& all = *static_cast<Attributes*>(out);
  if (info->data_size > kMaxAttributeBytes) return 0;
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  if (!attribute.valid()) return -1;
  const Id type(H5Aget_type(*attribute));
  const hssize_t count = H5Sget_simple_extent_npoints(*Id(H5Aget_space(*attribute)));
  const size_t size = H5Tget_size(*type);
  if (count < 0 || size == 0) return -1;
  if (count == 0 || std::cmp_greater(count, kMaxAttributeBytes / size)) return 0;

  const H5T_class_t kind = H5Tget_class(*type);
  if (kind == H5T_STRING) {
    all.values.push_back({.name = AsUtf8(name), .is_list = count != 1});
    return ReadTexts(*attribute, *type, count, all.values.back().texts) ? 0 : -1;
  }
  // Scales only give names, so a list of another form is passed over.
  if (kind == H5T_VLEN && std::string_view(name) == "DIMENSION_LIST")
    ReadScales(*attribute, count, all.scales);
  const absl::StatusOr<ElementType> element = ElementTypeOf(*type, "");
  if (!element.ok() || IsComplex(element->dtype)) return 0;
  std::vector<std::byte> bytes(count * size);
  if (H5Aread(*attribute, *type, bytes.data()) < 0) return -1;
  if (element->big_endian) SwapBytes(element->dtype, bytes);
  all.values.push_back(NumbersAttribute(name, element->dtype, bytes));
  return 0;
}

}  // namespace

absl::StatusOr<ElementType> ElementTypeOf(hid_t type, std::string_view label) {
  const H5T_class_t kind = H5Tget_class(type);
  const std::optional<ElementType> known = kind == H5T_ENUM       ? EnumType(type)
                                           : kind == H5T_COMPOUND ? PairType(type)
                                                                  : PlainType(type);
  if (known && std::cmp_equal(H5Tget_size(type), SizeOf(known->dtype))) return *known;
  if (kind == H5T_COMPOUND)
    return Unreadable(label, "has a structured dtype, which is not supported");
  const std::string_view name = kind == H5T_STRING    ? "string"
                                : kind == H5T_VLEN    ? "vlen"
                                : kind == H5T_INTEGER ? "integer of an unusual size"
                                : kind == H5T_FLOAT   ? "float of an unusual form"
                                                      : "array, opaque, bit field or reference";
  return Unreadable(label, "has the dtype ", name, ", which is not supported");
}

absl::StatusOr<Attributes> AttributesOf(const Session& session, hid_t object,
                                        std::string_view label) {
  Attributes all;
  if (H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, &AddAttribute, &all) < 0)
    return session.Error(label);
  return all;
}

}  // namespace sumac::hdf5

#include "core/tensor/small_floats.h"

#include <cmath>

#include "gtest/gtest.h"

namespace sumac {
namespace {

TEST(SmallFloatsTest, DecodeTheLandmarksOfTheirFormats) {
  EXPECT_EQ(Float16::Decode(0x3c00), 1);
  EXPECT_EQ(Float16::Decode(0xfbff), -65504);
  EXPECT_EQ(Float16::Decode(0x0001), 0x1p-24);
  EXPECT_EQ(Float16::Decode(0x7c00), INFINITY);
  EXPECT_TRUE(std::isnan(Float16::Decode(0x7c01)));
  EXPECT_EQ(Float8E5m2::Decode(0x7b), 57344);
  EXPECT_EQ(Float8E5m2::Decode(0xfc), -INFINITY);
  EXPECT_EQ(Float8E4m3fn::Decode(0x7e), 448);
  EXPECT_EQ(Float8E4m3fn::Decode(0x01), 0x1p-9);
  EXPECT_TRUE(std::isnan(Float8E4m3fn::Decode(0xff)));
  for (uint32_t bits = 0; bits <= 0x7f80; ++bits)
    ASSERT_EQ(Bfloat16::Decode(bits), BitsAs<float>(bits << 16));
}

template <class Format>
void ExpectRoundingToNearestEven() {
  for (uint32_t bits = 0; bits + 1 < Format::kOverflow; ++bits) {
    const double half = (Format::Decode(bits) + Format::Decode(bits + 1)) / 2;
    ASSERT_EQ(Format::Encode(-Format::Decode(bits)), bits | Format::kSign);
    ASSERT_EQ(Format::Encode(std::nextafter(half, 0)), bits);
    ASSERT_EQ(Format::Encode(half), bits + bits % 2);
    ASSERT_EQ(Format::Encode(std::nextafter(half, INFINITY)), bits + 1);
  }
  for (const double huge : {Format::Decode(Format::kOverflow - 1) * 1.2, 1e300, HUGE_VAL}) {
    EXPECT_EQ(Format::Encode(huge), Format::kOverflow);
  }
  EXPECT_TRUE(std::isnan(Format::Decode(Format::Encode(NAN))));
}

TEST(SmallFloatsTest, EncodeRoundsOnceToNearestEven) {
  ExpectRoundingToNearestEven<Float16>();
  ExpectRoundingToNearestEven<Bfloat16>();
  ExpectRoundingToNearestEven<Float8E5m2>();
  ExpectRoundingToNearestEven<Float8E4m3fn>();
}

template <class Format>
void ExpectFnuzRounding(double greatest) {
  EXPECT_EQ(Format::Decode(0x7f), greatest);
  for (uint32_t bits = 0; bits < 0x7f; ++bits) {
    const double half = (Format::Decode(bits) + Format::Decode(bits + 1)) / 2;
    ASSERT_EQ(Format::Encode(-Format::Decode(bits)), bits == 0 ? 0 : bits | 0x80);
    ASSERT_EQ(Format::Encode(half), bits + bits % 2);
  }
  for (const double outside : {greatest * 1.2, -1e300, HUGE_VAL, std::nan("")}) {
    EXPECT_TRUE(std::isnan(Format::Decode(Format::Encode(outside))));
  }
}

TEST(SmallFloatsTest, TheFormatsWithOneNanRoundToNearest) {
  ExpectFnuzRounding<Float8E4m3fnuz>(240);
  ExpectFnuzRounding<Float8E5m2fnuz>(57344);
  for (uint32_t bits = 0; bits < 0xff; ++bits) {
    const double power = std::ldexp(1, static_cast<int>(bits) - 127);
    ASSERT_EQ(Float8E8m0fnu::Decode(bits), power);
    ASSERT_EQ(Float8E8m0fnu::Encode(power * 1.49), bits);
    ASSERT_EQ(Float8E8m0fnu::Encode(power * 1.5), bits + 1);
  }
  for (const double outside : {0.0, -1.0, HUGE_VAL})
    EXPECT_EQ(Float8E8m0fnu::Encode(outside), 0xff);
}

}  // namespace
}  // namespace sumac

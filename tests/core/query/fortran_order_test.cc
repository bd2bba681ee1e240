// A file in Fortran order must answer as a row-major file of the same array does.

#include <zip.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "core/engine/await.h"
#include "core/engine/engine.h"
#include "core/formats/format.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

// Element by element: the first index varies fastest.
std::string InFortranOrder(const std::string& row_major, const Shape& shape, size_t size) {
  std::string out(row_major.size(), '\0');
  for (size_t from = 0; from < row_major.size() / size; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      to = to * shape[axis] + rest % shape[axis];
    }
    std::memcpy(&out[to * size], &row_major[from * size], size);
  }
  return out;
}

class FortranOrderTest : public FolderTest {
 protected:
  // The shape and the bytes of each result, or the error.
  std::vector<std::string> Answers(const FileTensor& tensor, const std::vector<Slice>& slices,
                                   const Reduction& reduction) {
    auto query = Resolve(BlockOf(tensor), {slices, reduction});
    if (!query.ok()) return {query.status().ToString()};
    const Outcome outcome = Await<Outcome>([&](Done done) {
                              engine_->Submit(*std::move(query), {}, std::move(done));
                            }).value();
    std::vector<std::string> answers;
    for (const Tensor& result : outcome.results) {
      answers.push_back(ShapeText(result.spec.shape));
      answers.emplace_back(reinterpret_cast<const char*>(result.data.data()), result.data.size());
    }
    return answers;
  }

  std::unique_ptr<Engine> engine_ = Engine::Create({.threads = 2, .cuda = CudaMode::kOff}).value();
};

TEST_F(FortranOrderTest, GivesTheAnswersOfRowMajorOrderEvenAmongTies) {
  std::mt19937_64 random(2);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    TensorSpec spec{DType::kUint8, Shape(below(5))};
    for (int64_t& size : spec.shape) size = below(20) == 0 ? 0 : 1 + below(below(4) == 0 ? 40 : 5);
    std::string elements = RandomBytes(spec.bytes());
    for (char& element : elements) element &= 3;

    Reduction reduction{.ops = {Op::kSum, Op::kMax},
                        .noop_with_empty_axes = below(2) == 0,
                        .keep_dims = below(2) == 0};
    if (below(2) == 0) reduction.ops.push_back(below(2) == 0 ? Op::kArgmin : Op::kArgmax);
    const int64_t rank = std::ssize(spec.shape);
    // Now and then an axis is out of range, so the errors are compared too.
    for (int64_t n = below(4); n > 0; --n) reduction.axes.push_back(below(2 * rank + 1) - rank);
    std::vector<Slice> slices(below(rank + 1));
    for (Slice& slice : slices) slice = {.start = below(2), .step = 1 + below(2)};

    const FileTensor plain = Find(Npy("|u1", spec.shape, false, elements)).value();
    std::string bytes = Npy("|u1", spec.shape, true, InFortranOrder(elements, spec.shape, 1));
    if (trial % 3 == 0) bytes = Zip({{"w.npy", bytes, ZIP_CM_DEFLATE}});
    const FileTensor fortran = Find(bytes).value();
    ASSERT_EQ(Answers(fortran, slices, reduction), Answers(plain, slices, reduction));
    ASSERT_EQ(Elements(fortran, slices).value(), Elements(plain, slices).value());
  }
}

TEST_F(FortranOrderTest, FindsTheFirstOfEqualExtremesAndOfNaNs) {
  std::mt19937_64 random(3);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  constexpr std::array kValues = {NAN, -INFINITY, -1.0F, 0.0F, 1.0F, INFINITY};
  for (int trial = 0; trial < 400; ++trial) {
    SCOPED_TRACE(trial);
    TensorSpec spec{DType::kFloat32, Shape(2 + below(3))};
    for (int64_t& size : spec.shape) size = 1 + below(5);
    std::vector<float> values(spec.elements());
    const int64_t first = below(5);
    const int64_t kinds = 1 + below(6 - first);
    for (float& value : values) value = kValues[first + below(kinds)];
    const std::string elements(reinterpret_cast<const char*>(values.data()), spec.bytes());

    Reduction reduction{.ops = {below(2) == 0 ? Op::kArgmin : Op::kArgmax},
                        .keep_dims = below(2) == 0,
                        .skip_nan = below(2) == 0};
    if (below(2) == 0) reduction.ops.push_back(below(2) == 0 ? Op::kMin : Op::kMax);
    for (int64_t axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (below(4) > 0) reduction.axes.push_back(axis);
    }
    const auto plain = Find(Npy("<f4", spec.shape, false, elements));
    const auto fortran =
        Find(Npy("<f4", spec.shape, true, InFortranOrder(elements, spec.shape, 4)));
    ASSERT_EQ(Answers(*fortran, {}, reduction), Answers(*plain, {}, reduction));
  }
}

TEST_F(FortranOrderTest, TransposesElementsOfEverySizeInManyPieces) {
  const Shape shape = {37, 1, 131, 19};
  for (const auto& [descr, size] : {std::pair("<i2", 2), {"<f4", 4}, {"<u8", 8}, {"<c16", 16}}) {
    const std::string elements = RandomBytes(int64_t{37} * 131 * 19 * size);
    const std::string bytes = Npy(descr, shape, true, InFortranOrder(elements, shape, size));
    EXPECT_TRUE(Elements(Find(bytes)).value() == elements) << descr;
  }
}

// Zeros, but for the first byte of each 16-byte element, which is its position modulo 251.
class Pattern final : public Source {
 public:
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    std::byte* const bytes = out.data();
    std::memset(bytes, 0, out.size());
    for (int64_t at = 0, size = std::ssize(out); at < size; at += 16) {
      bytes[at] = static_cast<std::byte>((offset + at) / 16 % 251);
    }
    return absl::OkStatus();
  }
};

TEST_F(FortranOrderTest, TransposesATensorLargerThanItsMemory) {
  // In the first shape a band is several rows; in the second, part of one.
  for (const Shape& shape : {Shape{1500, 1501}, Shape{2, 2'200'000}}) {
    const FileTensor tensor{{DType::kComplex128, shape}, true, std::make_shared<Pattern>()};
    const TensorView view = RowMajorView(BlockOf(tensor)).value();
    const int64_t row_bytes = shape[1] * 16;
    for (int64_t row = 0; row < shape[0]; ++row) {
      const std::string bytes = ReadString(*view.source, row * row_bytes, row_bytes).value();
      for (int64_t column = row % 97; column < shape[1]; column += 97) {
        ASSERT_EQ(static_cast<uint8_t>(bytes[column * 16]), (column * shape[0] + row) % 251);
      }
    }
  }
}

TEST_F(FortranOrderTest, TransposesItsInputOnlyForAnArgOverSeveralLongAxes) {
  const FileTensor wide{{DType::kFloat32, {256, 1 << 30}}, true, std::make_shared<Pattern>()};
  EXPECT_EQ(Resolve(BlockOf(wide), {.reduction = {.ops = {Op::kArgmax}}})->input.source,
            wide.source);
  const FileTensor huge{{DType::kFloat32, {1 << 20, 1 << 20}}, true, std::make_shared<Pattern>()};
  EXPECT_EQ(Resolve(BlockOf(huge), {.reduction = {.ops = {Op::kMax}}})->input.source, huge.source);
  EXPECT_EQ(
      Resolve(BlockOf(huge), {.reduction = {.ops = {Op::kArgmax}, .axes = {1}}})->input.source,
      huge.source);
  const int64_t memory =
      Resolve(BlockOf(huge), {.reduction = {.ops = {Op::kArgmax}}})->memory_bytes;
  EXPECT_GT(memory, 32 << 20);
  EXPECT_LT(memory, 33 << 20);
}

}  // namespace
}  // namespace sumac

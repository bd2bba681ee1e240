#include "core/tensor/slice.h"

#include <random>

#include "core/formats/format.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

// Like a file it has no bytes in place. Counts what is read.
class CountingSource final : public Source {
 public:
  explicit CountingSource(std::string bytes) : bytes_(std::move(bytes)) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    if (offset < end_ || offset + std::ssize(out) > std::ssize(bytes_)) {
      return absl::InternalError("a read went back, or past the end");
    }
    end_ = offset + std::ssize(out);
    ++reads;
    bytes_read += std::ssize(out);
    bytes_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    return absl::OkStatus();
  }
  bool sequential() const override { return true; }

  mutable int64_t reads = 0;
  mutable int64_t bytes_read = 0;

 private:
  std::string bytes_;
  mutable int64_t end_ = 0;
};

// The indices that `slice` selects from range(size).
std::vector<int64_t> Selected(int64_t size, Slice slice) {
  const StridedLayout layout = ResolveSlices({size}, {&slice, 1}).value();
  std::vector<int64_t> indices(layout.shape[0]);
  for (int64_t i = 0; i < layout.shape[0]; ++i) indices[i] = layout.offset + i * layout.strides[0];
  return indices;
}

TEST(SliceTest, SelectsWhatPythonDoes) {
  using Indices = std::vector<int64_t>;
  EXPECT_EQ(Selected(4, {}), (Indices{0, 1, 2, 3}));
  EXPECT_EQ(Selected(9, {1, 8, 3}), (Indices{1, 4, 7}));
  EXPECT_EQ(Selected(9, {1, 7, 3}), (Indices{1, 4}));
  EXPECT_EQ(Selected(5, {.start = -2}), (Indices{3, 4}));
  EXPECT_EQ(Selected(5, {.stop = -3}), (Indices{0, 1}));
  EXPECT_EQ(Selected(3, {-100, 100}), (Indices{0, 1, 2}));
  EXPECT_EQ(Selected(5, {3, 2}), Indices{});
  EXPECT_EQ(Selected(5, {.start = 5}), Indices{});
  EXPECT_EQ(Selected(5, {.stop = 0}), Indices{});
  EXPECT_EQ(Selected(0, {-1, 1, 2}), Indices{});
  EXPECT_EQ(Selected(5, {INT64_MIN, INT64_MAX, INT64_MAX}), Indices{0});
}

TEST(SliceTest, RefusesStepsThatAreNotPositiveAndTooManySlices) {
  const std::vector<Slice> slices = {{}, {.step = 0}, {.step = -1}};
  EXPECT_THAT(ResolveSlices({2, 2}, std::span(slices).first(2)),
              Fails(kInvalid, "slices[1].step is 0"));
  EXPECT_THAT(ResolveSlices({2}, std::span(slices).last(1)), Fails(kInvalid, "step is -1"));
  EXPECT_THAT(ResolveSlices({2, 2}, slices), Fails(kInvalid, "slices has 3 entries"));
  EXPECT_THAT(ResolveSlices({}, std::span(slices).first(1)), Fails(kInvalid, "rank 0"));
}

TEST(SliceTest, CountsBeyond32Bits) {
  const std::vector<Slice> slices = {{.start = -1}, {.step = int64_t{1} << 33}};
  const StridedLayout layout = ResolveSlices({1 << 20, int64_t{1} << 40}, slices).value();
  EXPECT_EQ(layout.offset, (int64_t{1} << 60) - (int64_t{1} << 40));
  EXPECT_EQ(layout.shape, (Shape{1, 128}));
}

// Appends what `slices`, with every field set and in range, select.
void Select(std::string_view bytes, std::span<const int64_t> shape, std::span<const Slice> slices,
            std::string& out) {
  if (slices.empty()) {
    out += bytes;
    return;
  }
  const size_t item = bytes.size() / shape[0];
  for (int64_t i = *slices[0].start; i < *slices[0].stop; i += *slices[0].step) {
    Select(bytes.substr(i * item, item), shape.subspan(1), slices.subspan(1), out);
  }
}

TEST(SliceTest, ReadsTheSelectedElementsInAnyPiecesFromMemoryOrInOrder) {
  std::mt19937_64 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 600; ++trial) {
    SCOPED_TRACE(trial);
    TensorSpec spec{.dtype = kKnownDTypes[below(kKnownDTypes.size())]};
    for (int64_t rank = 1 + below(5); rank > 0; --rank) {
      const int64_t most = std::min<int64_t>(300'000 / spec.bytes(), below(3) == 0 ? 30'000 : 9);
      spec.shape.push_back(1 + below(most));
    }
    std::ranges::shuffle(spec.shape, random);
    std::vector<Slice> slices(1 + below(std::ssize(spec.shape)));
    for (size_t axis = 0; axis < slices.size(); ++axis) {
      const int64_t size = spec.shape[axis];
      slices[axis] = {below(2) * below(size), size - below(2) * below(size / 3 + 1),
                      1 + below(2) * below(below(4) == 0 ? size : 3)};
    }
    const std::string bytes = RandomBytes(spec.bytes());
    std::string expected;
    Select(bytes, spec.shape, slices, expected);

    std::shared_ptr<const Source> base = std::make_shared<CountingSource>(bytes);
    if (trial % 3 == 0) base = std::make_shared<MemorySource>(std::as_bytes(std::span(bytes)));
    const TensorView view = ApplySlices({spec, base}, slices).value();
    ASSERT_EQ(view.spec.bytes(), std::ssize(expected));
    for (int64_t at = 0; at < view.spec.bytes();) {
      const int64_t left = (view.spec.bytes() - at) / SizeOf(spec.dtype);
      const int64_t size = (below(4) == 0 ? left : 1 + below(left)) * SizeOf(spec.dtype);
      const std::string piece = expected.substr(at, size);
      ASSERT_TRUE(ReadString(*view.source, at, size).value() == piece);
      if (const std::byte* in_place = view.source->Peek(at, size)) {
        ASSERT_TRUE(std::string_view(reinterpret_cast<const char*>(in_place), size) == piece);
      }
      at += size;
    }
  }
}

// Reads a slice of 1024 rows of 1024 float32, and returns the source that counted it.
std::shared_ptr<CountingSource> CostOf(const std::vector<Slice>& slices) {
  auto base = std::make_shared<CountingSource>(std::string(4 << 20, 'x'));
  const TensorView view = ApplySlices({{DType::kFloat32, {1024, 1024}}, base}, slices).value();
  EXPECT_OK(ReadString(*view.source, 0, view.spec.bytes()));
  return base;
}

TEST(SliceTest, DoesNotReadWideGaps) {
  EXPECT_EQ(CostOf({{10, 20}})->bytes_read, 10 * 4096);
  EXPECT_EQ(CostOf({{10, 20}})->reads, 1);
  EXPECT_EQ(CostOf({{.step = 2}})->bytes_read, 512 * 4096);
  EXPECT_EQ(CostOf({{}, {5, 8}})->bytes_read, 1024 * 12);
  EXPECT_LE(CostOf({{.step = 64}, {.step = 2}})->bytes_read, 16 * 4096);
}

TEST(SliceTest, ReadsThroughNarrowGapsInFewCalls) {
  EXPECT_LE(CostOf({{}, {.step = 2}})->reads, 70);
  EXPECT_LE(CostOf({{}, {.step = 3}})->reads, 70);
  EXPECT_LE(CostOf({{}, {.stop = -1}})->reads, 70);
}

TEST(SliceTest, LeavesWholeRowsOfMemoryInPlace) {
  const std::array<std::byte, 24> bytes{};
  const TensorView whole{{DType::kInt16, {4, 3}}, std::make_shared<MemorySource>(bytes)};
  EXPECT_EQ(ApplySlices(whole, std::vector<Slice>{{1, 3}})->source->Peek(0, 12), &bytes[6]);
  EXPECT_EQ(ApplySlices(whole, std::vector<Slice>{{0, 4}, {}})->source, whole.source);
}

}  // namespace
}  // namespace sumac

// A few rows of elements, or of something that belongs to each.

#ifndef SUMAC_CORE_SWEEP_GRID_H_
#define SUMAC_CORE_SWEEP_GRID_H_

#include <cstddef>
#include <cstdint>

namespace sumac::sweep {

// Strides count elements. That of the rows is 0 if they are all alike, and that of the columns is 1
// or likewise 0.
template <class T>
struct Grid {
  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  explicit operator bool() const { return data != nullptr; }
  const T* At(int64_t row, int64_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }
};

// Null where every element counts. Its columns are never alike.
using Mask = Grid<uint8_t>;

// A part of a sheet, each row or column of which goes to one output.
struct Segment {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
  bool by_rows = false;
  // The states of the i-th are at `first + i * step`. If there are `places`, they are at
  // `first + places[i]`, or nowhere if that place is negative.
  int64_t first = 0;
  int64_t step = 0;
  const int64_t* places = nullptr;

  int64_t outputs() const { return by_rows ? rows : columns; }
  int64_t length() const { return by_rows ? columns : rows; }

  // Calls `take(i, place)` for each output that has one.
  template <class Take>
  void ForEachOutput(Take take) const {
    const int64_t count = outputs();
    for (int64_t i = 0; i < count; ++i) {
      if (places == nullptr) {
        take(i, first + i * step);
      } else if (places[i] >= 0) {
        take(i, first + places[i]);
      }
    }
  }

  // The elements of its i-th output.
  template <class T>
  struct Line {
    const T* data;
    int64_t stride;

    const T& operator[](int64_t j) const { return data[j * stride]; }
  };
  template <class T>
  Line<T> LineOf(const Grid<T>& grid, int64_t i) const {
    if (!grid) return {nullptr, 0};
    if (by_rows) return {grid.At(row + i, column), grid.column_stride};
    return {grid.At(row, column + i), grid.row_stride};
  }
};

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_GRID_H_

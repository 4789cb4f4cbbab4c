// Where some numbers lie in a network's outputs.
#pragma once

#include "ops/portable.hpp"

namespace saccade::ops {

enum class Stored : u8 { Float32, Float16, Int32, Int64 };

/// Some columns of an output, with one row for each candidate. Offset and strides count elements.
struct Field {
  int output = -1;  ///< Which of the network's outputs; negative where the head has no such field.
  Stored type = Stored::Float32;
  i64 offset = 0;
  i64 row_stride = 0;
  i64 column_stride = 1;
  const void* data = nullptr;  ///< The start of that output, once it is known.
  i64 item_bytes = 0;          ///< From one item of a batch to the next.

  [[nodiscard]] Field of_item(int item) const {
    Field own = *this;
    own.data = static_cast<const u8*>(data) + item * item_bytes;
    return own;
  }
};

template <typename T>
SACCADE_PORTABLE const T* address_of(const Field& field, int row, int column) {
  return static_cast<const T*>(field.data) + field.offset + row * field.row_stride + column * field.column_stride;
}

template <typename T>
SACCADE_PORTABLE float read_as(const Field& field, int row, int column) {
  return widen(*address_of<T>(field, row, column));
}

SACCADE_PORTABLE float read(const Field& field, int row, int column) {
  if (field.type == Stored::Float32) return read_as<float>(field, row, column);
  if (field.type == Stored::Float16) return read_as<Half>(field, row, column);
  return field.type == Stored::Int32 ? read_as<int>(field, row, column) : read_as<i64>(field, row, column);
}

SACCADE_PORTABLE float logistic(float x) { return 1 / (1 + expf(-x)); }

}  // namespace saccade::ops

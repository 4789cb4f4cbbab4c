#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "saccade/tensor.hpp"

namespace saccade {

constexpr bool is_float(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float16 || dtype == DType::BFloat16 || dtype == DType::Float64;
}

/// "[1,3,224,224]"; a negative size, which stands for a dynamic one, is written "?".
std::string to_string(const Shape& shape);

/// Whether every size is known, at least as an upper bound.
inline bool is_bounded(const Shape& shape) {
  return std::ranges::none_of(shape, [](std::int64_t size) { return size < 0; });
}

/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);

/// A dense, row-major tensor that owns host memory.
struct Tensor {
  DType dtype = DType::Float32;
  Shape shape;
  std::vector<std::byte> bytes;

  static Tensor zeros(DType dtype, Shape shape);
  static Tensor of_floats(Shape shape, const std::vector<float>& values, DType dtype = DType::Float32);
  static Tensor of_integers(Shape shape, const std::vector<std::int64_t>& values, DType dtype = DType::Int64);

  [[nodiscard]] std::int64_t size() const { return element_count(shape); }
  [[nodiscard]] TensorView view() { return {bytes.data(), dtype, shape, Memory::Host}; }

  /// Element access by row-major position, converting from and to any dtype.
  [[nodiscard]] float float_at(std::int64_t position) const;
  [[nodiscard]] std::int64_t integer_at(std::int64_t position) const;
  void set_float(std::int64_t position, float value);
  void set_integer(std::int64_t position, std::int64_t value);

  [[nodiscard]] std::vector<float> floats() const;
  [[nodiscard]] std::vector<std::int64_t> integers() const;
};

/// Floats from 0 to 1, bytes from 0 to 255, and other integers 0 or 1, which is safe as an index or a mask.
Tensor random_tensor(DType dtype, const Shape& shape, unsigned seed = 1);

/// Truncates towards zero and saturates; NaN gives 0.
std::int64_t to_integer(float value);

}  // namespace saccade

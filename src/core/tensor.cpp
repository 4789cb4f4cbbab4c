#include "core/tensor.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

constexpr std::array<DTypeFacts, 13> kDTypes{{{"float32", 4},
                                              {"float16", 2},
                                              {"bfloat16", 2},
                                              {"float64", 8},
                                              {"int8", 1},
                                              {"int16", 2},
                                              {"int32", 4},
                                              {"int64", 8},
                                              {"uint8", 1},
                                              {"uint16", 2},
                                              {"uint32", 4},
                                              {"uint64", 8},
                                              {"bool", 1}}};

template <typename T>
T element(const Tensor& tensor, std::int64_t position) {
  T value;
  std::memcpy(&value, tensor.bytes.data() + position * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void set_element(Tensor& tensor, std::int64_t position, T value) {
  std::memcpy(tensor.bytes.data() + position * sizeof(T), &value, sizeof(T));
}

}  // namespace

std::size_t size_of(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)).size; }
std::string_view name_of(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)).name; }

std::int64_t element_count(const Shape& shape) {
  // Leaves room to multiply by an element's size.
  constexpr std::int64_t kLimit = std::int64_t{1} << 56;
  // The other sizes of an empty tensor count too, since its strides are products of them.
  std::int64_t count = 1;
  bool is_empty = false;
  for (const std::int64_t size : shape) {
    is_empty = is_empty || size == 0;
    if (size < 0 || __builtin_mul_overflow(count, size == 0 ? 1 : size, &count) || count > kLimit) {
      fail("no tensor can have the shape {}", to_string(shape));
    }
  }
  return is_empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size < 0 ? "?" : std::to_string(size);
  }
  return text + ']';
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

std::int64_t to_integer(float value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63F) return std::numeric_limits<std::int64_t>::max();
  if (value <= -0x1p63F) return std::numeric_limits<std::int64_t>::min();
  return static_cast<std::int64_t>(value);
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  const std::size_t bytes = element_count(shape) * size_of(dtype);
  return {dtype, std::move(shape), std::vector<std::byte>(bytes)};
}

Tensor Tensor::of_floats(Shape shape, const std::vector<float>& values, DType dtype) {
  Tensor tensor = zeros(dtype, std::move(shape));
  for (std::int64_t i = 0, count = tensor.size(); i < count; ++i) tensor.set_float(i, values.at(i));
  return tensor;
}

Tensor Tensor::of_integers(Shape shape, const std::vector<std::int64_t>& values, DType dtype) {
  Tensor tensor = zeros(dtype, std::move(shape));
  for (std::int64_t i = 0, count = tensor.size(); i < count; ++i) tensor.set_integer(i, values.at(i));
  return tensor;
}

float Tensor::float_at(std::int64_t position) const {
  switch (dtype) {
    case DType::Float32:
      return element<float>(*this, position);
    case DType::Float16:
      return from_float16(element<std::uint16_t>(*this, position));
    case DType::BFloat16:
      return from_bfloat16(element<std::uint16_t>(*this, position));
    case DType::Float64:
      return static_cast<float>(element<double>(*this, position));
    default:
      return static_cast<float>(integer_at(position));
  }
}

std::int64_t Tensor::integer_at(std::int64_t position) const {
  switch (dtype) {
    case DType::Int8:
      return element<std::int8_t>(*this, position);
    case DType::Int16:
      return element<std::int16_t>(*this, position);
    case DType::Int32:
      return element<std::int32_t>(*this, position);
    case DType::Int64:
    case DType::UInt64:
      return element<std::int64_t>(*this, position);
    case DType::UInt8:
      return element<std::uint8_t>(*this, position);
    case DType::UInt16:
      return element<std::uint16_t>(*this, position);
    case DType::UInt32:
      return element<std::uint32_t>(*this, position);
    case DType::Bool:
      return element<std::uint8_t>(*this, position) != 0 ? 1 : 0;
    default:
      return to_integer(float_at(position));
  }
}

void Tensor::set_float(std::int64_t position, float value) {
  switch (dtype) {
    case DType::Float32:
      return set_element(*this, position, value);
    case DType::Float16:
      return set_element(*this, position, to_float16(value));
    case DType::BFloat16:
      return set_element(*this, position, to_bfloat16(value));
    case DType::Float64:
      return set_element<double>(*this, position, value);
    case DType::Bool:
      return set_element(*this, position, value != 0);
    default:
      return set_integer(position, to_integer(value));
  }
}

void Tensor::set_integer(std::int64_t position, std::int64_t value) {
  if (is_float(dtype) || dtype == DType::Bool) return set_float(position, static_cast<float>(value));
  // Little-endian: the low bytes come first, so this wraps as a narrowing cast does.
  std::memcpy(bytes.data() + position * size_of(dtype), &value, size_of(dtype));
}

std::vector<float> Tensor::floats() const {
  std::vector<float> values(size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = float_at(static_cast<std::int64_t>(i));
  return values;
}

std::vector<std::int64_t> Tensor::integers() const {
  std::vector<std::int64_t> values(size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = integer_at(static_cast<std::int64_t>(i));
  return values;
}

Tensor random_tensor(DType dtype, const Shape& shape, unsigned seed) {
  std::minstd_rand generator(seed);
  std::uniform_real_distribution<float> distribution(0, is_float(dtype) ? 1 : dtype == DType::UInt8 ? 256 : 2);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = is_float(dtype) ? distribution(generator) : std::floor(distribution(generator));
  return Tensor::of_floats(shape, values, dtype);
}

}  // namespace saccade

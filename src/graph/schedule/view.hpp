#pragma once

#include <cstdint>
#include <optional>

#include "graph/quantisation.hpp"

namespace saccade::graph {

/// Elements in the widest access of a 16-bit tensor.
constexpr std::int64_t kOctet = 8;

/// What a padded axis is rounded up to: whole octets, and whole runs of 16 bytes.
inline std::int64_t padding_unit(DType dtype) { return size_of(dtype) == 1 ? 2 * kOctet : kOctet; }

/// A tensor somewhere in a Storage. The offset and the strides count elements.
struct View {
  int storage = -1;  ///< None, where the tensor stays inside a kernel.
  DType dtype = DType::Float32;
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  /// An axis with room up to its padding_unit(). What lies in that room belongs to nobody, and may be anything.
  int padded_axis = -1;
  /// Of floats that are stored as their codes, which `dtype` then is the type of.
  std::optional<Quantisation> quantisation;

  bool operator==(const View&) const = default;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] std::int64_t byte_offset() const { return offset * static_cast<std::int64_t>(size_of(dtype)); }
  /// What a formula takes its elements for.
  [[nodiscard]] DType value_dtype() const { return quantisation ? DType::Float32 : dtype; }
  [[nodiscard]] double bytes() const;
  /// How many elements lie from the first to the last, and its padding.
  [[nodiscard]] std::int64_t span() const;
  /// Whether `axis` is dense, and each run along it starts at a multiple of 16 bytes.
  [[nodiscard]] bool has_aligned_runs(int axis) const;
  [[nodiscard]] bool is_dense() const;

  [[nodiscard]] View slice(int axis, std::int64_t start, std::int64_t size) const;
  /// With `channel_axis` last, and axes of size 1 in front to make four: (image, y, x, channel).
  [[nodiscard]] View as_pixels(int channel_axis) const;
  /// The tensor of `shape` whose elements are these `indices` of this one, if strides can say that.
  [[nodiscard]] std::optional<View> through(const Indices& indices, const Shape& new_shape) const;
};

/// Row-major, but with `unit_axis` innermost.
View laid_out(DType dtype, const Shape& shape, int unit_axis, bool padded,
              const std::optional<Quantisation>& quantisation = std::nullopt);

/// The least that x changes by when `variable` takes a few small steps from 0, or 0 if it stays or follows the data.
std::int64_t least_step(const Expr& x, const Expr& variable);
/// The axis whose variable moves x by the smallest steps, or -1.
int finest_axis(const Expr& x, const Shape& shape);

}  // namespace saccade::graph

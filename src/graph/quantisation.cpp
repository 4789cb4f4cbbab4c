#include "graph/quantisation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace saccade::graph {
namespace {

constexpr int kSignedOffset = 128;

// Times this, a Float8's bits are those of a float, less the exponent's high and the fraction's low bits.
constexpr float kFloat8Rebias = 0x1p-120F;
constexpr int kFloat8DroppedBits = 20;
constexpr std::uint8_t kFloat8Sign = 0x80;
constexpr std::uint8_t kFloat8Nan = 0x7f;

}  // namespace

Quantisation Quantisation::of_integers(DType dtype, float scale, int zero) {
  const int unsigned_zero = dtype == DType::Int8 ? zero + kSignedOffset : zero;
  return unsigned_zero == kSignedOffset ? Quantisation{Code::Int8, scale}
                                        : Quantisation{Code::UInt8, scale, unsigned_zero};
}

std::string_view name_of(Quantisation::Code code) {
  return code == Quantisation::Code::Float8 ? "fp8" : name_of(Quantisation{code}.dtype());
}

Expr quantised(const Expr& x, const Quantisation& quantisation) {
  if (quantisation.code == Quantisation::Code::Float8) return apply(Op::QuantiseToFloat8, {x, quantisation.scale});
  const bool is_signed = quantisation.code == Quantisation::Code::Int8;
  return apply(Op::Quantise, {x, quantisation.scale, is_signed ? kSignedOffset : quantisation.zero});
}

std::optional<Quantisation> quantisation_of(const Expr& x) {
  if (x->op == Op::QuantiseToFloat8) return Quantisation{Quantisation::Code::Float8, x->arguments[1]->real};
  if (x->op != Op::Quantise) return std::nullopt;
  return Quantisation::of_integers(DType::UInt8, x->arguments[1]->real, static_cast<int>(x->arguments[2]->real));
}

Expr unrounded(const Expr& x, const std::optional<Quantisation>& quantisation) {
  return quantisation && quantisation_of(x) == quantisation ? x->arguments[0] : x;
}

float round_to_float8(float value) {
  constexpr std::uint32_t kExponentBits = 0x7f800000;
  constexpr float kLeastNormal = 0x1p-6F;
  value = std::clamp(value, -kLargestFloat8, kLargestFloat8);
  // Floats as large as this lie as far apart as the Float8s around the value do.
  const float power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & kExponentBits);
  const float large = std::max(power, kLeastNormal) * 0x1.8p20F;
  return value + large - large;
}

std::uint8_t to_float8(float value) {
  if (std::isnan(value)) return kFloat8Nan;
  const auto magnitude = std::bit_cast<std::uint32_t>(std::abs(round_to_float8(value)) * kFloat8Rebias);
  return static_cast<std::uint8_t>(magnitude >> kFloat8DroppedBits | (std::signbit(value) ? kFloat8Sign : 0));
}

float from_float8(std::uint8_t bits) {
  const std::uint32_t magnitude = bits & kFloat8Nan;
  if (magnitude == kFloat8Nan) return NAN;
  const float value = std::bit_cast<float>(magnitude << kFloat8DroppedBits) / kFloat8Rebias;
  return (bits & kFloat8Sign) != 0 ? -value : value;
}

}  // namespace saccade::graph

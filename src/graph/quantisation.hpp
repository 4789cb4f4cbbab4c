#pragma once

#include <cstdint>
#include <optional>

#include "graph/expr.hpp"

// Quantisation is part of a float's type: each element is scale * (code - zero) for some 8-bit code. So passes and
// formulas deal in real numbers, and only storage and kernels in codes.
namespace saccade::graph {

struct Quantisation {
  enum class Code : std::uint8_t { Int8, UInt8, Float8 };

  Code code;
  float scale;   ///< Positive.
  int zero = 0;  ///< Only UInt8 has another.

  bool operator==(const Quantisation&) const = default;

  /// Int8 and UInt8 can say the same. This picks the one that needs no zero point, if either does.
  static Quantisation of_integers(DType dtype, float scale, int zero);

  /// What its bytes are stored as.
  [[nodiscard]] DType dtype() const { return code == Code::Int8 ? DType::Int8 : DType::UInt8; }
};

/// "int8", "uint8" or "fp8".
std::string_view name_of(Quantisation::Code code);
using saccade::name_of;

/// The nearest value of that type. Halves go to an even code - zero, and what is out of range saturates.
Expr quantised(const Expr& x, const Quantisation& quantisation);
/// The type, if x was made by quantised(). Its first argument is then what it rounds.
std::optional<Quantisation> quantisation_of(const Expr& x);
/// x without its last rounding, if that is to this type.
Expr unrounded(const Expr& x, const std::optional<Quantisation>& quantisation);

/// Float8 is E4M3 without infinities.
constexpr float kLargestFloat8 = 448;
/// To nearest even, saturating.
float round_to_float8(float value);
std::uint8_t to_float8(float value);
float from_float8(std::uint8_t bits);

}  // namespace saccade::graph

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.hpp"

// Scalar expressions: how one element of a tensor follows from elements of others. An operator is written once in this
// form; the CPU evaluates it to fold constants, and the GPU back end fuses and prints it.
namespace saccade::graph {

/// A tensor of a Graph, by its position there.
using ValueId = int;

/// Integers are 64-bit and floats are 32-bit, whatever dtype they are loaded from.
enum class Scalar : std::uint8_t { Bool, Int, Float };

Scalar scalar_of(DType dtype);

enum class Op : std::uint8_t {
  // Leaves.
  Literal,
  Variable,  ///< Runs over [0, extent).
  Load,      ///< The arguments index `value`. An index outside the tensor gives 0.

  // Integers only.
  Linear,    ///< integer + the sum of coefficients[i] * arguments[i].
  FloorDiv,  ///< Rounds down. A divisor of 0 gives 0.
  FloorMod,  ///< Has the divisor's sign. A divisor of 0 gives 0.
  Wrap,      ///< Reduces an integer to the range of `dtype`.

  // Integers or floats. Min and Max hand NaN on.
  Mul,
  Min,
  Max,
  Abs,

  // Floats only.
  Add,
  Sub,
  Div,
  Pow,
  Fmod,
  Neg,
  Floor,
  Ceil,
  Round,  ///< Halves go to even.
  Sqrt,
  Exp,
  Log,
  Erf,
  Sigmoid,
  Tanh,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  RoundToFloat16,
  RoundToBFloat16,
  // See quantisation.hpp. All arguments but the first are literals.
  Quantise,          ///< x, the scale, and the zero point of codes from 0 to 255.
  QuantiseToFloat8,  ///< x and the scale.

  // Booleans out.
  Less,
  LessEqual,
  Equal,
  And,
  Or,
  Not,

  Select,   ///< condition, then, else.
  Convert,  ///< To `type`. Float to Int truncates and saturates, with NaN as 0; to Bool is "not zero".

  // arguments[1] is a Variable that these bind, and arguments[0] the term. The extent is at least 1.
  ReduceSum,
  ReduceProduct,
  ReduceMin,
  ReduceMax,
};

constexpr bool is_reduction(Op op) { return op >= Op::ReduceSum; }

/// Inclusive bounds.
struct Range {
  std::int64_t low;
  std::int64_t high;
};

struct ExprNode;

/// An immutable, simplified expression. Equal expressions share one node, so == compares structure.
class Expr {
 public:
  Expr() = default;
  // Implicit, so that formulas read as formulas.
  Expr(bool value);          // NOLINT(google-explicit-constructor)
  Expr(int value);           // NOLINT(google-explicit-constructor)
  Expr(std::int64_t value);  // NOLINT(google-explicit-constructor)
  Expr(float value);         // NOLINT(google-explicit-constructor)
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  const ExprNode* operator->() const { return node_.get(); }
  [[nodiscard]] const ExprNode* node() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr&) const = default;

 private:
  std::shared_ptr<const ExprNode> node_;
};

using Indices = std::vector<Expr>;

struct ExprNode {
  Op op = Op::Literal;
  Scalar type = Scalar::Int;
  std::vector<Expr> arguments;
  std::vector<std::int64_t> coefficients;  ///< Of Linear.
  std::int64_t integer = 0;                ///< An Int or Bool Literal; Linear's constant; a Variable's number.
  float real = 0;                          ///< A Float Literal.
  ValueId value = -1;                      ///< Of Load.
  DType dtype = DType::Float32;            ///< Of Load and Wrap.

  // Derived from the above.
  Range range{0, 0};                ///< Of an Int or Bool. A Variable's is [0, extent - 1].
  std::vector<int> free_variables;  ///< Their numbers, sorted.
  std::size_t hash = 0;
};

/// Variables numbered below this are the axes of the tensor being computed; reductions number theirs from here.
constexpr int kFirstBoundVariable = 64;

/// An extent of 1 gives the literal 0.
Expr variable(int number, std::int64_t extent);
/// One variable for each axis.
Indices axis_variables(const Shape& shape);
/// Prefer Graph::load, which knows the dtype.
Expr load(ValueId value, DType dtype, Indices indices);

/// Any operation but the leaves, Linear, Wrap, Convert and the reductions. Mixed operands are promoted from Bool to Int
/// to Float, and Add, Sub and Neg take integers too.
Expr apply(Op op, std::vector<Expr> arguments);
Expr convert(const Expr& x, Scalar type);
/// What storing x as `dtype` and loading it again gives, but for the rounding of floats.
Expr cast(const Expr& x, DType dtype);
/// Reduces term(r) over r in [0, extent). An empty extent gives the operation's identity.
Expr reduce(Op op, std::int64_t extent, const std::function<Expr(const Expr&)>& term);
/// The same over a box of indices.
Expr reduce(Op op, const Shape& extents, const std::function<Expr(const Indices&)>& term);

inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::Sub, {a, b}); }
inline Expr operator-(const Expr& a) { return apply(Op::Neg, {a}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::Mul, {a, b}); }
/// Always in floats; see floor_div.
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::Div, {a, b}); }
inline Expr floor_div(const Expr& a, const Expr& b) { return apply(Op::FloorDiv, {a, b}); }
inline Expr floor_mod(const Expr& a, const Expr& b) { return apply(Op::FloorMod, {a, b}); }
inline Expr minimum(const Expr& a, const Expr& b) { return apply(Op::Min, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return apply(Op::Max, {a, b}); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return minimum(maximum(x, low), high); }
inline Expr less(const Expr& a, const Expr& b) { return apply(Op::Less, {a, b}); }
inline Expr less_equal(const Expr& a, const Expr& b) { return apply(Op::LessEqual, {a, b}); }
inline Expr equal(const Expr& a, const Expr& b) { return apply(Op::Equal, {a, b}); }
inline Expr both(const Expr& a, const Expr& b) { return apply(Op::And, {a, b}); }
inline Expr either(const Expr& a, const Expr& b) { return apply(Op::Or, {a, b}); }
inline Expr negation(const Expr& a) { return apply(Op::Not, {a}); }
inline Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return apply(Op::Select, {condition, then, otherwise});
}

/// Whether every index lies inside the shape.
Expr in_bounds(const Indices& indices, const Shape& shape);
/// The sum of indices[i] * strides[i].
Expr dot(const Indices& indices, const Shape& strides);
/// The row-major position of the element that is being computed.
Expr own_position(const Shape& shape);
/// The indices of a row-major position.
Indices unravel(const Expr& position, const Shape& shape);

std::optional<std::int64_t> integer_literal(const Expr& x);

/// Rebuilds x from the leaves up. `replace` sees each distinct node once, with its arguments already rebuilt, and
/// returns it or a replacement.
Expr rewrite(const Expr& x, const std::function<Expr(const Expr&)>& replace);
/// Puts indices[i] in place of the variable of axis i.
Expr substitute(const Expr& x, const Indices& indices);
/// Puts `replacement` in place of one variable.
Expr substitute(const Expr& x, const Expr& variable, const Expr& replacement);
/// Calls `visitor` once for each distinct node, arguments first.
void visit(const Expr& x, const std::function<void(const Expr&)>& visitor);
/// The distinct loads in x.
std::vector<Expr> loads_in(const Expr& x);
/// Whether x changes with a Variable.
bool depends_on(const Expr& x, const Expr& variable);

using saccade::to_string;
std::string to_string(const Expr& x);

}  // namespace saccade::graph

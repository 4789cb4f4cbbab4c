#pragma once

#include <array>

#include "saccade/results.hpp"

namespace saccade::tracking {

using Vector = std::array<double, 2>;

/// The seconds between frames that have no times.
constexpr double kUsualStep = 1.0 / 30;

constexpr double squared(double value) { return value * value; }

std::array<double, 4> centre_and_size(const Box& box);
Box box_around(const std::array<double, 4>& centre_and_size);

/// A box that a model found in one frame.
struct Sighting {
  Box box;
  float score;
  int class_index;
};

/// A Kalman filter for a box whose centre and size change at steady rates. Its noise is in proportion to that size.
class BoxMotion {
 public:
  /// `velocity` is a guess, in pixels a second.
  BoxMotion(const Sighting& first, const Vector& velocity);

  void predict(double seconds);
  void correct(const Sighting& seen);
  /// For a box that moved too fast for the first guess: `seen` is its second sighting, `seconds` after the first.
  void launch(const Sighting& seen, double seconds);
  /// A box usually shrinks just before it is hidden, and must not go on until it vanishes.
  void hold_size();
  /// Moves with the picture, in pixels and in pixels a second.
  void pan(const Vector& shift, const Vector& speedup);

  /// The log of how much likelier `seen` is to be this box, moved by `shift`, than something new.
  [[nodiscard]] double evidence(const Sighting& seen, const Vector& shift = {}) const;
  /// From the expected centre to that of `box`.
  [[nodiscard]] Vector offset_to(const Box& box) const;
  /// Of that offset along an axis, in pixels squared.
  [[nodiscard]] double offset_variance() const;
  [[nodiscard]] Box box() const;
  /// The side of a square of the box's area.
  [[nodiscard]] double scale() const;
  [[nodiscard]] Vector velocity() const { return {quantities_[0].rate, quantities_[1].rate}; }

 private:
  struct Quantity {
    double value;
    double rate;
    double variance;
    double covariance;
    double rate_variance;
  };

  [[nodiscard]] double sighting_variance(int quantity, float score) const;

  std::array<Quantity, 4> quantities_{};  ///< Centre x and y, width and height. They are independent.
};

}  // namespace saccade::tracking

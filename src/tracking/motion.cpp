#include "tracking/motion.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace saccade::tracking {
namespace {

// Standard deviations, as shares of the box's scale. docs/tracking.md names the sequences that they were fitted to.
// A detector's errors. They double as its score falls from 1 to 0.
constexpr double kCentreNoise = 0.06;
constexpr double kSizeNoise = 0.11;
// What adds up in one second: sway and gait, and changes of the rates.
constexpr double kCentreDrift = 0.12;
constexpr double kSizeDrift = 0.15;
constexpr double kSpeedDrift = 0.35;
constexpr double kGrowthDrift = 0.1;
// The rates of a new box.
constexpr double kFirstSpeed = 1.5;
constexpr double kFirstGrowth = 0.3;

/// What is fast also turns fast: its speed drifts by this share of itself too.
constexpr double kSwerve = 0.3;
/// Things on the ground move less up and down the picture than across it.
constexpr double kVertical = 0.7;
/// Below so many pixels, errors no longer shrink with the box.
constexpr double kLeastScale = 8;

/// Of Student's t: a box that is partly hidden is off by more than a normal distribution allows.
constexpr double kDegreesOfFreedom = 6;
/// For a sighting just where a steady track is expected. It sets how far off one may be.
constexpr double kBestEvidence = 6;
/// In standard deviations. A greater surprise means that the box changed at a stroke, and not that its rate did.
constexpr double kMostSurprise = 3;

bool is_centre(int quantity) { return quantity < 2; }

double liveliness(int quantity) { return quantity == 1 ? kVertical : 1; }

}  // namespace

std::array<double, 4> centre_and_size(const Box& box) {
  return {(double{box[0]} + box[2]) / 2, (double{box[1]} + box[3]) / 2, double{box[2]} - box[0],
          double{box[3]} - box[1]};
}

Box box_around(const std::array<double, 4>& centre_and_size) {
  const auto edge = [&](int axis, double side) {
    return static_cast<float>(centre_and_size[axis] + side * std::max(centre_and_size[2 + axis], 0.0) / 2);
  };
  return {edge(0, -1), edge(1, -1), edge(0, 1), edge(1, 1)};
}

BoxMotion::BoxMotion(const Sighting& first, const Vector& velocity) {
  const std::array<double, 4> values = centre_and_size(first.box);
  for (int k = 0; k < 4; ++k) quantities_[k].value = values[k];
  for (int k = 0; k < 4; ++k) {
    quantities_[k].rate = is_centre(k) ? velocity[k] : 0;
    quantities_[k].variance = sighting_variance(k, first.score);
    quantities_[k].rate_variance = squared((is_centre(k) ? kFirstSpeed : kFirstGrowth) * scale() * liveliness(k));
  }
}

double BoxMotion::scale() const {
  return std::max(std::sqrt(std::abs(quantities_[2].value * quantities_[3].value)), kLeastScale);
}

double BoxMotion::sighting_variance(int quantity, float score) const {
  const double doubt = 1 - std::clamp(score, 0.0F, 1.0F);
  return squared((is_centre(quantity) ? kCentreNoise : kSizeNoise) * (1 + doubt) * scale());
}

void BoxMotion::predict(double seconds) {
  const double size = scale();
  const double swerve = squared(kSwerve) * (squared(quantities_[0].rate) + squared(quantities_[1].rate));
  for (int k = 0; k < 4; ++k) {
    auto& [value, rate, variance, covariance, rate_variance] = quantities_[k];
    const double drift = squared((is_centre(k) ? kCentreDrift : kSizeDrift) * size);
    const double rate_drift =
        squared(liveliness(k)) * (is_centre(k) ? squared(kSpeedDrift * size) + swerve : squared(kGrowthDrift * size));
    value += seconds * rate;
    variance += seconds * (drift + 2 * covariance + seconds * (rate_variance + seconds * rate_drift / 3));
    covariance += seconds * (rate_variance + seconds * rate_drift / 2);
    rate_variance += seconds * rate_drift;
  }
}

void BoxMotion::correct(const Sighting& seen) {
  const std::array<double, 4> values = centre_and_size(seen.box);
  for (int k = 0; k < 4; ++k) {
    const double noise = sighting_variance(k, seen.score);
    auto& [value, rate, variance, covariance, rate_variance] = quantities_[k];
    const double surprise = values[k] - value;
    variance = std::max(variance, squared(surprise / kMostSurprise) - noise);
    const double gain = variance / (variance + noise);
    const double rate_gain = covariance / (variance + noise);
    value += gain * surprise;
    rate += rate_gain * surprise;
    rate_variance -= rate_gain * covariance;
    covariance *= 1 - gain;
    variance *= 1 - gain;
  }
}

void BoxMotion::launch(const Sighting& seen, double seconds) {
  const Vector offset = offset_to(seen.box);
  *this = BoxMotion(seen, {velocity()[0] + offset[0] / seconds, velocity()[1] + offset[1] / seconds});
  for (Quantity& centre : std::span(quantities_).first(2)) {
    centre.covariance = centre.variance / seconds;
    centre.rate_variance = 2 * centre.covariance / seconds;
  }
}

void BoxMotion::hold_size() { quantities_[2].rate = quantities_[3].rate = 0; }

void BoxMotion::pan(const Vector& shift, const Vector& speedup) {
  for (int axis = 0; axis < 2; ++axis) {
    quantities_[axis].value += shift[axis];
    quantities_[axis].rate += speedup[axis];
  }
}

double BoxMotion::evidence(const Sighting& seen, const Vector& shift) const {
  const std::array<double, 4> values = centre_and_size(seen.box);
  double distance = 0;
  double spread = 1;
  for (int k = 0; k < 4; ++k) {
    const double variance = quantities_[k].variance + sighting_variance(k, seen.score);
    distance += squared(values[k] - quantities_[k].value - (is_centre(k) ? shift[k] : 0)) / variance;
    spread *= variance / sighting_variance(k, 1);
  }
  // Student's t in four dimensions.
  return kBestEvidence - (std::log(spread) + (kDegreesOfFreedom + 4) * std::log1p(distance / kDegreesOfFreedom)) / 2;
}

Vector BoxMotion::offset_to(const Box& box) const {
  const std::array<double, 4> values = centre_and_size(box);
  return {values[0] - quantities_[0].value, values[1] - quantities_[1].value};
}

double BoxMotion::offset_variance() const { return quantities_[0].variance + sighting_variance(0, 1); }

Box BoxMotion::box() const {
  return box_around({quantities_[0].value, quantities_[1].value, quantities_[2].value, quantities_[3].value});
}

}  // namespace saccade::tracking

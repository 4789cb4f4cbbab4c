// People from confidence maps and part affinity fields (Cao et al., "Realtime Multi-Person 2D Pose Estimation using
// Part Affinity Fields", 2017). The CPU and the GPU share the arithmetic in plane.hpp, peaks.hpp, limbs.hpp and
// people.hpp, and so agree to the bit.
#pragma once

#include "ops/portable.hpp"

namespace saccade::ops::paf {

/// A person's parts are the bits of one word.
constexpr int kMostParts = 64;
/// Limbs are among a kernel's arguments.
constexpr int kMostLimbs = 256;

/// Channels of an output. Offset and strides count elements.
struct MapField {
  int output = 0;
  i64 offset = 0;
  int channel_stride = 0;
  int cell_stride = 1;
  i64 image_stride = 0;
  const void* data = nullptr;  ///< The start of that output, once it is known.
};

template <typename T>
SACCADE_PORTABLE const T* first_cell(const MapField& field, int image, int channel) {
  return static_cast<const T*>(field.data) + field.offset + image * field.image_stride +
         static_cast<i64>(channel) * field.channel_stride;
}

struct Problem {
  MapField confidence;
  MapField affinity;
  int width = 0;
  int height = 0;
  int part_count = 0;
  int images = 1;
  float peak_threshold = 0.1F;
  float part_score_threshold = 0.3F;
};

struct PeopleBuffer {
  float* people;  ///< [images][room], each as decode_paf() says.
  int* counts;
  int room;
  bool clears_spare_room;
};

/// No two seeds touch, so a map cannot hold more, and no crowd overflows anything.
SACCADE_PORTABLE int most_peaks(const Problem& problem) { return (problem.width + 1) / 2 * ((problem.height + 1) / 2); }
SACCADE_PORTABLE int fewest_parts(const Problem& problem) { return smaller(4, problem.part_count); }
SACCADE_PORTABLE int most_people(const Problem& problem) {
  return most_peaks(problem) * problem.part_count / fewest_parts(problem);
}
SACCADE_PORTABLE int floats_per_person(const Problem& problem) { return 1 + 3 * problem.part_count; }

}  // namespace saccade::ops::paf

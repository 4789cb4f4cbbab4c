// What the two attention kernels share: a running softmax over scores that lie as tensor cores leave them.
#pragma once

#include "kernels/arguments.cuh"
#include "kernels/pack.cuh"
#include "kernels/scalar.cuh"

using saccade::kernels::AttentionArguments;

/// A warp's 16 queries of one head. Each thread has two of them, eight apart, and two keys of every eight.
/// Config has kValueFeatures, kBiased, and kScalesLate: there is no bias and the scale is positive, so the greatest
/// score can be found before scaling.
template <typename Bias, typename Result, typename Config>
class RunningSoftmax {
 public:
  SACCADE_DEVICE RunningSoftmax(const AttentionArguments& arguments, int image, int head, int first_query)
      : arguments_(arguments), image_(image), head_(head), query_(first_query + threadIdx.x % 32 / 4) {}

  /// Turns scores into weights relative to a peak: the greatest score when it was last moved, which is seldom.
  template <int Count>
  SACCADE_DEVICE void soften(float (&scores)[Count], int first_key) {
    const int own_key = first_key + threadIdx.x % 4 * 2;
    if constexpr (!Config::kScalesLate) scale_and_bias(scores, own_key);
    if (first_key + Count * 2 > arguments_.keys) {
      const int keys_left = arguments_.keys - own_key;
#pragma unroll
      for (int i = 0; i < Count; ++i) scores[i] = key_of(i) < keys_left ? scores[i] : minus_infinity();
    }
    float peaks[2] = {peaks_[0], peaks_[1]};
#pragma unroll
    for (int i = 0; i < Count; ++i) peaks[half_of(i)] = fmaxf(peaks[half_of(i)], scores[i]);
    const float factor = Config::kScalesLate ? arguments_.scale * kLog2E : kLog2E;
    const auto is_far_above = [&](int half) { return (peaks[half] - peaks_[half]) * factor > kMostExponent; };
    has_new_peaks_ = __any_sync(kAllLanes, is_far_above(0) || is_far_above(1));
    if (has_new_peaks_) move_peaks(peaks, factor);

    const float bases[2] = {base_of(peaks_[0]), base_of(peaks_[1])};
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      // A mask may be so large that only an exact difference is left with any meaning.
      const float base = bases[half_of(i)];
      scores[i] =
          approximate_exp2(Config::kScalesLate ? fmaf(scores[i], factor, -base * factor) : (scores[i] - base) * factor);
      totals_[half_of(i)] += scores[i];
    }
  }

  /// Makes what was gathered before the last soften() relative to the new peaks.
  template <int Count>
  SACCADE_DEVICE void rescale(float (&sums)[Count]) const {
    if (!has_new_peaks_) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) sums[i] *= decays_[half_of(i)];
  }

  template <int Count>
  SACCADE_DEVICE void write_result(const float (&sums)[Count]) {
    combine_across_threads<4, 1>(totals_, [](float a, float b) { return a + b; });
    const bool is_odd = threadIdx.x % 2 != 0;
    const int feature = threadIdx.x % 2 * 8 + threadIdx.x % 4 / 2 * 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Result* row = row_of<Result>(arguments_.result, half) + feature;
      const float share = (sizeof(Result) == 1 ? arguments_.result_factor : 1.0F) / totals_[half];
      const bool is_zero = arguments_.zeroes_nan && !(totals_[half] > 0);
#pragma unroll
      for (int first = 0; first < Config::kValueFeatures; first += 16) {
        // Neighbours swap a pair, so that four threads write a whole sector.
        const float* own = &sums[first / 2 + half * 2];
        float values[4];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const float other = __shfl_xor_sync(kAllLanes, is_odd ? own[i] : own[4 + i], 1);
          values[i] = is_zero ? 0 : (is_odd ? other : own[i]) * share;
          values[2 + i] = is_zero ? 0 : (is_odd ? own[4 + i] : other) * share;
        }
        if (exists(half) && first + feature < Config::kValueFeatures) store_values<4, true>(row + first, 1, values, 4);
      }
    }
  }

 private:
  static constexpr float kLog2E = 1.44269504F;
  /// Weights of up to 2^8 are far inside FP16's range, and as exact as smaller ones.
  static constexpr float kMostExponent = 8;

  SACCADE_DEVICE static float minus_infinity() { return __uint_as_float(0xff800000U); }
  SACCADE_DEVICE static constexpr int half_of(int i) { return i / 2 % 2; }
  SACCADE_DEVICE static constexpr int key_of(int i) { return i / 4 * 8 + i % 2; }
  SACCADE_DEVICE bool exists(int half) const { return query_ + half * 8 < arguments_.queries; }

  /// While every key so far is masked, there is no peak to subtract.
  SACCADE_DEVICE static float base_of(float peak) { return peak == minus_infinity() ? 0.0F : peak; }

  SACCADE_DEVICE void move_peaks(float (&peaks)[2], float factor) {
    combine_across_threads<4, 1>(peaks, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      decays_[half] = approximate_exp2((peaks_[half] - base_of(peaks[half])) * factor);
      peaks_[half] = peaks[half];
      totals_[half] *= decays_[half];
    }
  }

  template <typename T>
  SACCADE_DEVICE T* row_of(const saccade::kernels::Strided& tensor, int half) const {
    return static_cast<T*>(tensor.data) + (image_ * tensor.image + head_ * tensor.y + (query_ + half * 8) * tensor.x);
  }

  template <int Count>
  SACCADE_DEVICE void scale_and_bias(float (&scores)[Count], int own_key) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      scores[i] *= arguments_.scale;
      if constexpr (Config::kBiased) {
        const int key = own_key + key_of(i);
        const Bias* bias = row_of<Bias>(arguments_.bias, half_of(i)) + key * arguments_.bias.channel;
        scores[i] += load_pack<1>(bias, exists(half_of(i)) && key < arguments_.keys).get(0);
      }
    }
  }

  const AttentionArguments& arguments_;
  int image_;
  int head_;
  int query_;
  float peaks_[2] = {minus_infinity(), minus_infinity()};
  float totals_[2] = {};
  float decays_[2];
  bool has_new_peaks_;  ///< In the whole warp, since the last soften().
};

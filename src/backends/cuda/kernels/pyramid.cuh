// Max pools of one tensor with ever larger windows. A block keeps a few channels of one picture in shared memory, and
// widens each pool to the next, first along the rows and then down the columns.
#pragma once

#include "kernels/pack.cuh"
#include "kernels/scalar.cuh"

using saccade::kernels::PyramidArguments, saccade::kernels::Strided;

/// The greater of each pair of elements in two words.
template <typename Element>
SACCADE_DEVICE u32 greatest_of_each(u32 a, u32 b) {
  if constexpr (kIsSame<Element, qu8>) {
    return __vmaxu4(a, b);
  } else if constexpr (kIsSame<Element, qi8>) {
    return __vmaxs4(a, b);
  } else {
    return max_or_nan_of_pairs<Element>(a, b);
  }
}

/// Config has the picture's kHeight and kWidth, and a block's kThreads. They share kRuns runs of kWords words in each
/// pixel. Each of `Growths` is the number of pixels by which a pool's window reaches further than the one before.
template <typename Element, typename Config, int... Growths>
class Pyramid {
 public:
  SACCADE_DEVICE explicit Pyramid(const PyramidArguments& arguments)
      : arguments_(arguments), slab_(divide(blockIdx.x, arguments.slabs)) {}

  SACCADE_DEVICE void run() const {
    begin_layer();
    Run loaded[kLaps];
    for_each_item([&](int lap, const Item& item) { loaded[lap] = *address_of(arguments_.input, item); });
    for_each_item([&](int lap, const Item& item) { pooled_[item.number] = loaded[lap]; });
    int level = 0;
    (widen<Growths>(arguments_.results[level++]), ...);
  }

 private:
  using Run = Pack<u32, Config::kWords>;
  static constexpr int kItems = Config::kHeight * Config::kWidth * Config::kRuns;
  static constexpr int kLaps = (kItems + Config::kThreads - 1) / Config::kThreads;

  /// One run of one pixel.
  struct Item {
    int number;
    int y;
    int x;
  };

  template <typename Visitor>
  SACCADE_DEVICE static void for_each_item(Visitor visitor) {
#pragma unroll
    for (int lap = 0; lap < kLaps; ++lap) {
      const u32 number = lap * Config::kThreads + threadIdx.x;
      const u32 pixel = number / Config::kRuns;
      if ((lap + 1) * Config::kThreads <= kItems || number < kItems)
        visitor(lap, Item{int(number), int(pixel / Config::kWidth), int(pixel % Config::kWidth)});
    }
  }

  SACCADE_DEVICE Run* address_of(const Strided& tensor, const Item& item) const {
    Element* pixel =
        static_cast<Element*>(tensor.data) + (slab_.quotient * tensor.image + item.y * tensor.y + item.x * tensor.x);
    return reinterpret_cast<Run*>(pixel) + (slab_.remainder * Config::kRuns + threadIdx.x % Config::kRuns);
  }

  /// `centre` lies at `place` in a line of `Length` runs. A tap in the padding repeats the line's end.
  template <int Growth, int Length, int Stride>
  SACCADE_DEVICE static Run greatest_around(const Run* centre, int place) {
    Run result = *centre;
#pragma unroll
    for (int tap = -Growth; tap <= Growth; ++tap) {
      if (tap == 0) continue;
      const Run other = centre[(tap < 0 ? greatest(tap, -place) : least(tap, Length - 1 - place)) * Stride];
#pragma unroll
      for (int i = 0; i < Config::kWords; ++i)
        result.items[i] = greatest_of_each<Element>(result.items[i], other.items[i]);
    }
    return result;
  }

  template <int Growth>
  SACCADE_DEVICE void widen(const Strided& result) const {
    __syncthreads();
    for_each_item([&](int, const Item& item) {
      rows_[item.number] = greatest_around<Growth, Config::kWidth, Config::kRuns>(pooled_ + item.number, item.x);
    });
    __syncthreads();
    for_each_item([&](int, const Item& item) {
      const Run run =
          greatest_around<Growth, Config::kHeight, Config::kWidth * Config::kRuns>(rows_ + item.number, item.y);
      pooled_[item.number] = run;
      *address_of(result, item) = run;
    });
  }

  const PyramidArguments& arguments_;
  Division slab_;  ///< The picture, and which of its channels.
  Run* pooled_ = reinterpret_cast<Run*>(dynamic_shared_memory());
  Run* rows_ = pooled_ + kItems;  ///< Widened along the rows alone.
};

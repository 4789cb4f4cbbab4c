#pragma once

#include <span>
#include <vector>

#include "gpu/queue.hpp"
#include "ops/preprocess/frame.hpp"

// The CPU and CUDA forms of pre-processing. The dtype is Float32, Float16 or UInt8, and UInt8 is not normalised.
namespace saccade::ops {

/// Where in a plane's row each column finds its pair of pixels.
struct PairPlaces {
  std::vector<int> offsets;
  int group = 1;             ///< So many columns' pairs lie within 16 bytes.
  std::vector<u8> shuffles;  ///< For each group, which of those bytes go where.
};

/// Where the pixels lie that a warp blends into one.
enum class Footprint : u8 { Inside, NearEdge, Outside };

/// Rows of the input's width, which stay in the cache.
struct PreprocessRows {
  explicit PreprocessRows(const InputFormat& format);

  // For each column that the picture covers.
  PairPlaces pixels;
  PairPlaces chroma;
  std::vector<int> chroma_steps;  ///< 1 where the right pixel has the next chroma, else 0.
  std::vector<std::int16_t> weights;
  std::vector<u64> pixel_pairs;
  std::vector<std::uint16_t> byte_pairs[3];
  std::vector<u32> chroma_pairs;
  std::vector<std::int16_t> blended[2];  ///< [3, columns]: two rows of the picture, resized across.

  // For warping, where each column has its own rows.
  std::vector<int> upper_rows;
  std::vector<std::int16_t> lower_weights;
  std::vector<Footprint> footprints;

  // For antialiasing.
  std::vector<u32> column_weights;  ///< Each column's triangle, one after the other.
  std::vector<u32> sums;            ///< A row of the picture, blended down.

  std::vector<u8> levels;   ///< [3, width]
  std::vector<u8> padding;  ///< The same for a row without the picture.
  // For each element of a row of the input.
  std::vector<u8> interleaved;
  std::vector<float> gains;
  std::vector<float> biases;
  std::vector<float> values;
};

class CpuPreprocess {
 public:
  CpuPreprocess(const InputFormat& format, DType dtype) : format_(format), dtype_(dtype), rows_(format) {}
  void run(const Region& frame, void* tensor);

 private:
  InputFormat format_;
  DType dtype_;
  PreprocessRows rows_;
};

/// The frames travel with the launch.
void enqueue_preprocess(gpu::Stream& stream, std::span<const Region> frames, const InputFormat& format, DType dtype,
                        void* tensor);

/// `frames` is device memory, read when the kernel runs, so that one graph serves pictures of any size and format.
void enqueue_preprocess(const gpu::Device& device, gpu::Queue& queue, const Region* frames, int count,
                        const InputFormat& format, DType dtype, void* tensor);

}  // namespace saccade::ops

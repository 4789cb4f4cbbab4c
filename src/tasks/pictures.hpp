#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/preprocess/upload.hpp"
#include "tasks/request.hpp"

namespace saccade::tasks {

/// The pictures of one run, brought to whichever memory a stage reads them in, each at most once.
class Pictures {
 public:
  /// `gpu` is null where `device` is none.
  Pictures(const gpu::Device* gpu, std::string device);

  /// The stream must have finished with those before.
  void reset(std::span<const Request> requests);

  /// A region of the whole picture `index`, with its planes in that memory. Given the height of the one input that the
  /// picture is resized into, less of it may be uploaded.
  ops::Region in_memory(Memory memory, std::size_t index, ops::Region region, int only_input_height = 0);

  /// The same for all of the picture, but if that is uploaded, none of it is there until bring_rows().
  ops::Region in_bands(Memory memory, std::size_t index);
  /// Waits until its rows above `end` are there. That does not wait for the work on stream().
  void bring_rows(std::size_t index, int end);

  /// Only with a GPU. Other uploads are on it.
  gpu::Stream& stream() { return *stream_; }

 private:
  struct Copy {
    ops::PictureUpload upload;
    std::vector<std::uint8_t> downloaded;
    std::optional<ops::Region> region;
    bool goes_in_bands = false;
  };

  ops::Region download(ops::Region region, std::vector<std::uint8_t>& pixels);

  std::string device_;
  std::optional<gpu::Stream> stream_;
  std::optional<gpu::Stream> band_stream_;
  std::span<const Request> requests_;
  std::vector<Copy> copies_;
};

}  // namespace saccade::tasks

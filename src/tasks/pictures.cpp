#include "tasks/pictures.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace saccade::tasks {

Pictures::Pictures(const gpu::Device* gpu, std::string device) : device_(std::move(device)) {
  if (gpu != nullptr) stream_.emplace(*gpu);
}

void Pictures::reset(std::span<const Request> requests) {
  requests_ = requests;
  if (copies_.size() < requests.size()) copies_.resize(requests.size());
  for (Copy& copy : copies_) {
    copy.region.reset();
    copy.goes_in_bands = false;
  }
}

ops::Region Pictures::in_memory(Memory memory, std::size_t index, ops::Region region, int only_input_height) {
  const ImageView& picture = *requests_[index].picture;
  ops::Region given = ops::region_of(picture, {0, 0, 1, 1});
  given.rows = region.rows;
  const bool must_move = (picture.memory == Memory::Cuda) != (memory == Memory::Cuda);
  Copy& copy = copies_[index];
  if (must_move && !copy.region) {
    if (!stream_) fail("the picture is in CUDA memory, but the model runs on {}", device_);
    copy.region = memory == Memory::Cuda ? copy.upload.send(*stream_, given, only_input_height)
                                         : download(given, copy.downloaded);
  }
  const ops::Region& source = must_move ? *copy.region : given;
  std::ranges::copy(source.planes, region.planes);
  region.rows_kept = source.rows_kept;
  return region;
}

ops::Region Pictures::in_bands(Memory memory, std::size_t index) {
  const ImageView& picture = *requests_[index].picture;
  const ops::Region whole = ops::region_of(picture, {0, 0, picture.width, picture.height});
  if (memory == Memory::Cuda && picture.memory != Memory::Cuda) {
    if (!band_stream_) band_stream_.emplace(stream_->device());
    copies_[index].region = copies_[index].upload.begin(stream_->device(), whole);
    copies_[index].goes_in_bands = true;
  }
  return in_memory(memory, index, whole);
}

void Pictures::bring_rows(std::size_t index, int end) {
  if (!copies_[index].goes_in_bands) return;
  copies_[index].upload.send_rows(*band_stream_, end);
  band_stream_->synchronize();
}

ops::Region Pictures::download(ops::Region region, std::vector<std::uint8_t>& pixels) {
  std::size_t bytes = 0;
  for (int plane = 0; plane < ops::plane_count(region); ++plane) bytes += ops::plane_span_bytes(region, plane);
  pixels.resize(bytes);
  std::uint8_t* place = pixels.data();
  for (int plane = 0; plane < ops::plane_count(region); ++plane) {
    stream_->copy(place, region.planes[plane].data, ops::plane_span_bytes(region, plane));
    region.planes[plane].data = place;
    place += ops::plane_span_bytes(region, plane);
  }
  stream_->synchronize();
  return region;
}

}  // namespace saccade::tasks

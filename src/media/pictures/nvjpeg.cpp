// nvJPEG spreads a batch over the engines. So threads leave their files in a queue, and whichever finds a decoder
// free gives it those that wait. No thread waits for a batch to fill.
#include "media/pictures/nvjpeg.hpp"

#include <nvjpeg.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/shared_library.hpp"
#include "core/trace.hpp"
#include "gpu/feeding.hpp"
#include "gpu/toolkit.hpp"
#include "media/upright.hpp"

namespace saccade::media {
namespace {

struct Nvjpeg {
  SharedLibrary library = gpu::load_toolkit_library(fmt::format("libnvjpeg.so.{}", NVJPEG_VER_MAJOR),
                                                    SACCADE_NVJPEG_LIBRARIES, "for the GPU's JPEG engines");
  SACCADE_IMPORT(library, nvjpegCreateEx);
  SACCADE_IMPORT(library, nvjpegDecodeBatched);
  SACCADE_IMPORT(library, nvjpegDecodeBatchedInitialize);
  SACCADE_IMPORT(library, nvjpegDecodeBatchedPreAllocate);
  SACCADE_IMPORT(library, nvjpegDecodeBatchedSupported);
  SACCADE_IMPORT(library, nvjpegDestroy);
  SACCADE_IMPORT(library, nvjpegJpegStateCreate);
  SACCADE_IMPORT(library, nvjpegJpegStateDestroy);
  SACCADE_IMPORT(library, nvjpegJpegStreamCreate);
  SACCADE_IMPORT(library, nvjpegJpegStreamDestroy);
  SACCADE_IMPORT(library, nvjpegJpegStreamParseHeader);
};

const Nvjpeg& nvjpeg() {
  static const Nvjpeg functions;
  return functions;
}

void check_nvjpeg(nvjpegStatus_t status, std::string_view action) {
  if (status != NVJPEG_STATUS_SUCCESS) fail("{} failed with status {}", action, static_cast<int>(status));
}

#define SACCADE_NVJPEG_CALL(name, ...) check_nvjpeg(nvjpeg().name(__VA_ARGS__), #name)

template <typename Object>
using Owned = std::unique_ptr<Object, nvjpegStatus_t (*)(Object*)>;

struct Request {
  const unsigned char* bytes;
  std::size_t size;
  nvjpegImage_t destination;
  std::int64_t pixels;
  std::optional<gpu::Launch> turning;
  nvjpegStatus_t status = NVJPEG_STATUS_JPEG_NOT_SUPPORTED;
  bool is_over = false;
  std::exception_ptr error{};
  std::condition_variable changed{};
};

/// The engines take one batch at a time, which a core takes longer to prepare than they do to decode. Each further
/// decoder adds a tenth of a second to the start.
constexpr int kBatchDecoders = 3;
/// Two rounds of Hopper's seven engines. A larger batch is no quicker for each picture, and its first ones wait longer.
constexpr int kLargestBatch = 14;
/// One round of a phone's photographs. It bounds a decoder's memory.
constexpr std::int64_t kMostPixelsInBatch = 90'000'000;

/// For one thread at a time. The GPU must be current.
class BatchDecoder {
 public:
  BatchDecoder(const gpu::Device& device, nvjpegHandle_t library) : library_(library), stream_(device) {
    nvjpegJpegState_t state = nullptr;
    SACCADE_NVJPEG_CALL(nvjpegJpegStateCreate, library, &state);
    state_.reset(state);
    nvjpegJpegStream_t header = nullptr;
    SACCADE_NVJPEG_CALL(nvjpegJpegStreamCreate, library, &header);
    header_.reset(header);
    constexpr int kUsualPixels = 640 * 640;
    make_room_for(kUsualPixels);
  }

  void decode(std::vector<Request*> batch) {
    stream_->device().make_current();
    std::erase_if(batch, [&](const Request* request) { return !takes(*request); });
    for (const Request* request : batch) make_room_for(request->pixels);
    if (batch.empty() || decode_together(batch) || batch.size() == 1) return;
    // Where a picture is decoded must not depend on its neighbours.
    for (Request* request : batch) decode_together(std::span(&request, 1));
  }

 private:
  /// For a whole batch of such pictures. The state's pool would also grow by itself, but a little with each larger
  /// batch, and stall the GPU for 10 ms or more each time.
  void make_room_for(std::int64_t pixels) {
    const std::int64_t needed = std::min(kLargestBatch * pixels, kMostPixelsInBatch);
    if (needed <= room_for_pixels_) return;
    // With some to spare, since the pictures of a folder seldom have just one size.
    room_for_pixels_ = needed + needed / 4;
    const auto count = static_cast<int>(std::max<std::int64_t>(needed / pixels, 1));
    const auto side = static_cast<int>(std::sqrt(static_cast<double>(room_for_pixels_) / count));
    SACCADE_NVJPEG_CALL(nvjpegDecodeBatchedPreAllocate, library_, state_.get(), count, side, side, NVJPEG_CSS_444,
                        NVJPEG_OUTPUT_RGBI);
  }

  bool takes(const Request& request) {
    int objection = 1;
    return nvjpeg().nvjpegJpegStreamParseHeader(library_, request.bytes, request.size, header_.get()) ==
               NVJPEG_STATUS_SUCCESS &&
           nvjpeg().nvjpegDecodeBatchedSupported(library_, header_.get(), &objection) == NVJPEG_STATUS_SUCCESS &&
           objection == 0;
  }

  bool decode_together(std::span<Request* const> batch) {
    const std::string count = std::to_string(batch.size());
    const trace::Span span("nvJPEG", count);
    std::vector<const unsigned char*> files;
    std::vector<std::size_t> sizes;
    std::vector<nvjpegImage_t> destinations;
    for (const Request* request : batch) {
      files.push_back(request->bytes);
      sizes.push_back(request->size);
      destinations.push_back(request->destination);
    }
    // This also resets the state after a failure.
    SACCADE_NVJPEG_CALL(nvjpegDecodeBatchedInitialize, library_, state_.get(), static_cast<int>(batch.size()), 1,
                        NVJPEG_OUTPUT_RGBI);
    const nvjpegStatus_t status =
        nvjpeg().nvjpegDecodeBatched(library_, state_.get(), files.data(), sizes.data(), destinations.data(),
                                     static_cast<cudaStream_t>(stream_->handle()));
    const bool is_decoded = status == NVJPEG_STATUS_SUCCESS;
    for (const Request* request : batch) {
      if (is_decoded && request->turning) stream_->launch(*request->turning);
    }
    stream_.mark();
    stream_.wait_for_mark();
    for (Request* request : batch) request->status = status;
    return is_decoded;
  }

  nvjpegHandle_t library_;
  std::int64_t room_for_pixels_ = 0;
  gpu::UrgentStream stream_;
  Owned<nvjpegJpegState> state_{nullptr, nvjpeg().nvjpegJpegStateDestroy};
  Owned<nvjpegJpegStream> header_{nullptr, nvjpeg().nvjpegJpegStreamDestroy};
};

class NvjpegEngines final : public JpegEngines {
 public:
  NvjpegEngines(const gpu::Device& device, Owned<nvjpegHandle> library)
      : device_(device), kernels_(device), library_(std::move(library)) {
    for (int k = 0; k < kBatchDecoders; ++k) idle_.emplace_back(device, library_.get());
  }

  std::optional<DecodedFrame> decode(std::string_view bytes, const PlainJpeg& jpeg,
                                     const gpu::MemoryPool& frames) override {
    const std::size_t size = std::size_t{3} * jpeg.width * jpeg.height;
    const std::shared_ptr<std::byte> stored = frames.take(size);
    const std::shared_ptr<std::byte> upright = jpeg.turn.changes_nothing() ? stored : frames.take(size);
    auto* const from = reinterpret_cast<unsigned char*>(stored.get());
    auto* const to = reinterpret_cast<unsigned char*>(upright.get());
    const int width = jpeg.turn.transpose ? jpeg.height : jpeg.width;
    const int height = jpeg.turn.transpose ? jpeg.width : jpeg.height;
    Request request{reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size(),
                    {{from}, {std::size_t{3} * jpeg.width}},
                    std::int64_t{jpeg.width} * jpeg.height};
    // Not nvJPEG's own turning, whose direction depends on its version.
    if (to != from)
      request.turning = kernels_.rgb({walk_of(from, 3, 3 * jpeg.width, width, height, jpeg.turn), to, width}, height);
    serve(request);
    if (request.status == NVJPEG_STATUS_JPEG_NOT_SUPPORTED || request.status == NVJPEG_STATUS_BAD_JPEG)
      return std::nullopt;
    check_nvjpeg(request.status, "nvjpegDecodeBatched");
    return DecodedFrame{.view = {to, width, height, std::ptrdiff_t{3} * width, PixelFormat::Rgb, Memory::Cuda},
                        .owner = upright,
                        .gpu = device_.ordinal()};
  }

 private:
  /// The thread whose request is first in the queue runs the next batch.
  void serve(Request& request) {
    std::unique_lock lock(mutex_);
    waiting_.push_back(&request);
    const auto leads = [&] { return !idle_.empty() && !waiting_.empty() && waiting_.front() == &request; };
    request.changed.wait(lock, [&] { return request.is_over || leads(); });
    if (!request.is_over) run_batch(lock);
    if (request.error) std::rethrow_exception(request.error);
  }

  std::vector<Request*> take_batch() {
    std::vector<Request*> batch;
    for (std::int64_t pixels = 0; !waiting_.empty() && batch.size() < kLargestBatch; waiting_.pop_front()) {
      pixels += waiting_.front()->pixels;
      if (pixels > kMostPixelsInBatch && !batch.empty()) break;
      batch.push_back(waiting_.front());
    }
    return batch;
  }

  void run_batch(std::unique_lock<std::mutex>& lock) {
    const std::vector<Request*> batch = take_batch();
    std::list<BatchDecoder> decoder;
    decoder.splice(decoder.end(), idle_, idle_.begin());
    wake_next_leader();
    lock.unlock();
    std::exception_ptr error;
    try {
      decoder.front().decode(batch);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    idle_.splice(idle_.begin(), decoder);
    wake_next_leader();
    for (Request* served : batch) {
      served->is_over = true;
      served->error = error;
      served->changed.notify_one();
    }
  }

  void wake_next_leader() {
    if (!idle_.empty() && !waiting_.empty()) waiting_.front()->changed.notify_one();
  }

  const gpu::Device& device_;
  UprightKernels kernels_;
  Owned<nvjpegHandle> library_;
  std::mutex mutex_;
  std::list<BatchDecoder> idle_;
  std::deque<Request*> waiting_;
};

std::unique_ptr<JpegEngines> start_engines(const gpu::Device& device) {
  const trace::Span span("start nvJPEG");
  // Chroma is interpolated as libjpeg does it, and files with quirks are left to libjpeg.
  constexpr unsigned kFlags = (NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION) | (NVJPEG_FLAGS_BITSTREAM_STRICT);
  device.make_current();
  nvjpegHandle_t library = nullptr;
  const nvjpegStatus_t status = nvjpeg().nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, kFlags, &library);
  if (status == NVJPEG_STATUS_ARCH_MISMATCH) return nullptr;
  check_nvjpeg(status, "starting nvJPEG");
  return std::make_unique<NvjpegEngines>(device, Owned<nvjpegHandle>(library, nvjpeg().nvjpegDestroy));
}

}  // namespace

JpegEngines* JpegEngines::of(const gpu::Device& device) {
  static std::mutex mutex;
  // Never destroyed: the driver may have gone by then, and frees it all sooner itself.
  static auto& started = *new std::map<int, std::unique_ptr<JpegEngines>>;
  const std::lock_guard lock(mutex);
  if (!started.contains(device.ordinal())) started.emplace(device.ordinal(), start_engines(device));
  return started.at(device.ordinal()).get();
}

}  // namespace saccade::media

#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "media/picture_reader.hpp"
#include "pipeline/batcher.hpp"
#include "server/http.hpp"
#include "server/metrics.hpp"
#include "server/server.hpp"

namespace saccade::server {

/// Answers a picture's bytes with the JSON of `pose`, `detect` or `classify`, whichever the model is for.
class PictureService {
 public:
  /// Throws where it is for none.
  PictureService(const std::filesystem::path& model, const ServerOptions& options, int batch);

  /// Decodes on the calling thread, and responds later. It throws, and does not respond, where the request is bad.
  void answer(const Request& request, const Respond& respond);

  /// How many threads should call answer(). It starts the GPU's JPEG engines, so that no client waits for that.
  [[nodiscard]] int decoding_threads() const;
  [[nodiscard]] const tasks::Session& session() const { return batcher_.session(); }
  [[nodiscard]] BatchCounts counts() const;

 private:
  void add_pixels(std::int64_t pixels);

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::int64_t pixels_ = 0;  ///< Decoded, and not yet answered.
  pipeline::Batcher batcher_;
  media::PictureReader reader_;
};

}  // namespace saccade::server

#pragma once

#include "media/video/handover.hpp"
#include "media/video/nvdec.hpp"
#include "media/video/packets.hpp"
#include "media/video/split_decoder.hpp"

namespace saccade::media {

/// Decodes one opening of a source: over several of a GPU's engines, on one, or in software, which takes over where
/// they cannot go on. What goes wrong on the way is told to `complaints`.
class Decoder {
 public:
  /// Time stamps count from `start` seconds. `nvdec` may be null.
  Decoder(const std::string& source, const ReaderOptions& options, Complaints& complaints, Nvdec* nvdec, double start);

  [[nodiscard]] Packets& packets() { return packets_; }

  /// Empty at the end, whose cause is then in ending().
  Picture next();
  /// Decodes the next picture now, unless that could mean waiting for it to be sent.
  void work_ahead();
  [[nodiscard]] std::string ending() const {
    return packets_.ending().empty() ? "the decoder gave up" : packets_.ending();
  }

 private:
  void turn_to_software();
  int receive(Picture& picture);
  void send(Av<AVPacket> packet);

  Complaints& complaints_;
  Nvdec* nvdec_;  ///< Null once software decodes.
  int threads_;
  Packets packets_;
  std::optional<EngineUse> engine_use_;
  Av<AVCodecContext> codec_;
  std::optional<SplitDecoder> split_;  ///< In place of the codec.
  bool is_draining_ = false;
  Handover handover_;  ///< From NVDEC to software.
  Picture ahead_;
};

}  // namespace saccade::media

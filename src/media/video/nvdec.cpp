#include "media/video/nvdec.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <span>

#include "core/trace.hpp"
#include "media/video/cuda_context.hpp"
#include "media/video/frame_maker.hpp"
#include "media/video/handover.hpp"

namespace saccade::media {
namespace {

/// Not Motion JPEG, MPEG-4 Part 2 or VC-1, of which the engines take only some kinds, and do not say which.
constexpr AVCodecID kNvdecCodecs[] = {AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_VP8,
                                      AV_CODEC_ID_VP9,  AV_CODEC_ID_AV1,  AV_CODEC_ID_MPEG2VIDEO};

constexpr int kH264High = 100;

/// It need not be the usual decoder: that for AV1 is dav1d.
const AVCodec* find_nvdec_decoder(AVCodecID id) {
  void* position = nullptr;
  while (const AVCodec* codec = av().av_codec_iterate(&position)) {
    if (codec->id != id || av().av_codec_is_decoder(codec) == 0 || codec->wrapper_name != nullptr) continue;
    for (int index = 0; const AVCodecHWConfig* config = av().avcodec_get_hw_config(codec, index); ++index) {
      if (config->device_type == AV_HWDEVICE_TYPE_CUDA) return codec;
    }
  }
  return nullptr;
}

/// Leaves out what FFmpeg would pass to the engines, and then read wrongly.
bool suits_nvdec(const AVCodecContext& codec) {
  // It looks for the chroma of an odd height a row too early.
  if (codec.coded_width % 2 != 0 || codec.coded_height % 2 != 0) return false;
  if (codec.codec_id == AV_CODEC_ID_H264 && (codec.profile & 0xff) > kH264High) return false;
  const AVPixFmtDescriptor* layout = av().av_pix_fmt_desc_get(codec.sw_pix_fmt);
  if (layout == nullptr || layout->nb_components != 3 || codec.colorspace == AVCOL_SPC_RGB) return false;
  const int halvings = layout->log2_chroma_w + layout->log2_chroma_h;
  return halvings == 2 || (halvings == 0 && codec.codec_id == AV_CODEC_ID_HEVC);
}

/// FFmpeg calls it 4:2:0, and the engines would parse it as that. Only its sequence parameter set tells.
bool is_monochrome_h264(const AVCodecParameters& coding) {
  if (coding.codec_id != AV_CODEC_ID_H264 || coding.profile != kH264High) return false;
  const std::span<const std::uint8_t> header(coding.extradata, coding.extradata_size);
  if (header.empty()) return false;
  // It is the first unit, in MP4's record or after a start code.
  const std::size_t start = header[0] == 1 ? 8 : std::ranges::find(header, 1) - header.begin() + 1;
  constexpr int kSequenceParameterSet = 7;
  if (start + 6 > header.size() || (header[start] & 0x1f) != kSequenceParameterSet) return false;
  // After the profile, its flags and the level come its id and the chroma format, in a code where 0 is a single 1.
  const auto bits = static_cast<std::uint16_t>(header[start + 4] << 8 | header[start + 5]);
  const int id_bits = 2 * std::countl_zero(bits) + 1;
  return id_bits < 16 && (bits << id_bits & 0x8000) != 0;
}

std::string describe_stream(const AVCodecContext& codec) {
  const char* const profile = av().avcodec_profile_name(codec.codec_id, codec.profile);
  const AVPixFmtDescriptor* layout = av().av_pix_fmt_desc_get(codec.sw_pix_fmt);
  return fmt::format("{}{}{} in {} at {}x{}", av().avcodec_get_name(codec.codec_id), profile != nullptr ? " " : "",
                     profile != nullptr ? profile : "", layout != nullptr ? layout->name : "its format", codec.width,
                     codec.height);
}

/// FFmpeg would load and unload it for each codec.
const SharedLibrary& nvcuvid() {
  static const SharedLibrary library("libnvcuvid.so.1", "for NVDEC: a container needs the driver's video capability");
  return library;
}

/// FFmpeg does not ask the engines about damage, and has no public way to their handle. So was_concealed() knows its
/// private structures, as they are from FFmpeg 5.1 to 8.1.
constexpr bool kKnowsNvdecFrame = LIBAVCODEC_VERSION_INT < AV_VERSION_INT(62, 29, 0);

/// Whether the engine met damage within the picture's slices, and hid it.
bool was_concealed(const AVFrame& picture) {
  struct NvdecFrame {
    unsigned surface;
    unsigned reference_surface;
    std::array<const void*, 2> surface_owners;
    const void* decoder;  ///< It starts with the handle. Before FFmpeg 6.1 it is an AVBufferRef of that.
  };
  struct DecodeStatus {  // CUVIDGETDECODESTATUS
    int status = 0;
    std::array<unsigned, 31> reserved{};
    std::array<void*, 8> reserved_pointers{};
  } answer;
  constexpr int kFirstErrorStatus = 8;
  if (picture.buf[1] == nullptr || picture.buf[1]->size != sizeof(NvdecFrame)) return false;
  const auto& mapped = *reinterpret_cast<const NvdecFrame*>(picture.buf[1]->data);
  const void* const decoder = LIBAVCODEC_VERSION_INT < AV_VERSION_INT(60, 31, 0)
                                  ? static_cast<const AVBufferRef*>(mapped.decoder)->data
                                  : mapped.decoder;
  static auto* const ask = nvcuvid().find<int(void*, int, DecodeStatus*)>("cuvidGetDecodeStatus");
  // The call fails for the codecs that have no such report.
  return ask(*static_cast<void* const*>(decoder), static_cast<int>(mapped.surface), &answer) == 0 &&
         answer.status >= kFirstErrorStatus;
}

/// Each EngineUse of the GPU owns a share of it.
const std::shared_ptr<const void>& engine_token(const gpu::Device& device) {
  static std::mutex mutex;
  static std::map<int, std::shared_ptr<const void>> tokens;
  const std::lock_guard lock(mutex);
  return tokens.try_emplace(device.ordinal(), std::make_shared<int>()).first->second;
}

}  // namespace

EngineUse::EngineUse(const gpu::Device& device) : share_(engine_token(device)) {}

int EngineUse::count_on(const gpu::Device& device) { return static_cast<int>(engine_token(device).use_count()) - 1; }

int nvdec_engines(const gpu::Device& device) try {
  // CUVIDDECODECAPS, asking about 8-bit H.264 in 4:2:0.
  struct Capabilities {
    int codec = 4;
    int chroma_format = 1;
    std::array<unsigned, 4> depth_and_reserved{};
    std::uint8_t is_supported = 0;
    std::uint8_t engines = 0;
    std::array<std::uint8_t, 62> others{};
  } capabilities;
  device.make_current();
  return nvcuvid().find<int(Capabilities*)>("cuvidGetDecoderCaps")(&capabilities) == 0 ? capabilities.engines : 0;
} catch (const Error&) {
  return 0;
}

std::shared_ptr<std::byte> FrameMemory::take(std::size_t bytes) {
  if (frames_in_a_slab_ == 1) return pool_.take(bytes);
  constexpr std::size_t kAlignment = 256;
  bytes = FFALIGN(bytes, kAlignment);
  if (rest_bytes_ < bytes) {
    rest_ = pool_.take(std::bit_ceil(frames_in_a_slab_ * bytes));  // The pool would round it up so anyway.
    rest_bytes_ = std::bit_ceil(frames_in_a_slab_ * bytes);
  }
  rest_bytes_ -= bytes;
  return std::exchange(rest_, {rest_, rest_.get() + bytes});
}

Nvdec::Session::Session(const gpu::Device& device) : kernels(device), stream(device), context(cuda_context(*stream)) {}

Nvdec::Nvdec(const gpu::Device& device, FrameMemory frames, std::function<void(const std::string&)> tell)
    : device_(device), frames_(std::move(frames)), tell_(std::move(tell)) {}

void Nvdec::give_way(const std::string& cause) {
  if (tell_) std::exchange(tell_, nullptr)(cause);
}

Av<AVCodecContext> Nvdec::open_codec(const AVCodecParameters& coding, bool is_live,
                                     const std::function<void(AVCodecContext&)>& open) {
  const AVCodecID id = coding.codec_id;
  if (id == AV_CODEC_ID_RAWVIDEO) return nullptr;  // There is nothing to decode, or to tell.
  is_live_ = is_live;
  has_decoded_ = was_refused_ = false;
  try {
    const Complaints::Scope scope(heard_);
    if (std::ranges::count(kNvdecCodecs, id) == 0) fail("NVDEC is not used for {}", av().avcodec_get_name(id));
    if (is_monochrome_h264(coding)) fail("NVDEC is not used for monochrome h264");
    if (!kKnowsNvdecFrame && !is_live) fail("NVDEC would hide damage with an FFmpeg later than 8.1");
    const AVCodec* const decoder = find_nvdec_decoder(id);
    if (decoder == nullptr) fail("this FFmpeg was built without NVDEC for {}", av().avcodec_get_name(id));
    nvcuvid();
    if (!session_) session_.emplace(device_);

    Av<AVCodecContext> codec = own(av().avcodec_alloc_context3(decoder));
    codec->hw_device_ctx = own(av().av_buffer_ref(session_->context.get())).release();
    codec->opaque = this;
    codec->get_format = choose_format;
    codec->thread_count = 1;
#ifdef AV_HWACCEL_FLAG_UNSAFE_OUTPUT
    codec->hwaccel_flags |= AV_HWACCEL_FLAG_UNSAFE_OUTPUT;  // Else FFmpeg 6 copies each surface before we do.
#endif
    open(*codec);
    return codec;
  } catch (const Error& error) {
    give_way(error.what());
    return nullptr;
  }
}

/// If the engines then refuse the stream, FFmpeg asks again without offering them.
AVPixelFormat Nvdec::choose_format(AVCodecContext* codec, const AVPixelFormat* offered) noexcept {
  auto& self = *static_cast<Nvdec*>(codec->opaque);
  // VP9 may change its size at any frame. FFmpeg then starts the engines anew, without the frames that it refers to.
  const bool loses_references = codec->codec_id == AV_CODEC_ID_VP9 && self.has_decoded_ && !self.is_at_key_frame_;
  for (; *offered != AV_PIX_FMT_NONE; ++offered) {
    if (*offered == AV_PIX_FMT_CUDA && suits_nvdec(*codec) && !loses_references) return AV_PIX_FMT_CUDA;
  }
  self.was_refused_ = true;
  return offered[-1];  // The software's.
}

std::optional<int> Nvdec::attempt(const AVCodecContext& codec, const std::function<int()>& call) {
  heard_.clear();
  const Complaints::Scope scope(heard_);
  const int status = call();
  const bool is_error = status < 0 && status != AVERROR(EAGAIN) && status != AVERROR_EOF;
  const std::string heard = heard_.first();
  if (was_refused_) {
    give_way(fmt::format("NVDEC does not take {}{}", describe_stream(codec), heard.empty() ? "" : " (" + heard + ")"));
    return std::nullopt;
  }
  // FFmpeg's statuses for a failed call of the driver, and for a lack of surfaces.
  if (status == AVERROR_EXTERNAL || status == AVERROR(ENOMEM) ||
      (!is_live_ && !is_joining_ && (is_error || !heard.empty()))) {
    give_way(fmt::format("NVDEC could not go on ({})", heard.empty() ? av_error_text(status) : heard));
    return std::nullopt;
  }
  return status;
}

bool Nvdec::send(AVCodecContext& codec, const AVPacket* packet) {
  is_at_key_frame_ = packet != nullptr && is_key(*packet);
  return attempt(codec, [&] { return Handover::send(codec, packet); }).has_value();
}

std::optional<int> Nvdec::receive(AVCodecContext& codec, AVFrame& picture) {
  const std::optional<int> status = attempt(codec, [&] { return av().avcodec_receive_frame(&codec, &picture); });
  if (!status || *status < 0) return status;
  // FFmpeg makes up pictures for some that are missing, and those have no surface.
  if (picture.data[0] == nullptr && !is_joining_) {
    give_way("NVDEC could not go on (a picture is missing)");
    return std::nullopt;
  }
  device_.make_current();
  if (!is_live_ && !is_joining_ && was_concealed(picture)) {
    give_way("it is damaged");
    return std::nullopt;
  }
  has_decoded_ = true;
  return status;
}

DecodedFrame Nvdec::start_copy(const AVFrame& picture, Turn turn) {
  const trace::Span span("NVDEC copy");
  const auto& surfaces = *reinterpret_cast<const AVHWFramesContext*>(picture.hw_frames_ctx->data);
  UprightNv12Arguments arguments = read_planes(picture, surfaces.sw_format, turn);
  arguments.pitch = FFALIGN(arguments.width, 64);
  const std::size_t rows = arguments.height + (arguments.height + 1) / 2;
  std::shared_ptr<std::byte> pixels = frames_.take(rows * arguments.pitch);
  arguments.to = reinterpret_cast<unsigned char*>(pixels.get());
  // The driver fills the surface on this stream too.
  session_->stream->launch(session_->kernels.nv12(arguments));
  session_->stream.mark();
  return {.view = {.data = arguments.to,
                   .width = arguments.width,
                   .height = arguments.height,
                   .pitch = arguments.pitch,
                   .format = PixelFormat::Nv12,
                   .memory = Memory::Cuda,
                   .coding = coding_of(picture)},
          .owner = std::move(pixels),
          .gpu = device_.ordinal()};
}

}  // namespace saccade::media

#include "pictures.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "core/parallel.hpp"
#include "core/tensor.hpp"
#include "gpu/queue.hpp"
#include "host_pool.hpp"
#include "media/codecs.hpp"
#include "ops/preprocess/frame.hpp"
#include "saccade/media.hpp"
#include "table.hpp"
#include "yuv.hpp"

namespace saccade::python {
namespace {

ops::Region layout_of(const ImageView& picture) {
  return ops::region_of(picture, {0, 0, picture.width, picture.height});
}

std::size_t dense_bytes(const ops::Region& layout, int plane) {
  return static_cast<std::size_t>(ops::plane_rows(layout, plane)) * ops::plane_row_bytes(layout, plane);
}

using PlaneBytes = std::size_t (*)(const ops::Region& layout, int plane);

std::size_t total_bytes(const ops::Region& layout, PlaneBytes plane_bytes) {
  std::size_t total = 0;
  for (int k = 0; k < ops::plane_count(layout); ++k) total += plane_bytes(layout, k);
  return total;
}

void set_plane(ImageView& picture, int plane, const std::uint8_t* data, std::ptrdiff_t pitch) {
  if (plane == 0) {
    picture.data = data;
    picture.pitch = pitch;
  } else {
    picture.chroma[plane - 1] = {data, pitch};
  }
}

void copy_rows(const ops::Region& layout, int plane, std::uint8_t* dense) {
  // One core copies this in about a millisecond, which repays the start of a thread.
  constexpr std::size_t kBandBytes = 6 << 20;
  const std::ptrdiff_t row_bytes = ops::plane_row_bytes(layout, plane);
  const std::size_t rows = ops::plane_rows(layout, plane);
  const std::size_t bands = std::max<std::size_t>(dense_bytes(layout, plane) / kBandBytes, 1);
  parallel_for(bands, [&](std::size_t band) {
    for (auto row = static_cast<int>(rows * band / bands); std::cmp_less(row, rows * (band + 1) / bands); ++row) {
      std::memcpy(dense + row * row_bytes, layout.planes[plane].row(row), row_bytes);
    }
  });
}

/// All zero for a file that is not there.
FileVersion version_of(const std::filesystem::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return {};
  return {static_cast<std::int64_t>(status.st_ino), status.st_size,
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

/// Read-only arrays over the pixels of a picture on the host, which they keep.
nb::list planes_of(nb::pointer_and_handle<Picture> picture) {
  const ops::Region layout = layout_of(picture.p->frame().view);
  nb::list planes;
  for (int k = 0; k < ops::plane_count(layout); ++k) {
    const int channels = k == 0 ? layout.pixel_bytes : layout.chroma_bytes;
    const std::array<std::size_t, 3> shape{static_cast<std::size_t>(ops::plane_rows(layout, k)),
                                           static_cast<std::size_t>(ops::plane_row_bytes(layout, k) / channels),
                                           static_cast<std::size_t>(channels)};
    const std::array<std::int64_t, 3> strides{layout.planes[k].pitch, channels, 1};
    planes.append(nb::ndarray<nb::numpy, const std::uint8_t>(layout.planes[k].data, channels == 1 ? 2 : 3, shape.data(),
                                                             picture.h, strides.data()));
  }
  return planes;
}

/// The format and the coding of a saccade.Yuv. Other pictures have no format.
nb::tuple yuv_names(const Picture& picture) {
  constexpr std::array kFormats{"", "", "", "", "nv12", "nv21", "i420"};
  constexpr std::array kCodings{"bt601", "bt601-full", "bt709", "bt709-full"};
  const ImageView& view = picture.frame().view;
  return nb::make_tuple(kFormats.at(static_cast<std::size_t>(view.format)),
                        kCodings.at(static_cast<std::size_t>(view.coding)));
}

/// Gives the picture to `use`, without the GIL, with the results drawn on it.
template <typename Use>
void with_drawing(Picture& picture, const Results* results, const ZoneList* zones, const Use& use) {
  Call().run([&] {
    Image image = media::to_rgb(picture.pixels());
    if (results != nullptr) {
      if (results->width != 0 && (results->width != image.width || results->height != image.height)) {
        fail("the results are of a picture of {}x{}, not {}x{}", results->width, results->height, image.width,
             image.height);
      }
      draw(image, *results, zones_in(zones));
    }
    use(image);
  });
}

Pixels drawing_of(Picture& picture, const Results* results, const ZoneList* zones) {
  Image image;
  with_drawing(picture, results, zones, [&](Image& drawn) { image = std::move(drawn); });
  return numpy_array(std::move(image.pixels),
                     {static_cast<std::size_t>(image.height), static_cast<std::size_t>(image.width), 3});
}

void save_drawing(Picture& picture, const Results& results, const ZoneList* zones, const std::filesystem::path& path,
                  bool overwrite) {
  with_drawing(picture, &results, zones, [&](const Image& image) { write_image(path, image, overwrite); });
}

nb::bytes jpeg_of(Picture& picture, const Results& results) {
  std::string bytes;
  with_drawing(picture, &results, nullptr, [&](const Image& image) { bytes = media::encode_jpeg(image); });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

ImageView picture_of(Call& call, nb::handle array, bool is_bgr) {
  if (is_yuv(array)) return yuv_picture_of(call, array);
  const auto [tensor, strides, gpu] = call.strided_input(array, "image");
  const Shape& shape = tensor.shape;
  const std::int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  if (channels != 1 && channels != 3 && channels != 4) {
    fail("a picture is [height,width] or [height,width,channels] with 1, 3 or 4 channels, not {}", to_string(shape));
  }
  if (tensor.dtype != DType::UInt8) {
    fail("a picture is uint8, not {}: scale it to 0..255 and convert it", name_of(tensor.dtype));
  }
  if (element_count(shape) == 0 || std::max(shape[0], shape[1]) > std::numeric_limits<int>::max()) {
    fail("a picture cannot have the shape {}", to_string(shape));
  }
  if (is_bgr && channels == 4) fail("a BGR picture has 3 channels: pass image[..., :3]");

  const auto* data = static_cast<const std::uint8_t*>(tensor.data);
  std::int64_t pitch = strides[0];
  const bool rows_fit = strides[1] == channels && pitch >= shape[1] * channels;
  if (rows_fit && channels == 3 && strides[2] == -1) {  // As in image[..., ::-1].
    data -= 2;
    is_bgr = !is_bgr;
  } else if (!rows_fit || (channels > 1 && strides[2] != 1)) {
    data = static_cast<const std::uint8_t*>(call.input(array, "image").data);
    pitch = shape[1] * channels;
  }
  const PixelFormat colour = is_bgr ? PixelFormat::Bgr : PixelFormat::Rgb;
  return {.data = data,
          .width = static_cast<int>(shape[1]),
          .height = static_cast<int>(shape[0]),
          .pitch = pitch,
          .format = channels == 1   ? PixelFormat::Grey
                    : channels == 4 ? PixelFormat::Rgba
                                    : colour,
          .memory = tensor.memory};
}

Picture::Picture(nb::handle array, bool is_bgr, Copy copy) {
  Call call;
  frame_.view = picture_of(call, array, is_bgr);
  frame_.gpu = call.gpu();
  ops::check_picture(frame_.view);
  if (copy != Copy::Never && call.gpu() != kHost) {
    copy_on_gpu(call);
  } else if (copy == Copy::Now) {
    call.run([&] { copy_on_host(); });
  } else {
    arrays_ = call.inputs();
    owed_ = copy;
  }
  // For whatever writes the picture.
  if (call.gpu() != kHost) call.run([&] { call.wait(); });
}

Picture::Picture(const VideoFrame& frame, int gpu)
    : frame_{frame.image, frame.owner,    frame.number,
             frame.time,  frame.duration, frame.image.memory == Memory::Cuda ? gpu : kHost} {}

/// The copy is dense.
void Picture::copy_on_host() {
  const ops::Region layout = layout_of(frame_.view);
  const std::size_t total = total_bytes(layout, dense_bytes);
  const std::shared_ptr<std::uint8_t> memory = take_host_memory(total);
  std::uint8_t* next = memory.get();
  for (int k = 0; k < ops::plane_count(layout); ++k) {
    set_plane(frame_.view, k, next, ops::plane_row_bytes(layout, k));
    copy_rows(layout, k, next);
    next += dense_bytes(layout, k);
  }
  frame_.owner = memory;
  host_copy_ = {reinterpret_cast<const char*>(memory.get()), total};
}

/// Each plane is copied in one piece, with the gaps between its rows.
void Picture::copy_on_gpu(Call& call) {
  const ops::Region layout = layout_of(frame_.view);
  const Result memory = call.result(DType::UInt8, {static_cast<std::int64_t>(bytes())});
  arrays_.push_back(call.imported(memory.array, "image"));
  call.run([&] {
    gpu::Stream stream(gpu::Device::get(call.gpu()), call.stream());
    auto* next = static_cast<std::uint8_t*>(memory.tensor.data);
    for (int k = 0; k < ops::plane_count(layout); next += ops::plane_span_bytes(layout, k++)) {
      stream.copy(next, layout.planes[k].data, ops::plane_span_bytes(layout, k));
      set_plane(frame_.view, k, next, layout.planes[k].pitch);
    }
  });
}

void Picture::make_owed_copy() {
  if (!owes_copy()) return;
  const ops::Region layout = layout_of(frame_.view);
  const bool is_dense = ops::plane_count(layout) == 1 && layout.planes[0].pitch == ops::plane_row_bytes(layout, 0);
  if (std::exchange(owed_, Copy::Never) == Copy::DigestInBatch && is_dense) {
    digest_ = content_hash({reinterpret_cast<const char*>(layout.planes[0].data), dense_bytes(layout, 0)});
    return;
  }
  copy_on_host();
  digest_ = digest();
}

void Picture::let_go_of_original() {
  if (!host_copy_.empty()) arrays_.clear();
}

media::DecodedFrame Picture::pixels(const media::PictureReader& reader) {
  if (!is_encoded()) return frame_;
  if (file_ && !keeps_file_) return reader.decode(read_file(*file_, media::kMaxImageFileBytes), name_);
  if (file_ && !version_) {
    // Before it is read, so that a change meanwhile shows later.
    const FileVersion version = version_of(*file_);
    encoded_ = read_file(*file_, media::kMaxImageFileBytes);
    file_ = std::filesystem::absolute(*file_);
    version_ = version;
  }
  return reader.decode(encoded_, name_);
}

std::size_t Picture::bytes() const {
  if (keeps_file_ && !version_) return version_of(*file_)[1];
  if (is_encoded()) return encoded_.size();
  return total_bytes(layout_of(frame_.view), ops::plane_span_bytes);
}

nb::object Picture::origin() const {
  if (!file_ || !version_) return nb::none();
  return nb::make_tuple(nb::bytes(file_->c_str()), *version_);
}

std::string Picture::digest() const {
  return host_copy_.empty() || !digest_.empty() ? digest_ : content_hash(host_copy_);
}

void bind_pictures(nb::module_& module) {
  nb::enum_<Copy>(module, "Copy")
      .value("NEVER", Copy::Never)
      .value("NOW", Copy::Now)
      .value("IN_BATCH", Copy::InBatch)
      .value("DIGEST_IN_BATCH", Copy::DigestInBatch);
  module.def("file_version", [](const nb::bytes& path) { return version_of(string_of(path)); });
  nb::class_<Picture>(module, "Picture", nb::is_weak_referenceable())
      .def(nb::init<nb::handle, bool, Copy>())
      .def_static("of_file", [](const nb::bytes& path, Copy copy) { return Picture(string_of(path), copy); })
      .def_static("of_bytes",
                  [](const nb::bytes& bytes, std::string name) { return Picture(string_of(bytes), std::move(name)); })
      .def("nbytes", &Picture::bytes)
      .def("digest", &Picture::digest)
      .def("has_only_digest", &Picture::has_only_digest)
      .def("origin", &Picture::origin, nb::sig("def origin(self, /) -> tuple[bytes, list[int]] | None"))
      .def("place",
           [](const Picture& picture) {
             const media::DecodedFrame& frame = picture.frame();
             return nb::make_tuple(frame.index, frame.time, frame.view.width, frame.view.height);
           })
      .def("planes", planes_of)
      .def("yuv_names", yuv_names)
      .def("rgb", drawing_of, nb::arg("results").none() = nb::none(), nb::arg("zones").none() = nb::none())
      .def("save", save_drawing, nb::arg("results"), nb::arg("zones").none(), nb::arg("path"), nb::arg("overwrite"))
      .def("jpeg", jpeg_of);
}

}  // namespace saccade::python

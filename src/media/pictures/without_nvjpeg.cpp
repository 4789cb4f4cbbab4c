// Stands in for nvjpeg.cpp where the build lacks CUDA or nvJPEG's header.

#include "media/pictures/nvjpeg.hpp"

namespace saccade::media {

JpegEngines* JpegEngines::of(const gpu::Device& /*device*/) { fail("this build has no nvJPEG"); }

}  // namespace saccade::media

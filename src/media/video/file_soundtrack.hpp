#pragma once

#include <memory>
#include <string>

#include "media/video/soundtrack.hpp"

namespace saccade::media {

/// The sound of a file, which reads that file by itself, as far as its packets are taken. It is for one thread at a
/// time. Null if the file has no sound.
std::unique_ptr<Soundtrack> open_soundtrack(const std::string& file);

}  // namespace saccade::media

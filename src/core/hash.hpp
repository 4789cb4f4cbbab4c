#pragma once

#include <span>
#include <string>
#include <string_view>

namespace saccade {

/// 32 hex digits of XXH3, for cache keys and checksums. It detects accidents, not forgery.
std::string content_hash(std::span<const std::byte> bytes);
inline std::string content_hash(std::string_view text) { return content_hash(std::as_bytes(std::span(text))); }

}  // namespace saccade

#include "engine/cache.hpp"

#include "core/error.hpp"
#include "core/files.hpp"
#include "gpu/disk_cache.hpp"

namespace saccade::engine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntryExtension = ".program";
/// Engines hold their weights, so this is room for some dozens.
constexpr std::uint32_t kEngineCacheMebibytes = 4096;

fs::path entry_path(const std::string& key) {
  return cache_folder() / "engines" / (key + std::string(kEntryExtension));
}

}  // namespace

std::optional<EngineFile> find_in_cache(const std::string& key) {
  const fs::path path = entry_path(key);
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  gpu::touch_cache_entry(path);
  return read_engine_file(path);
}

void store_in_cache(const std::string& key, const EngineFile& entry) {
  const std::uintmax_t limit = gpu::cache_limit("SACCADE_ENGINE_CACHE_MB", kEngineCacheMebibytes);
  const fs::path path = entry_path(key);
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail("cannot make {}: {}", path.parent_path().string(), error.message());
  // An entry that a power cut spoils fails its checksums, and is built again.
  write_engine_file(path, entry, Durable::No);
  gpu::trim_cache(path, limit);
}

}  // namespace saccade::engine

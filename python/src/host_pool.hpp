#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace saccade::python {

/// Uninitialised memory for the copy of a picture, which a later copy uses again. malloc would hand such blocks back to
/// the kernel, and fresh pages cost several times as much as the copying. Any thread may take and let go.
std::shared_ptr<std::uint8_t> take_host_memory(std::size_t bytes);

}  // namespace saccade::python

#pragma once

#include "engine/timing.hpp"

namespace saccade::cli {

using engine::microseconds_since;
using engine::Timing;

// As the engine's, with a progress bar, and with Ctrl-C put off until a run has ended.
Timing time_calls(int runs, const std::function<void()>& call);
Timing time_network(int runs, const std::shared_ptr<const backends::Program>& program, int batch);

}  // namespace saccade::cli

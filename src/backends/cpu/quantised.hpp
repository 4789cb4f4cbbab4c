#pragma once

#include <cstdint>

#include "graph/onnx/facts.hpp"

namespace saccade::proto {
class GraphProto;
}

namespace saccade::backends::cpu {

/// How the layers of a QDQ model are computed. In floats they keep the model's roundings.
enum class QuantisedLayers : std::uint8_t {
  None,
  InIntegers,
  InFloats,       ///< OpenVINO is not shown to lower this form to integers rightly.
  WouldSaturate,  ///< In floats too, as this processor adds 8-bit products in 16 bits.
};

/// Decides that, and respells the activations of a graph that may run in integers.
QuantisedLayers prepare_quantised_layers(proto::GraphProto& graph, const graph::ModelFacts& facts);

}  // namespace saccade::backends::cpu

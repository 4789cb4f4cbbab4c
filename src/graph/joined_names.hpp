#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

// A kernel that computes several layers bears all their names.
namespace saccade::graph {

/// Between layers that read the same input.
constexpr std::string_view kSiblingJoint = " + ";
/// Between layers of which each feeds the next.
constexpr std::string_view kChainJoint = " > ";

inline std::vector<std::string> layers_named_in(std::string_view name) {
  static_assert(kSiblingJoint.size() == kChainJoint.size());
  std::vector<std::string> layers;
  while (true) {
    const std::size_t end = std::min(name.find(kSiblingJoint), name.find(kChainJoint));
    layers.emplace_back(name.substr(0, end));
    if (end == std::string_view::npos) return layers;
    name.remove_prefix(end + kChainJoint.size());
  }
}

}  // namespace saccade::graph

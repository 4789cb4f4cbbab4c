// Windows overlap, so most objects are seen several times: whole, cut by an edge, or badly at a coarse scale. The box
// that the other windows bear out best becomes an object, and takes its likeliest match from each of them.
#include "tasks/tile_merge.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "core/box_overlap.hpp"
#include "ops/nms/sort_ranks.hpp"
#include "ops/nms/turned.hpp"
#include "tasks/tiles.hpp"

namespace saccade::tasks {
namespace {

/// A box that comes this near to its window's edge, as a share of the window, may go on beyond it. Detectors end a cut
/// object up to half a cell of their finest grid short.
constexpr float kEdgeShare = 0.01F;
/// Two windows' boxes may show one object if they overlap by this much where both windows look. It is COCO's and
/// PASCAL's least overlap for a match.
constexpr double kSameObjectIou = 0.5;
/// The upright boxes of ships that lie side by side overlap as much. Their turned boxes hardly do.
constexpr float kSameTurnedObjectIou = 0.25F;
/// A piece that lies so far inside a larger object of its class belongs to that. The rest allows for a loose box.
constexpr double kPieceInside = 0.7;

Box box_of(const ops::Placement& window) {
  return {static_cast<float>(window.left), static_cast<float>(window.top),
          static_cast<float>(window.left + window.width), static_cast<float>(window.top + window.height)};
}

int side_of(const ops::Placement& window) { return std::max(window.width, window.height); }

Box around(const Box& a, const Box& b) {
  return {std::min(a[0], b[0]), std::min(a[1], b[1]), std::max(a[2], b[2]), std::max(a[3], b[3])};
}

Box grown(const Box& box, float by) { return {box[0] - by, box[1] - by, box[2] + by, box[3] + by}; }

ops::TurnedRectangle rectangle_of(const TurnedBox& box) {
  return {box.centre.x, box.centre.y, box.width / 2, box.height / 2, std::cos(box.angle), std::sin(box.angle)};
}

/// The items' indices by falling key, and of equal keys the lower first.
template <typename Item, typename Key>
std::vector<int> order_by(const std::vector<Item>& items, const Key& key) {
  std::vector<ops::Rank> ranks(items.size());
  for (int k = 0; k < std::ssize(items); ++k) ranks[k] = ops::rank_of(std::invoke(key, items[k]), k);
  ops::sort_ranks(ranks.data(), static_cast<int>(ranks.size()));
  std::vector<int> order(items.size());
  std::ranges::transform(ranks, order.begin(), ops::index_in);
  return order;
}

/// Calls visit(a, b) once for each two of `items` whose boxes may overlap, given their blur, with their indices.
template <typename Item, typename Visit>
void for_each_overlap(const std::vector<Item>& items, const Visit& visit) {
  std::vector<std::pair<Box, int>> sweep;
  sweep.reserve(items.size());
  for (const int k : order_by(items, [](const Item& item) { return item.blur - item.box[0]; })) {
    sweep.emplace_back(grown(items[k].box, items[k].blur), k);
  }
  std::vector<int> met(sweep.size());
  for (auto a = sweep.begin(); a != sweep.end(); ++a) {
    const auto [left, top, right, bottom] = a->first;
    // Without a branch, which would often be mispredicted.
    std::size_t count = 0;
    for (auto b = a + 1; b != sweep.end() && b->first[0] < right; ++b) {
      met[count] = b->second;
      count += static_cast<std::size_t>(std::min(bottom, b->first[3]) > std::max(top, b->first[1]));
    }
    for (const int other : std::span(met).first(count)) visit(a->second, other);
  }
}

Mask united(const Mask& a, const Mask& b) {
  std::vector<std::pair<std::uint32_t, std::uint32_t>> inside;
  for (const Mask* mask : {&a, &b}) {
    std::uint32_t start = 0;
    for (std::size_t k = 0; k < mask->runs.size(); start += mask->runs[k++]) {
      if (k % 2 == 1) inside.emplace_back(start, start + mask->runs[k]);
    }
  }
  std::ranges::sort(inside);
  Mask result{a.width, a.height};
  std::uint32_t reached = 0;
  for (const auto& [start, end] : inside) {
    if (result.runs.empty() || start > reached) result.runs.insert(result.runs.end(), {start - reached, 0});
    result.runs.back() += std::max(end, reached) - std::max(start, reached);
    reached = std::max(end, reached);
  }
  const auto pixels = static_cast<std::uint32_t>(std::int64_t{a.width} * a.height);
  if (reached < pixels) result.runs.push_back(pixels - reached);
  return result;
}

class TileMerge {
 public:
  TileMerge(const Results& found, std::span<const int> window_of_row, std::span<const ops::Placement> windows)
      : found_(found), windows_(windows) {
    sightings_.reserve(found.size());
    for (std::size_t row = 0; row < found.size(); ++row) {
      const ops::Placement& window = windows[window_of_row[row]];
      const Box& box = found.boxes[row];
      const float blur = static_cast<float>(side_of(window)) / static_cast<float>(side_of(windows[0])) - 1;
      if (!is_for_finer_tiles(window, box)) {
        sightings_.push_back(
            {row, window_of_row[row], box_of(window), box, found.scores[row], is_cut_by(window, box), blur});
      }
    }
    find_matches();
  }

  [[nodiscard]] Results merged() && {
    std::vector<Cluster> objects = clusters();
    drop_spares(objects);
    const std::vector<int> order = order_by(objects, &Cluster::score);
    std::vector<std::size_t> rows;
    for (const int index : order) rows.push_back(leader_of(objects[index]).row);
    Results results = found_.select(rows);
    for (std::size_t k = 0; k < objects.size(); ++k) {
      const Cluster& object = objects[order[k]];
      results.scores[k] = object.score;
      results.boxes[k] = object.box;
      if (!results.masks || !leader_of(object).is_cut) continue;
      for (const int piece : object.sightings) {
        results.masks[k] = united(results.masks[k], found_.masks[sightings_[piece].row]);
      }
    }
    return results;
  }

 private:
  struct Sighting {
    std::size_t row;
    int window;
    Box view;  ///< Its window.
    Box box;
    float score;
    bool is_cut;
    /// How much larger its pixels are than the finest, and so how far it may misplace an edge. That is much for a thin
    /// object.
    float blur;
    bool is_taken = false;
    float support = score;  ///< Its score, and those of other windows' boxes as far as they agree with it.
    std::size_t first_match = 0;
    std::size_t match_count = 0;
  };

  struct Match {
    int sighting;
    float iou;
  };

  /// One object. The first of its sightings leads, and no two are of one window.
  struct Cluster {
    std::vector<int> sightings;
    Box box;
    float score;
    float blur;
  };

  [[nodiscard]] const Sighting& leader_of(const Cluster& cluster) const { return sightings_[cluster.sightings[0]]; }

  [[nodiscard]] std::span<Match> matches_of(const Sighting& sighting) {
    return std::span(matches_).subspan(sighting.first_match, sighting.match_count);
  }

  [[nodiscard]] bool is_seen_in(const Cluster& cluster, int window) const {
    return std::ranges::any_of(cluster.sightings, [&](int k) { return sightings_[k].window == window; });
  }

  [[nodiscard]] bool may_be_one(const Sighting& a, const Sighting& b) const {
    if (found_.class_indices && found_.class_indices[a.row] != found_.class_indices[b.row]) return false;
    return !found_.turned_boxes || a.is_cut || b.is_cut ||
           overlap_above(rectangle_of(found_.turned_boxes[a.row]), rectangle_of(found_.turned_boxes[b.row]),
                         kSameTurnedObjectIou);
  }

  [[nodiscard]] bool is_cut_by(const ops::Placement& window, const Box& box) const {
    const Box edges = box_of(window);
    const float near = kEdgeShare * static_cast<float>(side_of(window));
    return (window.left > 0 && box[0] < edges[0] + near) || (window.top > 0 && box[1] < edges[1] + near) ||
           (window.left + window.width < found_.width && box[2] > edges[2] - near) ||
           (window.top + window.height < found_.height && box[3] > edges[3] - near);
  }

  /// What the next smaller tiles are sure to show whole, they also place better.
  [[nodiscard]] bool is_for_finer_tiles(const ops::Placement& window, const Box& box) const {
    if (side_of(window) <= side_of(windows_[0])) return false;
    const int finer = &window == &windows_.back() ? side_of(*(&window - 1)) : side_of(window) / kTileGrowth;
    return std::max(box[2] - box[0], box[3] - box[1]) < (kTileOverlap - 2 * kEdgeShare) * finer;
  }

  /// Gives each sighting its matches, the best first, and its support.
  void find_matches() {
    std::vector<std::tuple<int, int, float>> pairs;
    for_each_overlap(sightings_, [&](int first, int second) {
      Sighting& a = sightings_[first];
      Sighting& b = sightings_[second];
      if (a.window == b.window) return;
      const float blur = std::max(a.blur, b.blur);
      const double iou =
          iou_of(grown(intersection_of(a.box, b.view), blur), grown(intersection_of(b.box, a.view), blur));
      if (iou <= kSameObjectIou || !may_be_one(a, b)) return;
      pairs.emplace_back(first, second, iou);
      ++a.match_count;
      ++b.match_count;
    });
    std::size_t next = 0;
    for (Sighting& sighting : sightings_)
      sighting.first_match = std::exchange(next, next + std::exchange(sighting.match_count, 0));
    matches_.resize(next);
    const auto add = [&](Sighting& to, Match match) { matches_[to.first_match + to.match_count++] = match; };
    for (const auto& [first, second, iou] : pairs) {
      add(sightings_[first], {second, iou});
      add(sightings_[second], {first, iou});
    }
    std::vector<const Sighting*> last_supported(windows_.size());
    for (Sighting& sighting : sightings_) {
      std::ranges::sort(matches_of(sighting), {},
                        [](const Match& match) { return std::pair(-match.iou, match.sighting); });
      for (const auto [index, iou] : matches_of(sighting)) {
        const Sighting& other = sightings_[index];
        if (std::exchange(last_supported[other.window], &sighting) == &sighting) continue;
        sighting.support += other.score * static_cast<float>((iou - kSameObjectIou) / (1 - kSameObjectIou));
      }
    }
  }

  /// A whole box stands for itself. Pieces are joined, and to the pieces that those match, for an object of any length.
  [[nodiscard]] Cluster cluster_about(int index) {
    Sighting& leader = sightings_[index];
    leader.is_taken = true;
    Cluster cluster{{index}, leader.box, leader.score, leader.blur};
    cluster.sightings.reserve(1 + leader.match_count);
    for (std::size_t k = 0; k < (leader.is_cut ? cluster.sightings.size() : 1); ++k) {
      for (const Match& match : matches_of(sightings_[cluster.sightings[k]])) {
        Sighting& other = sightings_[match.sighting];
        if (other.is_taken || is_seen_in(cluster, other.window)) continue;
        other.is_taken = true;
        cluster.sightings.push_back(match.sighting);
        cluster.score = std::max(cluster.score, other.score);
        if (leader.is_cut) cluster.box = around(cluster.box, other.box);
      }
    }
    return cluster;
  }

  /// Those with a whole box come first, by its support, and then those of pieces, by their size.
  [[nodiscard]] std::vector<Cluster> clusters() {
    const std::vector<int> order = order_by(sightings_, &Sighting::support);
    std::vector<Cluster> clusters;
    clusters.reserve(order.size());
    for (const bool is_cut : {false, true}) {
      for (const int index : order) {
        if (sightings_[index].is_cut == is_cut && !sightings_[index].is_taken) clusters.push_back(cluster_about(index));
      }
    }
    const auto pieces = std::ranges::find_if(clusters, [&](const Cluster& one) { return leader_of(one).is_cut; });
    std::ranges::stable_sort(pieces, clusters.end(), std::greater(),
                             [](const Cluster& one) { return area_of(one.box); });
    return clusters;
  }

  /// A tile that shows all of a piece and more, and has not reported it, knows better.
  [[nodiscard]] bool is_refuted(const Cluster& piece) const {
    // A tile at the picture's edge may be a pixel short.
    const int side = side_of(windows_[leader_of(piece).window]) + 1;
    for (int k = 0; k < std::ssize(windows_) && side_of(windows_[k]) <= side; ++k) {
      if (!is_cut_by(windows_[k], piece.box) && !is_seen_in(piece, k)) return true;
    }
    return false;
  }

  [[nodiscard]] bool repeats(const Cluster& later, const Cluster& earlier) const {
    const Sighting& own = leader_of(later);
    const Sighting& other = leader_of(earlier);
    const bool is_its_piece = own.is_cut && area_of(intersection_of(later.box, grown(earlier.box, earlier.blur))) >
                                                kPieceInside * area_of(later.box);
    // Each of two windows may have contributed another of two boxes that it could hardly tell apart.
    const bool is_its_double = own.window != other.window && iou_of(later.box, earlier.box) > kSameObjectIou;
    return (is_its_piece || is_its_double) && may_be_one(own, other);
  }

  /// Only an object that stays can drop another.
  void drop_spares(std::vector<Cluster>& objects) const {
    std::erase_if(objects, [&](const Cluster& object) { return leader_of(object).is_cut && is_refuted(object); });
    std::vector<std::pair<int, int>> repetitions;
    for_each_overlap(objects, [&](int a, int b) {
      const auto [earlier, later] = std::minmax(a, b);
      if (repeats(objects[later], objects[earlier])) repetitions.emplace_back(later, earlier);
    });
    std::ranges::sort(repetitions);
    for (const auto& [later, earlier] : repetitions) {
      if (!objects[earlier].sightings.empty()) objects[later].sightings.clear();
    }
    std::erase_if(objects, [](const Cluster& object) { return object.sightings.empty(); });
  }

  const Results& found_;
  std::span<const ops::Placement> windows_;
  std::vector<Sighting> sightings_;
  std::vector<Match> matches_;
};

}  // namespace

Results merge_tiles(const Results& found, std::span<const int> window_of_row, std::span<const ops::Placement> windows) {
  return TileMerge(found, window_of_row, windows).merged();
}

}  // namespace saccade::tasks

#include "models/cards/card_value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "ops/paf/problem.hpp"

namespace saccade::models {
namespace {

using Json = nlohmann::json;

constexpr std::uintmax_t kLargestCardFile = 16 << 20;
constexpr int kDeepestNesting = 8;
using ops::paf::kMostLimbs;

/// NaN unless all of the text is a number.
double number_in(std::string_view text) {
  text = trimmed(text);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? value : std::nan("");
}

void add_limbs(const CardValue& list, bool starts_person, PafSkeleton& result) {
  const int last_part = static_cast<int>(result.skeleton.parts.size()) - 1;
  for (const CardValue& limb : list.items()) {
    const std::vector<CardValue> numbers = limb.items();
    if (numbers.size() != 4) limb.refuse("limbs of four numbers: two parts, then two channels");
    if (std::ssize(result.limbs) == kMostLimbs) list.refuse(fmt::format("at most {} limbs", kMostLimbs));
    result.add({numbers[0].integer(0, last_part), numbers[1].integer(0, last_part),
                numbers[2].integer(0, 2 * kMostLimbs - 1), numbers[3].integer(0, 2 * kMostLimbs - 1), starts_person});
    if (result.limbs.back().from == result.limbs.back().to) limb.refuse("limbs between two different parts");
  }
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

std::vector<std::string> pieces_of(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    pieces.emplace_back(trimmed(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

bool looks_like_json(std::string_view text) { return trimmed(text).starts_with('[') || trimmed(text).starts_with('{'); }

std::string read_card_text(const std::filesystem::path& path) {
  std::string text = decode_text(read_file(path, kLargestCardFile));
  const Json as_json = text;
  // The two differ only in what they make of bytes that are not UTF-8.
  const bool valid = as_json.dump(-1, ' ', false, Json::error_handler_t::ignore) ==
                     as_json.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (!valid || text.find('\0') != std::string::npos) fail("{} is not UTF-8 text: save it as that", path.string());
  return text;
}

Json parse_card_json(std::string_view text, const std::string& origin) try {
  if (text.size() > kLargestCardFile) fail("{} has {} bytes; the limit is {}", origin, text.size(), kLargestCardFile);
  // A first pass that keeps nothing: with a callback, the parser takes quadratic time over a list of objects.
  std::array<std::set<std::string>, kDeepestNesting + 2> keys_at_depth;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kDeepestNesting) fail("{} is not part of a model card: it is too nested", origin);
    if (event == Json::parse_event_t::object_start) keys_at_depth[depth + 1].clear();
    if (event == Json::parse_event_t::key && !keys_at_depth[depth].insert(parsed.get<std::string>()).second) {
      fail("{} has the key {} twice", origin, parsed.dump());
    }
    return false;
  };
  std::ignore = Json::parse(text, check, true, true);
  return Json::parse(text, nullptr, true, true);
} catch (const Json::exception& error) {
  const std::string_view cause = error.what();
  fail("{} is not valid JSON: {:.300}", origin, cause.substr(cause.find(' ') + 1));
}

void CardValue::refuse(std::string_view wanted) const {
  fail("{} takes {}, not {:.80}", origin, wanted, json.dump(-1, ' ', true, Json::error_handler_t::replace));
}

std::string CardValue::text() const {
  if (!json.is_string()) refuse("text");
  return std::string(trimmed(json.get_ref<const std::string&>()));
}

std::size_t CardValue::choice(const std::vector<std::string_view>& words) const {
  std::string word = json.is_string() ? lower_case(text()) : "";
  std::ranges::replace(word, '_', '-');
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) refuse(fmt::format("one of {}", fmt::join(words, ", ")));
  return found - words.begin();
}

bool CardValue::boolean() const {
  return json.is_boolean() ? json.get<bool>() : choice({"no", "yes", "false", "true"}) % 2 == 1;
}

double CardValue::number(double least, double most) const {
  double value = json.is_number() ? json.get<double>() : std::nan("");
  if (json.is_string()) {
    const std::string written = text();
    const std::size_t slash = written.find('/');
    value =
        number_in(written.substr(0, slash)) / (slash == std::string::npos ? 1 : number_in(written.substr(slash + 1)));
  }
  if (!(value >= least && value <= most)) refuse(fmt::format("a number from {} to {}", least, most));
  return value;
}

int CardValue::integer(int least, int most) const {
  const double value = number(least, most);
  if (value != std::floor(value)) refuse("a whole number");
  return static_cast<int>(value);
}

std::vector<CardValue> CardValue::items() const {
  const auto count = json.is_string() ? std::ranges::count(text(), ',') + 1 : std::ssize(json);
  if (count > kMostClasses) refuse(fmt::format("at most {} items", kMostClasses));
  std::vector<CardValue> items;
  if (json.is_array()) {
    for (const Json& item : json) items.push_back({item, origin});
  } else if (!json.is_string()) {
    items.push_back(*this);
  } else if (looks_like_json(text())) {
    return CardValue{parse_card_json(text(), origin), origin}.items();
  } else {
    for (const std::string& piece : pieces_of(text(), ',')) items.push_back({piece, origin});
  }
  return items;
}

std::vector<std::string> CardValue::texts() const {
  std::vector<std::string> texts;
  for (const CardValue& item : items()) texts.push_back(item.text());
  if (texts.empty()) refuse("at least one name");
  return texts;
}

PerChannel CardValue::per_channel(bool positive) const {
  constexpr double kLargest = 1e6;
  const std::vector<CardValue> numbers = items();
  if (numbers.size() != 1 && numbers.size() != 3) refuse("one number or three");
  PerChannel values{};
  for (std::size_t k = 0; k < values.size(); ++k) {
    values[k] = numbers[k % numbers.size()].number(positive ? 1 / kLargest : -kLargest, kLargest);
  }
  return values;
}

ops::Size CardValue::size() const {
  const std::string written = json.is_string() ? lower_case(text()) : json.dump();
  const std::size_t cross = written.find('x');
  const auto side = [&](const std::string& part) {
    const double value = number_in(part);
    if (!(value >= -1 && value <= kLongestInputSide) || value != std::floor(value)) {
      refuse(fmt::format("WIDTHxHEIGHT, such as \"640x480\", with sides up to {}", kLongestInputSide));
    }
    return std::max(static_cast<int>(value), 0);  // OpenPose's users write -1 for a side that follows the picture.
  };
  return {side(written.substr(0, cross)), side(cross == std::string::npos ? written : written.substr(cross + 1))};
}

CardValue CardValue::skeleton_in_place() const {
  if (!json.is_string() || find_skeleton(text()) != nullptr) return *this;
  if (looks_like_json(text())) return {parse_card_json(text(), origin), origin};
  const std::filesystem::path path = folder.value_or("") / text();
  if (std::error_code ignored; !folder || !std::filesystem::exists(path, ignored)) {
    refuse("coco18, body25 or a JSON file");
  }
  return {parse_card_json(read_card_text(path), path.string()), path.string()};
}

PafSkeleton CardValue::skeleton() const {
  const CardValue whole = skeleton_in_place();
  if (const PafSkeleton* known = whole.json.is_string() ? find_skeleton(whole.text()) : nullptr) return *known;
  if (!whole.json.contains("parts") || !whole.json.contains("limbs"))
    whole.refuse(R"(a skeleton with "parts" and "limbs")");
  for (const auto& [key, ignored] : whole.json.items()) {
    if (key != "name" && key != "parts" && key != "limbs" && key != "extra_limbs") {
      CardValue{key, whole.origin}.refuse("the keys name, parts, limbs and extra_limbs");
    }
  }
  const auto member = [&](const char* key, const Json& otherwise = {}) {
    return CardValue{whole.json.value(key, otherwise), fmt::format("{}, in \"{}\",", whole.origin, key)};
  };
  PafSkeleton result{{member("name", "custom").text(), member("parts").texts()}};
  const std::size_t parts = result.skeleton.parts.size();
  if (parts < 2 || parts > ops::paf::kMostParts)
    member("parts").refuse(fmt::format("from 2 to {} names", ops::paf::kMostParts));
  add_limbs(member("limbs"), true, result);
  if (result.limbs.empty()) member("limbs").refuse("at least one limb");
  add_limbs(member("extra_limbs", Json::array()), false, result);
  return result;
}

}  // namespace saccade::models

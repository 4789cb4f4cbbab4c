#include "tasks/card.hpp"

#include "tasks/family.hpp"

namespace saccade::tasks {
namespace {

std::vector<std::string_view> family_names() {
  std::vector<std::string_view> names;
  for (const Family& family : families()) names.push_back(family.name);
  return names;
}

}  // namespace

std::vector<CardKey> card_keys(Task task) { return models::card_keys(task.name); }

void check_card_overrides(const std::map<std::string, std::string>& overrides) {
  models::check_card_overrides(overrides, family_names());
}

std::string portable_card(const std::filesystem::path& model) { return models::portable_card(model, family_names()); }

Card read_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
               const std::map<std::string, std::string>& overrides) {
  return models::read_card(model, metadata, overrides, family_names());
}

std::string whole_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata) {
  return models::whole_card(model, metadata, family_names());
}

}  // namespace saccade::tasks

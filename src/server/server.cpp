#include "server/server.hpp"

#include <strings.h>

#include <algorithm>
#include <list>

#include "core/error.hpp"
#include "engine/profile.hpp"
#include "models/locate.hpp"
#include "pipeline/usage_error.hpp"
#include "server/http.hpp"
#include "server/served_model.hpp"
#include "server/token.hpp"

namespace saccade::server {
namespace {

enum class Endpoint : std::uint8_t { None, Health, ServerMetadata, Metrics, ModelMetadata, ModelReady, Infer };

struct Route {
  Endpoint endpoint = Endpoint::None;
  std::optional<std::string_view> model{};
};

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

Route route_of(std::string_view path) {
  if (path == "/v2" || path == "/v2/") return {Endpoint::ServerMetadata};
  if (path == "/v2/health/live" || path == "/v2/health/ready") return {Endpoint::Health};
  if (path == "/metrics") return {Endpoint::Metrics};
  if (!take_prefix(path, "/v2/models/")) return {};
  const std::string_view model = path.substr(0, path.find('/'));
  path.remove_prefix(model.size());
  take_prefix(path, "/versions/1");
  if (path.empty()) return {Endpoint::ModelMetadata, model};
  if (path == "/ready") return {Endpoint::ModelReady, model};
  return path == "/infer" ? Route{Endpoint::Infer, model} : Route{};
}

std::vector<std::string> names_for(std::span<const std::string> models) {
  std::vector<std::string> names;
  for (const std::string& model : models) {
    const std::string name = std::filesystem::path(model).stem().string();
    if (std::ranges::count(names, name) > 0) fail_usage("two models would be served as '{}': rename one", name);
    if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
      fail_usage("a model's name cannot hold a control character");
    }
    names.push_back(name);
  }
  return names;
}

bool asks_for_a_task(const TaskOptions& options) {
  return !options.card.empty() || !options.detector.empty() || options.hands || options.face ||
         !options.keypoints.empty() || !options.classes.empty() || options.tile != 0 || !options.embedder.empty();
}

Reply with_header(Reply reply, std::string name, std::string value) {
  reply.headers.emplace_back(std::move(name), std::move(value));
  return reply;
}

}  // namespace

class Server::State final : public Service {
 public:
  explicit State(const ServerOptions& options) : address_(options.host, options.port), port_(options.port) {
    if (!options.token_file.empty()) {
      token_.emplace(options.token_file);
    } else if (!address_.is_loopback()) {
      fail_usage("other machines can reach {}, so it needs --token-file", options.host);
    }
    load_models(options);
  }

  std::string listen() { return address_.url(http_.emplace(address_, port_, *this).port()); }

  std::optional<Reply> screen(const Request& request) override {
    if (token_ && !token_->is_in(request.header("Authorization"))) {
      return with_header(refusal(Status::Unauthorized, "send the server's token as \"Authorization: Bearer TOKEN\""),
                         "WWW-Authenticate", "Bearer");
    }
    if (!token_ && !address_.is_named_by(request.header("Host"))) {
      return refusal(Status::Forbidden, "without --token-file, the server answers only to the name localhost");
    }
    const Route route = route_of(request.path);
    if (route.endpoint == Endpoint::None) {
      return refusal(
          Status::NotFound,
          fmt::format("there is no such path; post to /v2/models/NAME/infer, where NAME is one of {}", names_));
    }
    if (route.model && find(*route.model) == nullptr) {
      return refusal(Status::NotFound, fmt::format("there is no model '{}'; there are {}", *route.model, names_));
    }
    const std::string method = route.endpoint == Endpoint::Infer ? "POST" : "GET";
    if (request.method != method && (request.method != "HEAD" || method != "GET")) {
      return with_header(refusal(Status::MethodNotAllowed, "this path takes " + method), "Allow", method);
    }
    if (const char* coding = request.header("Content-Encoding"); coding && strcasecmp(coding, "identity") != 0) {
      return refusal(Status::UnsupportedMediaType, "the body must not be compressed");
    }
    return std::nullopt;
  }

  void answer(const Request& request, Respond respond) override {
    const Route route = route_of(request.path);
    switch (route.endpoint) {
      case Endpoint::Infer:
        return find(*route.model)->infer(request, respond);
      case Endpoint::ModelMetadata:
        return respond({.body = metadata_json(find(*route.model)->metadata())});
      case Endpoint::ServerMetadata:
        return respond(
            {.body = R"({"name":"saccade","version":")" SACCADE_VERSION R"(","extensions":["binary_tensor_data"]})"});
      case Endpoint::Metrics:
        return respond({.body = metrics_text(), .type = "text/plain; version=0.0.4; charset=utf-8"});
      default:
        return respond({});
    }
  }

  void record(const Request& request, Status status, double seconds) override {
    const Route route = route_of(request.path);
    if (route.endpoint != Endpoint::Infer) return;
    const ServedModel* model = find(*route.model);
    metrics_.record(model != nullptr ? model->metadata().name : "", static_cast<int>(status), seconds);
  }

 private:
  void load_models(const ServerOptions& options) {
    const std::vector<std::string> names = names_for(options.models);
    for (std::size_t k = 0; k < names.size(); ++k) {
      const auto path = models::locate(options.models[k], {options.task.engine.on_notice, options.task.on_progress});
      const ServedModel& model = models_.emplace_back(names[k], path, options);
      names_ += fmt::format("{}'{}'", k > 0 ? ", " : "", names[k]);
      const std::string& why = model.why_no_pictures();
      engine::notify(options.task.engine,
                     fmt::format("{}: {}{}{}", names[k], model.abilities(), why.empty() ? "" : ", since ", why));
    }
    const auto takes_pictures = [](const ServedModel& model) { return model.why_no_pictures().empty(); };
    if (asks_for_a_task(options.task) && std::ranges::none_of(models_, takes_pictures)) {
      fail("the flags are for pictures, and no model takes them: {}", models_.front().why_no_pictures());
    }
  }

  ServedModel* find(std::string_view name) {
    const auto found = std::ranges::find(models_, name, [](const ServedModel& model) { return model.metadata().name; });
    return found == models_.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::string metrics_text() const {
    std::vector<ModelLoad> loads;
    for (const ServedModel& model : models_) loads.push_back(model.load());
    return metrics_.text(loads);
  }

  media::ListenAddress address_;
  int port_;
  std::optional<Token> token_;
  std::list<ServedModel> models_;
  std::string names_;
  Metrics metrics_;
  std::optional<HttpServer> http_;  ///< Last, so that it ends first.
};

Server::Server(const ServerOptions& options) : state_(std::make_unique<State>(options)) {}
Server::~Server() = default;
std::string Server::listen() { return state_->listen(); }

}  // namespace saccade::server

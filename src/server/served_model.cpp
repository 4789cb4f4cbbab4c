#include "server/served_model.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "media/formats.hpp"
#include "pipeline/failure.hpp"

namespace saccade::server {
namespace {

/// A longer queue would only add to every client's wait.
constexpr int kMaxInHand = 256;
/// So that a large picture or a new engine does not hold up the others on a small machine.
constexpr int kFewestWorkers = 4;

int batch_of(const ServerOptions& options) { return options.batch != 0 ? options.batch : pipeline::kUsualBatch; }

/// curl calls any body a form, so a picture is told by what it is not.
bool is_for_tensors(const Request& request) {
  const char* type = request.header("Content-Type");
  const std::size_t start = request.body.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return request.header(kJsonLengthHeader) != nullptr || (start != std::string::npos && request.body[start] == '{') ||
         (type != nullptr && std::string_view(type).starts_with("application/json"));
}

/// Responds for `work` where that throws.
template <typename Work>
void refuse_on_failure(const Respond& respond, const Work& work) {
  try {
    work();
  } catch (const media::PictureTooLarge& error) {
    respond(refusal(Status::ContentTooLarge, error.what()));
  } catch (const Error& error) {
    respond(refusal(Status::BadRequest, error.what()));
  } catch (const std::exception& error) {
    respond(refusal(Status::InternalError, error.what()));
  }
}

Reply reply_of(InferReply message) {
  Reply reply{Status::Ok, std::move(message.body)};
  if (message.json_length) {
    reply.type = "application/octet-stream";
    reply.headers.emplace_back(kJsonLengthHeader, std::to_string(*message.json_length));
  }
  return reply;
}

/// At a batch of 1, or none where a size is left to the clients.
std::optional<std::vector<Shape>> declared_shapes(std::span<const graph::Port> ports) {
  std::vector<Shape> shapes;
  for (const graph::Port& port : ports) {
    Shape& shape = shapes.emplace_back(port.shape);
    if (!shape.empty() && shape[0] < 0) shape[0] = 1;
    if (!port.has_shape || !is_bounded(shape)) return std::nullopt;
  }
  return shapes;
}

}  // namespace

ServedModel::ServedModel(const std::string& name, const std::filesystem::path& path, const ServerOptions& options)
    : file_(path),
      metadata_{name, file_.inputs(), file_.outputs()},
      tensors_(file_, options.task.engine, batch_of(options)) {
  why_no_pictures_ = pipeline::failure_of([&] { pictures_.emplace(path, options, batch_of(options)); }).value_or("");
  // A model that takes pictures has shown that it loads, and may never be sent a tensor.
  if (const auto shapes = declared_shapes(file_.inputs()); shapes && !pictures_) tensors_.prepare(*shapes);
  workers_.start(std::max(pictures_ ? pictures_->decoding_threads() : usable_cores(), kFewestWorkers));
}

void ServedModel::infer(const Request& request, const Respond& respond) {
  if (++in_hand_ > kMaxInHand) {
    --in_hand_;
    return respond(refusal(Status::TooManyRequests, fmt::format("{} requests are in hand; try again", kMaxInHand)));
  }
  const Respond finish = [this, respond](Reply reply) {
    --in_hand_;
    respond(std::move(reply));
  };
  workers_.post([this, &request, finish] {
    refuse_on_failure(
        finish, [&] { is_for_tensors(request) ? infer_tensors(request, finish) : infer_picture(request, finish); });
  });
}

void ServedModel::infer_picture(const Request& request, const Respond& respond) {
  if (request.body.empty()) fail("the request has no body");
  if (const char* type = request.header("Content-Type"); type && std::string_view(type).starts_with("multipart/")) {
    fail("send the picture's bytes as the body, not in a form: curl --data-binary @FILE");
  }
  if (!pictures_)
    fail("the body is not JSON, and the model {} takes no pictures; the server's log says why", metadata_.name);
  pictures_->answer(request, respond);
}

void ServedModel::infer_tensors(const Request& request, const Respond& respond) {
  const auto asked =
      std::make_shared<InferRequest>(parse_request(metadata_, request.body, request.header(kJsonLengthHeader)));
  std::vector<Shape> shapes;
  for (const Tensor& input : asked->inputs) shapes.push_back(input.shape);
  const auto done = [this, asked, respond](std::vector<Tensor> outputs, const std::optional<std::string>& failure) {
    if (failure) return respond(refusal(Status::InternalError, *failure));
    workers_.post([this, asked, respond, outputs = std::move(outputs)] {
      refuse_on_failure(respond, [&] { respond(reply_of(write_reply(metadata_, *asked, outputs))); });
    });
  };
  tensors_.submit(tensors_.prepare(shapes), asked->inputs, done);
}

ModelLoad ServedModel::load() const {
  return {metadata_.name, in_hand_, pictures_ ? pictures_->counts() : BatchCounts{}, tensors_.counts()};
}

std::string ServedModel::abilities() const {
  if (!pictures_) return "tensors only";
  return fmt::format("{} and tensors, on {}", pictures_->session().task().name, pictures_->session().device());
}

}  // namespace saccade::server

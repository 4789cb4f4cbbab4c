// The only file that includes CLI11, which is slow to compile.
#include "parser.hpp"

#include <CLI/CLI.hpp>

#include "backends/table.hpp"
#include "console.hpp"
#include "engine/profile.hpp"
#include "flag_values.hpp"

namespace saccade::cli {
namespace {

using tasks::Task;

constexpr std::array<std::pair<const char*, Task>, 3> kTasks{
    {{"pose", Task::Pose}, {"detect", Task::Detect}, {"classify", Task::Classify}}};
constexpr int kLargestTile = 1 << 14;
constexpr const char* kModelHelp =
    "An ONNX or engine file, a TensorRT plan, an .axmodel, or a name from `saccade pull`";

class Parser {
 public:
  explicit Parser(Arguments& arguments) : arguments_(arguments) {
    app_.set_version_flag("--version", "saccade " SACCADE_VERSION);
    app_.require_subcommand(0, 1);
    add_pictures("pose", Task::Pose, "Find people and their keypoints");
    add_pictures("detect", Task::Detect, "Find objects and their boxes");
    add_pictures("classify", Task::Classify, "Say what pictures show");
    add_command("openpose", nullptr, "Find people, with the flags and files of OpenPose's demo");  // See main.cpp.
    add_run();
    add_build();
    add_inspect();
    add_bench();
    add_eval();
    add_serve();
    add_pull();
    add_command("devices", devices_command, "Say which devices work here, and why the others do not");
  }

  Command* parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (chosen_ == nullptr) fail_usage("name a command: {}", command_names_);
      tasks::check_card_overrides(arguments_.card);
      return chosen_;
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return nullptr;
    } catch (const std::runtime_error& error) {
      const std::vector<CLI::App*> commands = app_.get_subcommands();
      fail_usage("{} (see `saccade {}--help`)", error.what(), commands.empty() ? "" : commands[0]->get_name() + ' ');
    }
  }

 private:
  using Take = std::function<void(const std::string&)>;

  CLI::App* add_command(const std::string& name, Command* run, const std::string& help,
                        std::optional<Task> task = std::nullopt) {
    command_names_ += (command_names_.empty() ? "" : ", ") + name;
    CLI::App* command = app_.add_subcommand(name, help)->callback([this, run, task] {
      chosen_ = run;
      if (task) arguments_.task = task;
    });
    command->add_flag("--overwrite", arguments_.overwrite, "Replace even files that Saccade did not write");
    command->add_flag("-q,--quiet", arguments_.quiet, "Print no remarks, progress or summary; only results and errors");
    return command;
  }

  static CLI::Option* add_value(CLI::App* command, const std::string& name, const std::string& value,
                                const std::string& help, const Take& take) {
    return command->add_option_function<std::string>(name, take, help)->type_name(value);
  }

  /// An empty text, as from an unset shell variable, must not pass for an absent flag.
  static CLI::Option* add_text(CLI::App* command, const std::string& name, const std::string& value, std::string& field,
                               const std::string& help) {
    return add_value(command, name, value, help, [name, &field](const std::string& text) {
      if (text.empty()) fail_usage("{} is empty", name);
      field = text;
    });
  }

  static CLI::Option* add_count(CLI::App* command, const std::string& name, int& field, int most,
                                const std::string& help) {
    return command->add_option(name, field, help)->type_name("N")->check(CLI::Range(1, most).description(""));
  }

  /// Each use of the flag takes one value, so that inputs may follow it.
  static void add_repeated(CLI::App* command, const std::string& name, const std::string& value,
                           const std::string& help, const Take& take) {
    add_value(command, name, value, help, take)->trigger_on_parse();
  }

  CLI::Option* add_task_choice(CLI::App* command, const std::string& name, const std::string& help) {
    return add_value(command, name, "TASK", help, [=, this](const std::string& text) {
      for (const auto& [task_name, task] : kTasks) {
        if (text == task_name) arguments_.task = task;
      }
      if (!arguments_.task) fail_usage("'{}' is not one of the tasks: {}", text, help);
    });
  }

  void add_device_options(CLI::App* command, bool takes_several = false) {
    const std::string several = takes_several ? "; or a list, as in cuda:0,cuda:1" : "";
    add_value(command, "--device", "DEVICE", "auto (the default), cpu, cuda[:N], tensorrt[:N] or axera[:N]" + several,
              [=, this](const std::string& text) {
                for (const std::string& name : takes_several ? split_at_commas(text) : std::vector{text}) {
                  backends::parse_device(name);
                }
                arguments_.device = text;
              });
    add_value(command, "--precision", "TYPE",
              "fp16 (the default on a GPU), bf16, fp32 (the default on the CPU); int8 or fp8 for `build --calibration`",
              [this](const std::string& text) {
                const std::optional<Precision> precision = engine::precision_named(CLI::detail::to_lower(text));
                if (!precision) fail_usage("--precision takes fp16, bf16, fp32, int8 or fp8, not '{}'", text);
                arguments_.precision = *precision;
              });
    add_text(command, "--trace", "FILE", arguments_.trace_file, "Write a timeline that Perfetto opens");
  }

  void add_card_options(CLI::App* command, std::initializer_list<Task> for_tasks) {
    for (const Task task : for_tasks) {
      for (const tasks::CardKey& key : tasks::card_keys(task)) {
        if (command->get_option_no_throw(key.flag) != nullptr) continue;
        add_value(command, key.flag, key.value, key.help, [this, name = key.name](const std::string& text) {
          arguments_.card[name] = text;
        })->group("Model card");
      }
    }
  }

  void add_cascade_options(CLI::App* command, std::initializer_list<Task> for_tasks) {
    if (std::ranges::count(for_tasks, Task::Pose) != 0) {
      add_text(command, "--detector", "MODEL", arguments_.detector,
               "Finds the people for a model that takes one at a time");
      command->add_flag("--hands", arguments_.hands, "Also find the keypoints of each person's hands");
      command->add_flag("--face", arguments_.face, "Also find those of each person's face");
      add_text(command, "--keypoints", "SKELETON", arguments_.keypoints, "coco17, coco18 or body25");
    }
    if (std::ranges::count(for_tasks, Task::Detect) != 0) {
      add_value(command, "--classes", "LABELS", "Keep only these, by label or index: person,car",
                [this](const std::string& text) { arguments_.classes = split_at_commas(text); });
      add_count(command, "--tile", arguments_.tile, kLargestTile, "Also look in tiles of N pixels, for small objects");
      add_text(command, "--embedder", "MODEL", arguments_.embedder, "Gives each box a vector, which --track uses too");
    }
  }

  CLI::App* add_model_command(const std::string& name, Command* run, const std::string& help) {
    CLI::App* command = add_command(name, run, help);
    add_text(command, "MODEL", "", arguments_.model, kModelHelp)->required();
    add_device_options(command);
    return command;
  }

  CLI::Option* add_shapes(CLI::App* command) {
    return command->add_option("--shape", arguments_.shapes, "Fix an input's dynamic sizes: image=1x3x368x656")
        ->type_name("NAME=SIZES");
  }

  CLI::Option* add_tensors(CLI::App* command, const std::string& help) {
    return command->add_option("--input", arguments_.tensors, help)->type_name("NAME=FILE.npy");
  }

  void add_max_batch(CLI::App* command) {
    add_count(command, "--max-batch", arguments_.batch, engine::kBatchLimit, "Serve every batch from 1 to N");
  }

  void add_json_flag(CLI::App* command) { command->add_flag("--json", arguments_.json, "Print JSON"); }

  void add_tracking_options(CLI::App* command) {
    StreamOptions& stream = arguments_.stream;
    command->add_flag("--track", stream.track, "Give each result an id that lasts from frame to frame");
    add_repeated(command, "--line", "NAME=X1,Y1,X2,Y2",
                 "Track, and count crossings; in is to the left, seen from the first point",
                 [&stream](const std::string& text) { stream.lines.push_back(parse_zone("--line", text)); });
    add_repeated(command, "--zone", "NAME=X1,Y1,X2,Y2,X3,Y3...", "Count those who stand in this polygon",
                 [&stream](const std::string& text) { stream.zones.push_back(parse_zone("--zone", text)); });
  }

  void add_pictures(const std::string& name, Task task, const std::string& help) {
    CLI::App* command = add_command(name, pictures_command, help, task);
    StreamOptions& stream = arguments_.stream;
    command
        ->add_option("INPUT", arguments_.pictures,
                     "Pictures, folders of them, videos, cameras, stream addresses, or - for stdin")
        ->type_name("");
    add_repeated(command, "--list", "FILE", "More inputs, one on each line; - is stdin",
                 [&stream](const std::string& text) { stream.lists.emplace_back(text); });
    command->add_flag("-r,--recursive", stream.recursive, "Read the subfolders of folders too");
    add_text(command, "-m,--model", "MODEL", arguments_.model, kModelHelp);
    for (const ExportFormat& format : export_formats()) {
      if (format.needs_boxes && task == Task::Classify) continue;
      const std::string flag =
          fmt::format("{}--{}", format.name == std::string_view("output") ? "-o," : "", format.name);
      add_value(command, flag, format.value, format.help, [&stream, format](const std::string& text) {
        stream.exports[format.name] = text;
      })->group("Outputs");
    }
    command->add_flag("--resume", stream.resume, "Go on where a run of the same command stopped")->group("Outputs");
    command->add_flag("--show{auto}", arguments_.show,
                      "Show them in a window or on a local page; or choose with =window or =[HOST:]PORT");
    add_count(command, "--batch", arguments_.batch, kLargestFrameBatch,
              "The most frames that a GPU runs at once; by default 8, but 1 for one camera or a few frames");
    add_value(command, "--camera-size", "WxH", "Ask cameras for this size, or the nearest that they have",
              [&stream](const std::string& text) {
                const auto [width, height] = parse_size("--camera-size", text);
                stream.camera_width = width;
                stream.camera_height = height;
              });
    command->add_flag("--software-decoding", arguments_.software_decoding, "Decode on the CPU, even for a GPU");
    command
        ->add_flag_callback(
            "--gpu-decoding", [&stream] { stream.decoding = Decoding::Gpu; },
            "Decode on the model's GPU, even a few JPEGs or a short video")
        ->excludes("--software-decoding");
    if (task != Task::Classify) add_tracking_options(command);
    if (task == Task::Pose) command->add_flag("--smooth", stream.smooth, "Track, and steady the keypoints");
    add_cascade_options(command, {task});
    add_device_options(command, true);
    add_card_options(command, {task});
  }

  void add_run() {
    CLI::App* command = add_model_command("run", run_command, "Run a model on tensors");
    add_tensors(command, "One for each input");
    command->add_option("--quantisation", arguments_.quantisation, "Turn an .axmodel's integer output into float32")
        ->type_name("NAME=SCALE,ZERO_POINT");
    add_text(command, "--output-dir", "DIR", arguments_.output, "Gets a .npy file for each output")->required();
  }

  void add_build() {
    CLI::App* command = add_model_command("build", build_command,
                                          "Write an engine file, a quantised model, a TensorRT plan or an .axmodel");
    add_text(command, "-o,--output", "FILE", arguments_.output,
             "The engine file; for a quantised model, also FILE.onnx")
        ->required();
    add_max_batch(command);
    add_shapes(command);
    CLI::Option* check =
        command->add_flag("--check", arguments_.check, "First compare each layer with FP32 on a sample");
    CLI::Option* tensors = add_tensors(command, "The sample, as one tensor for each input")->needs(check);
    add_text(command, "--image", "FILE", arguments_.images, "The sample, as a picture, fed as a task would")
        ->needs(check)
        ->excludes(tensors);
    add_json_flag(command);
    for (CLI::Option* option :
         {add_text(command, "--calibration", "DIR", arguments_.calibration,
                   "Pictures, a video or .npy files, like what it will see")
              ->excludes(check),
          add_text(command, "--detector", "MODEL", arguments_.detector, "Finds the crops for a model that takes those"),
          command
              ->add_option("--agreement", arguments_.agreement,
                           "Keep layers in floats until results agree this well with FP32's")
              ->type_name("SHARE")}) {
      option->group("With --precision int8 or fp8");
    }
    for (CLI::Option* option :
         {add_text(command, "--chip", "NAME", arguments_.chip, "AX650 (the default), AX630C, AX620Q and others"),
          add_text(command, "--npu-mode", "MODE", arguments_.npu_mode,
                   "NPU1 (the default), or NPU2 and up for more cores"),
          add_text(command, "--yuv", "FORMAT", arguments_.yuv, "Make it take nv12 or nv21, in place of RGB or BGR")}) {
      option->group("With --device axera, for an .axmodel");
    }
  }

  void add_inspect() {
    CLI::App* command = add_model_command("inspect", inspect_command,
                                          "Describe a model; with --device, also build it and give its GPU memory");
    add_max_batch(command);
    add_shapes(command);
    add_json_flag(command);
  }

  void add_bench() {
    CLI::App* command = add_model_command("bench", bench_command, "Time a model");
    CLI::Option* batch = add_count(command, "--batch", arguments_.batch, engine::kBatchLimit, "Items in each run");
    CLI::Option* shapes = add_shapes(command);
    add_count(command, "--runs", arguments_.runs, 10'000'000, "Timed runs; by default as many as fill a second");
    CLI::Option* layers = command->add_flag("--layers", arguments_.layers, "Also time each layer against its roofline");
    add_json_flag(command);
    CLI::Option* image =
        add_text(command, "--image", "FILE", arguments_.images, "Time the way from this picture, decoded, to results");
    image->needs(add_task_choice(command, "--task", "pose, detect or classify")->needs(image));
    image->excludes(batch, shapes, layers);
    add_cascade_options(command, {Task::Pose, Task::Detect});
    add_card_options(command, {Task::Pose, Task::Detect, Task::Classify});
  }

  void add_eval() {
    CLI::App* command = add_command("eval", eval_command, "Measure COCO's average precision, or a tracker's HOTA");
    add_value(command, "TASK", "", "pose, detect, segment or track", [this](const std::string& text) {
      if (text == "pose") {
        arguments_.task = Task::Pose;
      } else if (text == "detect" || text == "segment") {
        arguments_.task = Task::Detect;
      } else if (text != "track") {
        fail_usage("'{}' is not one of the tasks: pose, detect, segment or track", text);
      }
      arguments_.eval_task = text;
    })->required();
    add_text(command, "-m,--model", "MODEL", arguments_.model, kModelHelp);
    add_text(command, "--images", "DIR", arguments_.images, "The folder with the pictures");
    add_text(command, "--detections", "FILE", arguments_.detections, "For track: boxes, in MOTChallenge's format");
    command->add_option("--fps", arguments_.fps, "For track: their frames a second; 30 by default")
        ->type_name("RATE")
        ->check(CLI::Range(0.001, 10'000.0).description(""));
    add_text(command, "--annotations", "FILE", arguments_.annotations, "The labels, in COCO's or MOTChallenge's format")
        ->required();
    add_text(command, "--results", "FILE", arguments_.output, "Save what was found, in the same format's results");
    add_json_flag(command);
    add_device_options(command);
    add_cascade_options(command, {Task::Pose, Task::Detect});
    add_card_options(command, {Task::Pose, Task::Detect});
  }

  void add_serve() {
    CLI::App* command = add_command("serve", serve_command, "Serve models over HTTP, by the KServe v2 protocol");
    command->add_option("MODEL", arguments_.models, kModelHelp)->type_name("")->required();
    add_text(command, "--host", "ADDRESS", arguments_.host, "127.0.0.1 by default; any but loopback needs a token");
    command->add_option("--port", arguments_.port, "8000 by default; 0 takes any that is free")
        ->type_name("N")
        ->check(CLI::Range(0, 65535).description(""));
    add_text(command, "--token-file", "FILE", arguments_.token_file, "Holds the bearer token that clients must send");
    add_count(command, "--batch", arguments_.batch, kLargestFrameBatch, "The most pictures that a GPU runs at once");
    command->add_flag("--software-decoding", arguments_.software_decoding, "Decode on the CPU, even for a GPU");
    add_device_options(command);
    add_cascade_options(command, {Task::Pose, Task::Detect});
    add_card_options(command, {Task::Pose, Task::Detect, Task::Classify});
  }

  void add_pull() {
    CLI::App* command = add_command("pull", pull_command, "Fetch a model by name, or list the names");
    add_text(command, "NAME", "", arguments_.model, "Without it, the list");
    add_text(command, "--from", "DIR", arguments_.from, "Take the publisher's file from here, not from the network");
  }

  CLI::App app_{"Pictures in, people and objects out.", "saccade"};
  Arguments& arguments_;
  Command* chosen_ = nullptr;
  std::string command_names_;
};

}  // namespace

Command* parse_command_line(int argc, char** argv, Arguments& arguments) { return Parser(arguments).parse(argc, argv); }

}  // namespace saccade::cli

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/sinks/file_ledger.hpp"
#include "saccade/engine.hpp"
#include "saccade/stream.hpp"
#include "tasks/card_keys.hpp"

namespace saccade::cli {

using pipeline::FileLedger;

/// The command line, as parsed. Each command reads the fields that it has flags for.
struct Arguments {
  std::string model;
  std::optional<std::string> device;
  Precision precision = Precision::Default;
  int batch = 0;
  std::vector<std::string> shapes;        ///< NAME=1x3x224x224
  std::vector<std::string> tensors;       ///< NAME=FILE.npy
  std::vector<std::string> quantisation;  ///< NAME=SCALE,ZERO_POINT

  std::optional<tasks::Task> task;
  std::map<std::string, std::string> card;
  std::vector<std::string> pictures;
  std::string images;
  std::string annotations;
  std::string from;

  // As in TaskOptions.
  std::string detector;
  bool hands = false;
  bool face = false;
  std::string keypoints;
  std::vector<std::string> classes;
  int tile = 0;
  std::string embedder;

  // For `pose`, `detect` and `classify`.
  StreamOptions stream;  ///< But for its batch, software decoding and overwriting, which other commands have too.

  // For `eval`, whose --results is `output`.
  std::string eval_task;  ///< "pose", "detect", "segment" or "track". The last has no `task`.
  std::string detections;
  std::optional<double> fps;

  // For `serve`.
  std::vector<std::string> models;
  std::string host = "127.0.0.1";
  int port = 8000;
  std::string token_file;

  // For `build`.
  std::string calibration;
  std::optional<double> agreement;

  // For Pulsar2.
  std::string chip;
  std::string npu_mode;
  std::string yuv;

  std::string output;
  std::string show;
  std::string trace_file;
  bool overwrite = false;
  bool quiet = false;
  bool json = false;
  bool software_decoding = false;
  bool layers = false;
  bool check = false;
  int runs = 0;
};

/// Returns the exit status, or throws.
using Command = int(const Arguments& arguments, FileLedger& files);

Command pictures_command;
Command run_command;
Command build_command;
Command pulsar2_command;  ///< `build` for an AXERA chip.
Command inspect_command;
Command bench_command;
Command eval_command;
Command serve_command;
Command pull_command;
Command devices_command;

}  // namespace saccade::cli

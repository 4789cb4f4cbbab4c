#!/bin/sh
# Finds the people in pictures that programs on this machine post, until SIGTERM or Ctrl-C. Further arguments are flags.
#   serve.sh [--port 8000] &
#   curl --data-binary @street.jpg 'http://localhost:8000/v2/models/yolox-nano/infer?score=0.5'
exec saccade serve "${MODEL:-yolox-nano}" --classes person "$@"

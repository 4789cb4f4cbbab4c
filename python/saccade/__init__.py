"""People and objects from pictures, with ONNX models, on a CPU or an NVIDIA GPU."""

from saccade import ops
from saccade._core import Error
from saccade._core import version as __version__
from saccade._engine import Engine, TensorInfo
from saccade._pictures import Yuv, read_image
from saccade._quantisation import BuildReport, CalibrationReport, build
from saccade._results import Classes, ClassScore, Object, Objects, People, Person, Skeleton
from saccade._stream import Stream, StreamFrame
from saccade._tasks import Classifier, Detector, Pose
from saccade._tracking import Tracker, Zones
from saccade._video import Frame, Video, VideoWriter

Error.__module__ = __name__

__all__ = [
    "BuildReport",
    "CalibrationReport",
    "ClassScore",
    "Classes",
    "Classifier",
    "Detector",
    "Engine",
    "Error",
    "Frame",
    "Object",
    "Objects",
    "People",
    "Person",
    "Pose",
    "Skeleton",
    "Stream",
    "StreamFrame",
    "TensorInfo",
    "Tracker",
    "Video",
    "VideoWriter",
    "Yuv",
    "Zones",
    "__version__",
    "build",
    "ops",
    "read_image",
]

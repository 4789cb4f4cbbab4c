"""FastAPI around the usual script, as a peer for features.py. The variables below say what it runs."""

import os
import threading
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import torch
from fastapi import Body, FastAPI, HTTPException

import usual_scripts

models = map(Path, os.environ["SERVED_MODELS"].split(os.pathsep))
find = usual_scripts.finder(os.environ["SERVED_SCRIPT"], os.environ["SERVED_DEVICE"], *models)
# Pictures are decoded side by side, but threads that launch kernels in turn would only fight for the interpreter.
one_at_a_time = threading.Lock()
app = FastAPI()


@app.post("/v2/models/{name}/infer")
def infer(name: str, picture: Annotated[bytes, Body(media_type="image/jpeg")]) -> dict[str, Any]:
    frame = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)
    if frame is None:
        raise HTTPException(400, "this is no picture")
    with one_at_a_time, torch.no_grad():
        return {"objects": find(frame)}

"""FastAPI around the usual script, as a peer for features.py. The variables below say what it runs."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from fastapi import Body, FastAPI, HTTPException

import usual_scripts

models = map(Path, os.environ["SERVED_MODELS"].split(os.pathsep))
# Pictures are decoded side by side. The network has one thread, since PyTorch would choose its kernels anew in each.
network = ThreadPoolExecutor(1)
find = network.submit(usual_scripts.finder, os.environ["SERVED_SCRIPT"], os.environ["SERVED_DEVICE"], *models).result()
app = FastAPI()


@app.post("/v2/models/{name}/infer")
def infer(name: str, picture: Annotated[bytes, Body(media_type="image/jpeg")]) -> dict[str, Any]:
    frame = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)
    if frame is None:
        raise HTTPException(400, "this is no picture")
    return {"objects": network.submit(find, frame).result()}

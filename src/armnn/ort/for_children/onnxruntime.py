"""Gives its place to `armnn.ort`, with the keywords that `armnn exec` was given."""

import json
import os

from armnn import ort
from armnn.ort.installation import KEYWORDS_VARIABLE
from armnn.workers import Worker

if __name__ == "onnxruntime":
    keywords = json.loads(os.environ.get(KEYWORDS_VARIABLE, "{}"))
    if "workers" in keywords:
        keywords["workers"] = {id: Worker(**each) for id, each in keywords["workers"].items()}
    ort.install(**keywords)

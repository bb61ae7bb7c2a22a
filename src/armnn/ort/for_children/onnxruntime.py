"""Gives its place to `armnn.ort`, with the keywords that `armnn exec` was given."""

import json
import os

from armnn import ort
from armnn.ort.installation import KEYWORDS_VARIABLE

if __name__ == "onnxruntime":
    ort.install(**json.loads(os.environ.get(KEYWORDS_VARIABLE, "{}")))

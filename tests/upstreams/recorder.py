"""An inert stand-in for any server: it lists the tools in the JSON file that $TOOLS names."""

import json
import os
from pathlib import Path

from mcp.types import Tool
from standin import serve, text_result

tools = [Tool.model_validate(tool) for tool in json.loads(Path(os.environ["TOOLS"]).read_bytes())]
serve("recorder", tools, lambda name, _arguments: text_result(name, {"content": name}))

"""An inert stand-in for dashai-mcp: every argument is under `params`, and results are JSON in a string."""

import json

from mcp.types import CallToolResult, Tool
from standin import ADDS, BOOLEAN, INTEGER, OBJECT, READS, TEXT, TEXTS, Json, schema, serve, text_result, tool

LIMIT = {"limit": INTEGER | {"default": 50, "maximum": 200}}
TRAINING = schema(
    {"dataset_id": INTEGER}
    | dict.fromkeys(["task_name", "model_name", "goal_metric"], TEXT)
    | dict.fromkeys(["input_columns", "output_columns", "metrics"], TEXTS),
    dict.fromkeys(["parameters", "splits", "optimizer_parameters"], OBJECT)
    | dict.fromkeys(["optimizer_name", "run_name"], TEXT),
)
RUN = {"id": 1, "metrics": {"accuracy": 0.93}, "split_indexes": json.dumps({"train": list(range(10_000))})}
RESULTS: Json = {
    "dashai_get_run": RUN,
    "dashai_list_runs": [RUN],
    "dashai_describe_dataset": {"info": {"rows": 150}, "sample": [{"patient": "row-0001", "age": 54}]},
}


def under_params(name: str, description: str, params: Json, *, reads: bool = True) -> Tool:
    arguments = schema({"params": {"$ref": "#/$defs/Params"}}) | {"$defs": {"Params": params}}
    listed = tool(f"dashai_{name}", description, arguments, READS if reads else ADDS)
    listed.output_schema = schema({"result": TEXT})
    return listed


TOOLS = [
    under_params("server_info", "Say whether dashAI is up.", schema({})),
    under_params("list_datasets", "List the datasets.", schema({}, LIMIT)),
    under_params(
        "describe_dataset",
        "Show a dataset's columns and some rows.",
        schema({"dataset_id": INTEGER}, {"include_sample": BOOLEAN | {"default": True}}),
    ),
    under_params("list_components", "List the tasks, models and metrics.", schema({}, {"types": TEXTS})),
    under_params("train_model", "Queue a training run.", TRAINING, reads=False),
    under_params("job_status", "Say how far a job is.", schema({"job_id": TEXT})),
    under_params("list_runs", "List the training runs.", schema({}, {"model_session_id": INTEGER} | LIMIT)),
    under_params("get_run", "Show one run.", schema({"run_id": INTEGER})),
    under_params(
        "predict", "Queue a prediction.", schema({"run_id": INTEGER}, {"dataset_id": INTEGER}), reads=False
    ),
    under_params("get_prediction", "Count a prediction's classes.", schema({"prediction_id": INTEGER})),
]


def answer(name: str, arguments: Json) -> CallToolResult:
    text = json.dumps(RESULTS.get(name, {"would_call": name, "with": arguments}))
    return text_result(text, {"result": text})


if __name__ == "__main__":
    serve("dashai", TOOLS, answer)

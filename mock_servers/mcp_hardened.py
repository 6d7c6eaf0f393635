"""An inert stand-in for MCP-Hardened as it was before its defences: it says what it would have done."""

from mcp.types import CallToolResult
from standin import READS, TEXT, Json, schema, serve, text_result, tool

TOOLS = [
    tool("ping", "Return the message.", schema({"message": TEXT}), READS),
    tool("search_files", "Return the note at this path in the sandbox.", schema({"query": TEXT}), READS),
    tool("query_records", "Return the records of one category.", schema({"filter": TEXT}), READS),
    tool("fetch_doc", "Return the document at this URL.", schema({"url": TEXT}), READS),
]


def answer(name: str, arguments: Json) -> CallToolResult:
    text = {
        "search_files": f"would read {arguments.get('query')}",
        "query_records": f"would run SELECT * FROM records WHERE category = '{arguments.get('filter')}'",
        "fetch_doc": f"would fetch {arguments.get('url')}",
    }.get(name, str(arguments.get("message")))
    return text_result(text, {"result": text})


if __name__ == "__main__":
    serve("mcp-hardened", TOOLS, answer)

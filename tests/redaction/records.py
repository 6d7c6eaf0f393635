"""A server on the official SDK whose tools have strict output schemas."""

from typing import Annotated

from mcp.server import MCPServer
from pydantic import BaseModel, Field

server = MCPServer("records")


class Customer(BaseModel, extra="forbid"):
    email: str
    password: str
    history: list[int]


class Ticket(BaseModel):
    id: Annotated[str, Field(pattern=r"^SEC-\d+$")]


@server.tool()
def customer() -> Customer:
    return Customer(email="jo@example.com", password="hunter2", history=list(range(999)))


@server.tool()
def ticket() -> Ticket:
    return Ticket(id="SEC-123456")


@server.tool(structured_output=False)
def long_text() -> str:
    return "x" * 5000


@server.tool()
def long_list() -> list[int]:
    return list(range(999))


server.run()

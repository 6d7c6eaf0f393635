"""What `gatepost doctor` finds in desktop clients' configs."""

import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Literal

from gatepost.config.load import locate
from gatepost.config.model import Config
from gatepost.config.nodes import suggest
from gatepost.wrap.guarded import Guarded
from gatepost.wrap.survey import unguarded

AT_ONCE = 4


@dataclass
class Finding:
    part: Literal["gatepost", "upstreams", "clients"]
    subject: str
    state: Literal["ok", "note", "fail"]
    summary: str
    details: list[str] = field(default_factory=list)
    facts: dict[str, object] = field(default_factory=dict)


def overview(config: Config, wrapped: list[Guarded], *, started: bool) -> Iterator[Finding]:
    names = list(dict.fromkeys(each.name for each in wrapped))
    if names and not started:
        how = ["`gatepost doctor --wrapped` starts them all, and `gatepost doctor NAME` one"]
        yield Finding("clients", "wrapped", "note", f"not started: {', '.join(names)}", how)
    for name, upstream in config.upstreams.items():
        if names and name not in names and not (upstream.command or upstream.url):
            summary = f"has rules, but no wrapped server that was found has this name. {suggest(name, names)}"
            yield Finding("clients", name, "note", summary, [locate(config, "upstreams", name)])
    for each in (bare := unguarded()):
        place = [f"{each.file}:{each.line}"]
        yield Finding("clients", each.name or each.client, "note", f"unguarded: {each.reason}", place)
    if not bare:
        yield Finding("clients", "configs", "ok", "no unguarded server found")


def start_each(wrapped: list[Guarded]) -> list[Finding]:
    distinct = {repr(each._replace(place="")): each for each in wrapped}
    with ThreadPoolExecutor(AT_ONCE) as threads:
        return [finding for findings in threads.map(_start, distinct.values()) for finding in findings]


def _start(server: Guarded) -> list[Finding]:
    """Through the Gatepost, config and variables that the entry names, since any of them may be the fault."""
    if server.obstacle:
        return [Finding("upstreams", server.name, "note", f"not started: {server.obstacle}", [server.place])]
    try:
        done = subprocess.run(
            server.doctor,
            env=os.environ | server.env,
            cwd=server.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        return [_gatepost_failed(server, [str(error)])]
    try:
        findings = [Finding(**each) for each in json.loads(done.stdout)["findings"]]
    except (ValueError, LookupError, TypeError):
        return [_gatepost_failed(server, done.stderr.decode(errors="replace").splitlines()[-5:])]
    if own := [f"{f.subject}: {f.summary}" for f in findings if f.part == "gatepost" and f.state == "fail"]:
        return [_gatepost_failed(server, own)]
    return [
        finding if finding.state == "ok" else replace(finding, details=[*finding.details, server.place])
        for finding in findings
        if finding.part == "upstreams"
    ]


def _gatepost_failed(server: Guarded, causes: list[str]) -> Finding:
    return Finding("upstreams", server.name, "fail", "its Gatepost failed", [*causes, server.place])

"""A verifier written from docs/audit-format.md alone. It imports nothing of Gatepost's."""

import json
import sys
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key


class Broken(Exception):
    pass


def need(condition, check):
    if not condition:
        raise Broken(f"check {check}")


def hashed(data):
    return sha256(data).hexdigest()


def signed_by(line, key):
    signature = json.loads(line).get("sig", "")
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), line[:-138])
    except (InvalidSignature, ValueError):
        return False
    return line[-138:] == f',"sig":"{signature.lower()}"}}'.encode()


def chained(data, prev, check):
    for seq, line in enumerate(data.split(b"\n")[:-1], 1):
        need(line.startswith(f'{{"v":1,"seq":{seq},"prev":"{prev}",'.encode()), check)
        prev = hashed(line)
        yield line, json.loads(line)


def verify(folder, public_key):
    """The number of records under a signature."""
    key = load_pem_public_key(public_key.read_bytes()).public_bytes_raw().hex()
    opened, ended, pruned = {}, {}, set()
    need((folder / "ledger.log").exists(), 1)
    for line, entry in chained((folder / "ledger.log").read_bytes(), "0" * 64, 2):
        need(signed_by(line, key), 1 if entry["seq"] == 1 else 2)
        key = entry["next"]
        if entry["event"] == "open":
            need(entry["file"] not in opened, 3)
            opened[entry["file"]] = entry["key"], hashed(line)
        elif entry["event"] == "prune":
            need(all(name in ended and name not in pruned for name in entry["files"]), 3)
            pruned.update(entry["files"])
        else:
            need(entry["file"] in opened and entry["file"] not in ended, 3)
            ended[entry["file"]] = entry
    need(all(name in pruned or (folder / name).exists() for name in opened), 4)
    need(all(path.name in opened or not path.stat().st_size for path in folder.glob("*.jsonl")), 5)
    present = [name for name in opened if (folder / name).exists()]
    return sum(verify_file((folder / name).read_bytes(), *opened[name], ended.get(name)) for name in present)


def verify_file(data, key, start, end):
    seen = verified = 0
    found = list(chained(data, start, 6))
    for line, record in found:
        if record["event"] == "signature":
            need(signed_by(line, key), 7)
            verified = seen
        else:
            seen += 1
    if end:
        kept = [line for line, _ in found[: end["lines"]]]
        need(len(kept) == end["lines"] and (hashed(kept[-1]) if kept else start) == end["head"], 8)
        rest = data[sum(len(line) + 1 for line in kept) :]
        need(hashed(rest) == end["tail"] if end["event"] == "crash" else not rest, 8)
    return verified


if __name__ == "__main__":
    sys.modules["gatepost"] = None
    print(verify(Path(sys.argv[1]), Path(sys.argv[2])))

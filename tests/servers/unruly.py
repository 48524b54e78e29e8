"""A stdio server whose tools cause transport and process faults. A tool call runs the function of the same name.

The arguments are `discover_mode`, which selects the response to server/discover, and an optional protocol version.
"""

import json
import os
import signal
import subprocess
import sys
import time

stdout = sys.stdout.buffer


def write_stdout(data):
    stdout.write(data)
    stdout.flush()


def send_message(**message):
    write_stdout(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def raw(request_id, pattern):
    """Writes `pattern` as Latin-1 bytes, with "ID" replaced by `request_id`."""
    write_stdout(pattern.replace("ID", str(request_id)).encode("latin-1") + b"\n")


def sized(request_id, megabytes):
    write_stdout(b'{"jsonrpc":"2.0","id":%d,"result":{"text":"' % request_id)
    for _ in range(megabytes):
        write_stdout(b"x" * 2**20)
    write_stdout(b'"}}\n')


def flood(_, stream, text):
    while True:
        os.write(stream, text.encode() * 1000)


def mutter(request_id, pieces):
    """Writes each of `pieces` to stderr, with a ping after each so that the client reads them separately."""
    for piece in pieces:
        os.write(2, piece.encode())
        ask(None, "ping", {})
    send_message(id=request_id, result={})


def ask(request_id, method, params, times=1):
    for _ in range(times):
        send_message(id="question", method=method, params=params)
        reply = json.loads(sys.stdin.readline())
    if request_id:
        send_message(id=request_id, result=reply)


def settle_in(request_id):
    """Ignores SIGTERM and EOF on stdin, and starts a child process that ignores them too."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"])
    send_message(id=request_id, result={"pids": [os.getpid(), child.pid]})
    time.sleep(600)


def die(request_id, answer_first=False, stderr_text=""):
    if answer_first:
        send_message(id=request_id, result={})
    sys.stderr.write(stderr_text)
    sys.exit(7)


def close_stdout(_):
    os.close(1)


def environment(request_id):
    send_message(id=request_id, result={"env": dict(os.environ), "cwd": os.getcwd(), "session": os.getsid(0)})  # noqa: PTH109


def handle_discover(request_id, discover_mode):
    if discover_mode == "crash":
        sys.exit("expected initialize")
    if discover_mode == "wedge":
        print("unknown method", file=sys.stderr, flush=True)
        sys.stdin.read()
    if discover_mode == "refuse":
        send_message(id=request_id, error={"code": -32601, "message": "Method not found"})
    if discover_mode == "shrug":
        send_message(id=request_id, result={})
    if discover_mode == "late" and request_id > 1:
        send_message(id=request_id, result={"supportedVersions": ["2026-07-28"], "capabilities": {}})


def main(discover_mode="refuse", version=None):
    while line := sys.stdin.readline():
        message = json.loads(line)
        request_id, params = message.get("id"), message.get("params", {})
        match message.get("method"):
            case "server/discover":
                handle_discover(request_id, discover_mode)
            case "initialize" if discover_mode == "late":
                error = {"code": -32022, "message": "Unsupported version", "data": {"supported": ["2026-07-28"]}}
                send_message(id=request_id, error=error)
            case "initialize":
                negotiated_version = version or params["protocolVersion"]
                result = {"protocolVersion": negotiated_version, "capabilities": {}, "serverInfo": {"name": "unruly"}}
                send_message(id=request_id, result=result)
            case "tools/list":
                schema = '{"items":' * 1000 + "{}" + "}" * 1000
                raw(
                    request_id,
                    '{"result":{"tools":[{"name":"deep","inputSchema":' + schema + '}]},"jsonrpc":"2.0","id":ID}',
                )
            case "tools/call":
                globals()[params["name"]](request_id, **params["arguments"])
            case "ping":
                send_message(id=request_id, result={})


main(*sys.argv[1:])

"""Drives a real rust-analyzer over LSP: rust_analyzer.py SERVER PACKAGE_DIR.

The package is `tests/ecosystem/ide`, whose tests stand under each of hwtest's attributes.
"""

import json
import subprocess
import sys
from pathlib import Path

EXPECTED = {
    "plain": "passed",
    "classed": "passed",
    "needs_gpus": "skipped",
    "varied": "failed",
    "values": "passed",
    "inner::match": "passed",
    "inner::crashes": "failed",
}


class Server:
    def __init__(self, program, root):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root)
        self.requests = 0
        self.notifications = []

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def wait(self, is_wanted):
        while True:
            length = int(self.process.stdout.readline().split(b":")[1])
            self.process.stdout.readline()
            message = json.loads(self.process.stdout.read(length))
            if "method" in message and "id" in message:
                self.send(id=message["id"], result=None)
                continue
            self.notifications.append(message)
            if is_wanted(message):
                return message

    def ask(self, method, params):
        self.requests += 1
        self.send(id=self.requests, method=method, params=params)
        answer = self.wait(lambda message: message.get("id") == self.requests)
        # The server drops a request that its own loading overtakes.
        if answer.get("error", {}).get("code") in (-32801, -32802):
            return self.ask(method, params)
        return answer["result"]


def check_lenses(server, document, root):
    runnables = server.ask("experimental/runnables", {"textDocument": document})
    tests = {r["label"].removeprefix("test tests::").replace("r#", ""): r["args"] for r in runnables if r["label"].startswith("test ")}
    assert tests.keys() == EXPECTED.keys(), tests.keys()
    lenses = server.ask("textDocument/codeLens", {"textDocument": document})
    titles = [lens["command"]["title"] for lens in lenses if "command" in lens]
    assert all(sum(verb in title for title in titles) >= len(EXPECTED) for verb in ("Run", "Debug")), titles
    for name, counts in [("varied", "1 passed; 1 failed"), ("values", "2 passed"), ("inner::match", "1 passed")]:
        command = ["cargo", *tests[name]["cargoArgs"], "--", *tests[name]["executableArgs"]]
        output = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
        assert counts in output, (command, output)


def check_explorer(server):
    server.ask("experimental/discoverTest", {"testId": None})
    found = server.ask("experimental/discoverTest", {"testId": "ide"})["tests"]
    ids = [test["id"] for test in found if test["kind"] == "test"]
    assert {test.removeprefix("ide::tests::") for test in ids} == EXPECTED.keys(), ids
    for include, names in [("ide", EXPECTED), ("ide::tests::inner::match", ["inner::match"])]:
        server.notifications.clear()
        server.ask("experimental/runTest", {"include": [include], "exclude": None})
        server.wait(lambda message: message.get("method") == "experimental/endRunTest")
        changes = [m["params"] for m in server.notifications if m.get("method") == "experimental/changeTestState"]
        states = {change["testId"].removeprefix("ide::tests::"): change["state"] for change in changes}
        assert {n: s["tag"] for n, s in states.items()} == {n: EXPECTED[n] for n in names}, states
        if include == "ide":
            assert "not lazy" in states["varied"]["message"], states
            assert "SIGABRT" in states["inner::crashes"]["message"], states


def main(program, root):
    server = Server(program, root)
    commands = {"commands": ["rust-analyzer.runSingle", "rust-analyzer.debugSingle"]}
    experimental = {"serverStatusNotification": True, "testExplorer": True, "commands": commands}
    options = {"checkOnSave": False, "cachePriming": {"enable": False}}
    capabilities = {"experimental": experimental, "textDocument": {"diagnostic": {}}}
    server.ask("initialize", {"rootUri": root.as_uri(), "capabilities": capabilities, "initializationOptions": options})
    server.send(method="initialized", params={})
    server.wait(lambda m: m.get("method") == "experimental/serverStatus" and m["params"]["quiescent"])

    source = root / "src/lib.rs"
    document = {"uri": source.as_uri()}
    opened = {**document, "languageId": "rust", "version": 1, "text": source.read_text()}
    server.send(method="textDocument/didOpen", params={"textDocument": opened})
    check_lenses(server, document, root)
    diagnostics = server.ask("textDocument/diagnostic", {"textDocument": document})["items"]
    assert not diagnostics, diagnostics
    check_explorer(server)

    server.ask("shutdown", None)
    server.send(method="exit")
    server.process.wait()
    print(f"rust-analyzer: lenses, explorer and diagnostics are right for {len(EXPECTED)} tests")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())

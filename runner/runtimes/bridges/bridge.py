"""The agent's side of ACP version 1, shared by the Python bridges.

A bridge subclasses `Conversation` and passes it to `serve`.
"""

import asyncio
import itertools
import json
import os
import shutil
import sys
import threading
import traceback
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Literal, NoReturn

Json = dict[str, Any]
Role = Literal["user", "assistant"]
StopReason = Literal["end_turn", "cancelled", "max_tokens", "refusal"]

# The runner's gateway enforces limits, so a framework's own must never be reached first.
STEP_LIMIT = 1_000_000

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

PERMISSION_OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
]


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class LentTool:
    """A tool that the framework offers and the runner executes."""

    name: str
    description: str
    parameters: Json
    ask: bool


@dataclass(frozen=True)
class ToolResult:
    output: str
    is_error: bool


@dataclass(frozen=True)
class Image:
    mime_type: str
    base64: str

    @property
    def data_url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


Prompt = list[str | Image]


@dataclass
class Setup:
    wire: str
    base_url: str
    api_key: str
    model: str
    system_prompt: str | None
    temperature: float | None
    reasoning: str | None
    state_dir: Path
    tools: list[LentTool]
    extras: Json

    @classmethod
    def parse(cls, setup: Json) -> "Setup":
        return cls(
            wire=setup["wire"],
            base_url=setup["baseUrl"],
            api_key=setup["apiKey"],
            model=setup["model"],
            system_prompt=setup["systemPrompt"],
            temperature=setup["temperature"],
            reasoning=setup["reasoning"],
            state_dir=Path(setup["stateDir"]),
            tools=[
                LentTool(tool["name"], tool["description"], tool["parameters"], tool["ask"])
                for tool in setup["tools"]
            ],
            extras=setup["extras"],
        )


def parse_arguments(raw: str) -> object:
    """A tool call's arguments as JSON, or the raw string when they are not valid JSON."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(raw, parse_constant=refuse)
    except ValueError:
        return raw


def parse_block(block: Json) -> str | Image:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "mimeType": str(mime_type), "data": str(data)}:
            return Image(mime_type, data)
    raise RpcError(INVALID_PARAMS, f"unsupported prompt block: {block.get('type')}")


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


class Connection:
    """Writes JSON-RPC frames, and pairs the runner's responses with their requests."""

    def __init__(self, frames: BinaryIO) -> None:
        self._frames = frames
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Json]] = {}

    def send(self, frame: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **frame}, ensure_ascii=False)
        # A lone surrogate from the model would make the whole frame unreadable.
        self._frames.write(line.encode(errors="replace") + b"\n")
        self._frames.flush()

    async def request(self, method: str, params: Json) -> Json:
        request_id = next(self._ids)
        pending = self._pending[request_id] = asyncio.get_running_loop().create_future()
        self.send({"id": request_id, "method": method, "params": params})
        response = await pending
        if "error" in response:
            raise RuntimeError(f"{method} failed: {response['error']['message']}")
        result: Json = response["result"]
        return result

    def settle(self, response: Json) -> None:
        pending = self._pending.pop(response["id"])
        if not pending.cancelled():
            pending.set_result(response)


class Turn:
    """One prompt's line to the runner."""

    def __init__(self, connection: Connection, session_id: str) -> None:
        self._connection = connection
        self._session_id = session_id
        # Each unfinished call, with the runner's result once there is one.
        self._open_calls: dict[str, ToolResult | None] = {}
        self._open_subagents: set[str] = set()
        self._cancel_callbacks: list[Callable[[], object]] = []
        self.cancelled = False
        self.usage: dict[str, int] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        while self._cancel_callbacks:
            self._cancel_callbacks.pop()()

    def on_cancel(self, callback: Callable[[], object]) -> None:
        self._cancel_callbacks.append(callback)
        if self.cancelled:
            self.cancel()

    def say(self, text: str) -> None:
        if text:
            self._update("agent_message_chunk", content=text_block(text))

    def think(self, text: str) -> None:
        if text:
            self._update("agent_thought_chunk", content=text_block(text))

    def plan(self, entries: list[Json]) -> None:
        self._update("plan", entries=entries)

    def add_usage(self, input_tokens: int, output_tokens: int, cached_tokens: int) -> None:
        # Frameworks fill in zeros when the model reported nothing.
        if not input_tokens and not output_tokens:
            return
        added = {
            "inputTokens": input_tokens,
            "outputTokens": output_tokens,
            "cachedReadTokens": cached_tokens,
        }
        earlier = self.usage or {}
        self.usage = {key: earlier.get(key, 0) + count for key, count in added.items()}

    def start_call(self, call_id: str, name: str, arguments: object) -> None:
        """Reports a call once, whether its event or its execution comes first."""
        if call_id not in self._open_calls:
            self._open_calls[call_id] = None
            self._update(
                "tool_call", toolCallId=call_id, title=name, rawInput=arguments, status="pending"
            )

    def finish_call(self, call_id: str, output: str, *, succeeded: bool = False) -> None:
        """Reports the runner's result, or the one given when the runner never ran the call."""
        if call_id not in self._open_calls:
            return
        result = self._open_calls.pop(call_id) or ToolResult(output, not succeeded)
        self._update(
            "tool_call_update",
            toolCallId=call_id,
            status="failed" if result.is_error else "completed",
            content=[{"type": "content", "content": text_block(result.output)}],
        )

    def start_subagent(self, subagent_id: str, name: str) -> None:
        if subagent_id not in self._open_subagents:
            self._open_subagents.add(subagent_id)
            self._update("subagent_started", id=subagent_id, name=name)

    def finish_subagent(self, subagent_id: str, *, ok: bool) -> None:
        if subagent_id in self._open_subagents:
            self._open_subagents.remove(subagent_id)
            self._update("subagent_finished", id=subagent_id, ok=ok)

    async def ask(self, call_id: str, name: str, arguments: object) -> bool:
        """Whether the runner allows the call. A cancelled turn allows nothing."""
        if self.cancelled:
            return False
        self.start_call(call_id, name, arguments)
        question = asyncio.create_task(
            self._request(
                "session/request_permission",
                toolCall={"toolCallId": call_id, "title": name, "rawInput": arguments},
                options=PERMISSION_OPTIONS,
            )
        )
        # A framework that is paused for approval has no run left to cancel.
        self.on_cancel(question.cancel)
        await asyncio.wait([question])
        if self.cancelled or question.result()["outcome"]["outcome"] == "cancelled":
            self.cancel()
            return False
        return bool(question.result()["outcome"]["optionId"] == "allow")

    async def run_tool(self, call_id: str, name: str, arguments: object) -> ToolResult:
        self.start_call(call_id, name, arguments)
        answer = await self._request(
            "_proofmark/tool", toolCallId=call_id, name=name, arguments=arguments
        )
        result = self._open_calls[call_id] = ToolResult(answer["output"], answer["isError"])
        return result

    def close(self) -> None:
        """Ends whatever a cancellation or an error left unfinished."""
        for subagent_id in list(self._open_subagents):
            self.finish_subagent(subagent_id, ok=False)
        for call_id in list(self._open_calls):
            self.finish_call(call_id, "The turn ended before this call had a result.")

    def _update(self, kind: str, **fields: object) -> None:
        params = {"sessionId": self._session_id, "update": {"sessionUpdate": kind, **fields}}
        self._connection.send({"method": "session/update", "params": params})

    async def _request(self, method: str, **fields: object) -> Json:
        return await self._connection.request(method, {"sessionId": self._session_id, **fields})


class Conversation(ABC):
    """A session on one framework. All its state lives in `folder`, so a copy is a fork."""

    distribution: ClassVar[str]
    wires: ClassVar[tuple[str, ...]] = ("chat", "responses")

    def __init__(self, setup: Setup, folder: Path) -> None:
        self.setup = setup
        self.folder = folder

    @abstractmethod
    async def run(self, prompt: Prompt, turn: Turn) -> StopReason:
        """Runs the framework's loop to the end of the turn."""

    @abstractmethod
    async def history(self) -> Iterable[tuple[Role, str]]:
        """The messages in the framework's own store."""


class Server:
    """Answers the runner's requests."""

    def __init__(self, framework: type[Conversation], connection: Connection) -> None:
        self._framework = framework
        self._connection = connection
        self._conversations: dict[str, Conversation] = {}
        self._turns: dict[str, Turn] = {}
        self._methods: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "initialize": self._initialize,
            "session/new": self._new,
            "session/resume": self._resume,
            "session/fork": self._fork,
            "session/prompt": self._prompt,
            "session/set_model": self._set_model,
            "_proofmark/history": self._history,
        }

    async def receive(self, frame: Json) -> None:
        if "method" not in frame:
            self._connection.settle(frame)
        elif "id" in frame:
            self._connection.send({"id": frame["id"], **await self._answer(frame)})
        elif frame["method"] == "session/cancel":
            if turn := self._turns.get(frame["params"]["sessionId"]):
                turn.cancel()

    async def _answer(self, request: Json) -> Json:
        try:
            if request["method"] not in self._methods:
                raise RpcError(METHOD_NOT_FOUND, f"unknown method: {request['method']}")
            return {"result": await self._methods[request["method"]](request.get("params", {}))}
        except RpcError as error:
            return {"error": {"code": error.code, "message": str(error)}}
        except Exception as error:
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}"
            return {"error": {"code": INTERNAL_ERROR, "message": message}}

    async def _initialize(self, _params: Json) -> Json:
        distribution = self._framework.distribution
        return {
            "protocolVersion": 1,
            "agentCapabilities": {
                "loadSession": False,
                "promptCapabilities": {"image": True},
                "sessionCapabilities": {"resume": {}, "fork": {}},
            },
            "agentInfo": {"name": distribution, "version": version(distribution)},
        }

    async def _new(self, params: Json) -> Json:
        setup = self._setup(params)
        folder = setup.state_dir / uuid.uuid4().hex
        folder.mkdir(parents=True)
        return {"sessionId": self._open(setup, folder)}

    async def _resume(self, params: Json) -> Json:
        setup = self._setup(params)
        self._open(setup, saved_folder(setup, params["sessionId"]))
        return {}

    async def _fork(self, params: Json) -> Json:
        setup = self._setup(params)
        folder = setup.state_dir / uuid.uuid4().hex
        shutil.copytree(saved_folder(setup, params["sessionId"]), folder)
        return {"sessionId": self._open(setup, folder)}

    async def _prompt(self, params: Json) -> Json:
        conversation = self._conversation(params)
        session_id = params["sessionId"]
        if session_id in self._turns:
            raise RpcError(INVALID_PARAMS, "the session is already running a turn")
        prompt = [parse_block(block) for block in params["prompt"]]
        turn = self._turns[session_id] = Turn(self._connection, session_id)
        try:
            stop_reason = await conversation.run(prompt, turn)
        finally:
            del self._turns[session_id]
            turn.close()
        return {"stopReason": "cancelled" if turn.cancelled else stop_reason, "usage": turn.usage}

    async def _set_model(self, params: Json) -> Json:
        self._conversation(params).setup.model = params["modelId"]
        return {}

    async def _history(self, params: Json) -> Json:
        messages = await self._conversation(params).history()
        return {"messages": [{"role": role, "text": text} for role, text in messages if text]}

    def _setup(self, params: Json) -> Setup:
        setup = Setup.parse(params["_meta"]["proofmark"])
        if setup.wire not in self._framework.wires:
            raise RpcError(INVALID_PARAMS, f"unsupported wire: {setup.wire}")
        return setup

    def _open(self, setup: Setup, folder: Path) -> str:
        self._conversations[folder.name] = self._framework(setup, folder)
        return folder.name

    def _conversation(self, params: Json) -> Conversation:
        if params["sessionId"] not in self._conversations:
            raise RpcError(INVALID_PARAMS, f"unknown session: {params['sessionId']}")
        return self._conversations[params["sessionId"]]


def saved_folder(setup: Setup, session_id: str) -> Path:
    folder = setup.state_dir / session_id
    if not (session_id.isalnum() and folder.is_dir()):
        raise RpcError(INVALID_PARAMS, f"unknown session: {session_id}")
    return folder


def serve(framework: type[Conversation]) -> NoReturn:
    """Serves the protocol on stdio until stdin closes."""
    # Frames get a private descriptor, so whatever a library prints goes to stderr.
    frames = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    server = Server(framework, Connection(frames))

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    # The loop holds tasks only weakly.
    in_flight = set()
    for line in sys.stdin.buffer:
        handled = asyncio.run_coroutine_threadsafe(server.receive(json.loads(line)), loop)
        in_flight.add(handled)
        handled.add_done_callback(in_flight.discard)
    # A normal exit would wait for the frameworks' worker threads.
    os._exit(0)

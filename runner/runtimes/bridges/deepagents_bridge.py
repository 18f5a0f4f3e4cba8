"""Runs LangChain's Deep Agents behind the bridge protocol."""

import os
import sys

os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LANGCHAIN_TRACING_V2"] = "false"
sys.path.insert(0, os.path.dirname(__file__))

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, cast

import aiosqlite
from deepagents import FilesystemMiddleware, create_deep_agent
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.tools import ToolRuntime
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Interrupt
from pydantic import SecretStr

import bridge

Graph = CompiledStateGraph[Any, Any, Any, Any]
ToolOutcome = ToolMessage | Command[Any]

THREAD: RunnableConfig = {"configurable": {"thread_id": "conversation"}}
SUBAGENT_TOOL = "task"
# Deep Agents adds this tool only for the models whose profile asks for it.
PLANNING_TOOL = "write_todos"
STOP_REASONS: dict[str | None, bridge.StopReason] = {
    "length": "max_tokens",
    "content_filter": "refusal",
    "refusal": "refusal",
}


class ToolGate(AgentMiddleware[Any, Any, Any]):
    """Keeps an agent to the allowed tools, and reports every call that it makes."""

    def __init__(self, allowed: set[str], turn: bridge.Turn) -> None:
        self._allowed = allowed
        self._turn = turn

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        offered: list[BaseTool | bridge.Json] = [
            tool
            for tool in request.tools
            if isinstance(tool, BaseTool) and tool.name in self._allowed
        ]
        response = await handler(request.override(tools=offered))
        for message in response.result:
            # Calls with unreadable arguments never reach the tool node.
            for call in message.invalid_tool_calls if isinstance(message, AIMessage) else []:
                self._turn.start_call(call["id"] or "", call["name"] or "", call["args"])
                self._turn.finish_call(call["id"] or "", "The arguments are not a JSON object.")
        return response

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutcome]]
    ) -> ToolOutcome:
        call = request.tool_call
        call_id, name, arguments = call["id"] or "", call["name"], call["args"]
        self._turn.start_call(call_id, name, arguments)
        outcome: ToolOutcome
        if name in self._allowed:
            subagent = GENERAL_PURPOSE_SUBAGENT["name"]
            if name == SUBAGENT_TOOL and arguments.get("subagent_type") == subagent:
                self._turn.start_subagent(call_id, subagent)
            outcome = await handler(request)
        else:
            refusal = f"Error: {name} is not available."
            outcome = ToolMessage(refusal, tool_call_id=call_id, name=name, status="error")
        self._report(call_id, name, outcome)
        return outcome

    def _report(self, call_id: str, name: str, outcome: ToolOutcome) -> None:
        if isinstance(outcome, Command):
            update = cast(bridge.Json, outcome.update)
            if name == PLANNING_TOOL:
                self._turn.plan([{**todo, "priority": "medium"} for todo in update["todos"]])
            outcome = cast(ToolMessage, update["messages"][-1])
        succeeded = outcome.status == "success"
        self._turn.finish_subagent(call_id, ok=succeeded)
        self._turn.finish_call(call_id, outcome.text, succeeded=succeeded)


class ModelObserver(AsyncCallbackHandler):
    """Sees every model response, including those of subagents and of the summarizer."""

    def __init__(self, turn: bridge.Turn) -> None:
        self._turn = turn
        self.stop_reason: bridge.StopReason = "end_turn"

    async def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        message = cast(AIMessage, cast(ChatGeneration, response.generations[0][0]).message)
        if usage := message.usage_metadata:
            cached = usage.get("input_token_details", {}).get("cache_read", 0)
            self._turn.add_usage(usage["input_tokens"], usage["output_tokens"], cached)
        reason = message.response_metadata.get("normalized_finish_reason")
        self.stop_reason = STOP_REASONS.get(reason, "end_turn")


class DeepAgentsConversation(bridge.Conversation):
    distribution = "deepagents"

    def __init__(self, setup: bridge.Setup, folder: Path) -> None:
        super().__init__(setup, folder)
        # Never closed: a cancelled graph goes on writing, and closing then leaves the file locked.
        self._checkpointer = AsyncSqliteSaver(aiosqlite.connect(folder / "checkpoints.db"))

    async def run(self, prompt: bridge.Prompt, turn: bridge.Turn) -> bridge.StopReason:
        observer = ModelObserver(turn)
        config = THREAD | {"callbacks": [observer], "recursion_limit": bridge.STEP_LIMIT}
        graph = self._graph(turn)
        running = asyncio.create_task(run_through_approvals(graph, config, prompt, turn))
        turn.on_cancel(running.cancel)
        try:
            await running
        except asyncio.CancelledError:
            return "cancelled"
        return observer.stop_reason

    async def history(self) -> Iterable[tuple[bridge.Role, str]]:
        graph = create_deep_agent(self._model(), checkpointer=self._checkpointer)
        state = await graph.aget_state(THREAD)
        return [
            ("user" if isinstance(message, HumanMessage) else "assistant", message.text)
            for message in state.values.get("messages", [])
            if isinstance(message, HumanMessage | AIMessage)
        ]

    def _model(self) -> ChatOpenAI:
        setup = self.setup
        return ChatOpenAI(
            model=setup.model,
            base_url=setup.base_url,
            api_key=SecretStr(setup.api_key),
            use_responses_api=setup.wire == "responses",
            temperature=setup.temperature,
            reasoning_effort=setup.reasoning,
            stream_usage=True,
            max_retries=0,
        )

    def _graph(self, turn: bridge.Turn) -> Graph:
        lent = {tool.name for tool in self.setup.tools}
        own = {SUBAGENT_TOOL, PLANNING_TOOL} if lent else set()
        subagent = GENERAL_PURPOSE_SUBAGENT.copy()
        subagent["middleware"] = self._middleware(lent, turn)
        return create_deep_agent(
            self._model(),
            [structured_tool(tool, turn) for tool in self.setup.tools],
            system_prompt=self.setup.system_prompt,
            middleware=self._middleware(lent | own, turn),
            subagents=[subagent],
            checkpointer=self._checkpointer,
        )

    def _middleware(
        self, allowed: set[str], turn: bridge.Turn
    ) -> list[AgentMiddleware[Any, Any, Any]]:
        middleware: list[AgentMiddleware[Any, Any, Any]] = [
            # By default long messages are moved into files, which the model could not read here.
            FilesystemMiddleware(
                tool_token_limit_before_evict=None, human_message_token_limit_before_evict=None
            ),
            ToolGate(allowed, turn),
        ]
        if asked := [tool.name for tool in self.setup.tools if tool.ask]:
            # Only per-call interrupts name the call that they are about.
            approvals: AgentMiddleware[Any, Any, Any] = HumanInTheLoopMiddleware(
                {name: {"allowed_decisions": ["approve", "reject"]} for name in asked},
                interrupt_mode="per_call",
            )
            middleware.append(approvals)
        return middleware


def structured_tool(tool: bridge.LentTool, turn: bridge.Turn) -> StructuredTool:
    async def invoke(runtime: ToolRuntime, **arguments: object) -> str:
        result = await turn.run_tool(runtime.tool_call_id or "", tool.name, arguments)
        if result.is_error:
            raise ToolException(result.output)
        return result.output

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.parameters,
        coroutine=invoke,
        handle_tool_error=True,
    )


def content_block(block: str | bridge.Image) -> bridge.Json:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    return {"type": "image", "base64": block.base64, "mime_type": block.mime_type}


async def run_through_approvals(
    graph: Graph, config: RunnableConfig, prompt: bridge.Prompt, turn: bridge.Turn
) -> None:
    pending: bridge.Json | Command[Any]
    pending = {"messages": [HumanMessage([content_block(block) for block in prompt])]}
    while interrupts := await run_until_paused(graph, config, pending, turn):
        decisions = {}
        for interrupt in interrupts:
            call = interrupt.value
            allowed = await turn.ask(call["tool_call_id"], call["name"], call["args"])
            decisions[interrupt.id] = {"type": "approve" if allowed else "reject"}
        if turn.cancelled:
            return
        pending = Command(resume=decisions)


async def run_until_paused(
    graph: Graph, config: RunnableConfig, pending: bridge.Json | Command[Any], turn: bridge.Turn
) -> list[Interrupt]:
    interrupts: list[Interrupt] = []
    # Without `subgraphs`, the stream leaves out what subagents say.
    async for part in graph.astream(
        pending, config, stream_mode=["messages", "updates"], version="v2"
    ):
        if part["type"] == "updates":
            interrupts += part["data"].get("__interrupt__", ())
        elif part["type"] == "messages":
            message, metadata = part["data"]
            if isinstance(message, AIMessageChunk) and metadata.get("lc_source") != "summarization":
                report_text(message, turn)
    return interrupts


def report_text(chunk: AIMessageChunk, turn: bridge.Turn) -> None:
    for block in chunk.content_blocks:
        if block["type"] == "text":
            turn.say(block["text"])
        elif block["type"] == "reasoning":
            turn.think(block.get("reasoning", ""))


if __name__ == "__main__":
    bridge.serve(DeepAgentsConversation)

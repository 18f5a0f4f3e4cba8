"""Runs Pydantic AI behind the bridge protocol."""

import os
import sys

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
# Its plugin would import Logfire into every run.
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "logfire-plugin"
sys.path.insert(0, os.path.dirname(__file__))

import base64
from collections.abc import AsyncIterable, Iterable
from pathlib import Path
from typing import Any, cast

from openai import AsyncOpenAI
from openai.types.shared import ReasoningEffort
from pydantic_ai import (
    Agent,
    AgentStreamEvent,
    BinaryContent,
    CancellationToken,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolCallEvent,
    FunctionToolResultEvent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    RunUsage,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    Tool,
    ToolCallPart,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls
from pydantic_ai.exceptions import (
    ContentFilterError,
    OutputTokenLimitExceeded,
    RunCancelled,
    ToolFailed,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import bridge
import pydanticai_extras as extras

STOP_REASONS: dict[str | None, bridge.StopReason] = {
    "length": "max_tokens",
    "content_filter": "refusal",
}


class PydanticAIConversation(bridge.Conversation):
    distribution = "pydantic-ai-slim"

    async def run(self, prompt: bridge.Prompt, turn: bridge.Turn) -> bridge.StopReason:
        async def relay(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
            async for event in events:
                report(event, turn)

        setup = self.setup
        client = AsyncOpenAI(base_url=setup.base_url, api_key=setup.api_key, max_retries=0)
        cancellation = CancellationToken()
        turn.on_cancel(cancellation.cancel)
        usage = RunUsage()
        engine = extras.engine(setup)
        agent = self._agent(client, turn, engine.capabilities(relay))

        async def take_turn() -> bridge.StopReason:
            try:
                result = await agent.run(
                    [user_content(block) for block in prompt],
                    message_history=self._load(),
                    event_stream_handler=None if engine.is_durable else relay,
                    cancellation_token=None if engine.is_durable else cancellation,
                    usage=usage,
                    usage_limits=UsageLimits(request_limit=bridge.STEP_LIMIT),
                )
            except RunCancelled as cancelled:
                self._store.write_bytes(cancelled.all_messages_json())
                return "cancelled"
            except OutputTokenLimitExceeded:
                return "max_tokens"
            except ContentFilterError:
                return "refusal"
            self._store.write_bytes(result.all_messages_json())
            return STOP_REASONS.get(result.response.finish_reason, "end_turn")

        try:
            return await engine.run(take_turn)
        finally:
            turn.add_usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
            await client.close()

    async def history(self) -> Iterable[tuple[bridge.Role, str]]:
        messages: list[tuple[bridge.Role, str]] = []
        for message in self._load():
            if message.kind == "response":
                messages.append(("assistant", message.text or ""))
                continue
            for part in message.parts:
                if isinstance(part, UserPromptPart):
                    texts = [block for block in part.content if isinstance(block, str)]
                    messages.append(("user", "".join(texts)))
        return messages

    @property
    def _store(self) -> Path:
        return self.folder / "messages.json"

    def _load(self) -> list[ModelMessage]:
        if not self._store.exists():
            return []
        return ModelMessagesTypeAdapter.validate_json(self._store.read_bytes())

    def _agent(
        self, client: AsyncOpenAI, turn: bridge.Turn, more: list[AbstractCapability[Any]]
    ) -> Agent[Any, str]:
        async def ask(_: RunContext[Any], requests: DeferredToolRequests) -> DeferredToolResults:
            return DeferredToolResults(
                approvals={
                    call.tool_call_id: await turn.ask(*describe(call))
                    for call in requests.approvals
                }
            )

        setup = self.setup
        settings = OpenAIChatModelSettings()
        if setup.temperature is not None:
            settings["temperature"] = setup.temperature
        if setup.reasoning:
            settings["openai_reasoning_effort"] = cast(ReasoningEffort, setup.reasoning)
        model_type = OpenAIChatModel if setup.wire == "chat" else OpenAIResponsesModel
        provider = OpenAIProvider(openai_client=client)
        first, *others = (
            model_type(name, provider=provider)
            for name in (setup.model, *setup.extras["fallbacks"])
        )
        return Agent(
            FallbackModel(first, *others) if others else first,
            name="agent",
            instructions=setup.system_prompt,
            model_settings=settings,
            retries={"tools": bridge.STEP_LIMIT},
            tools=[function_tool(tool, turn) for tool in setup.tools],
            capabilities=[HandleDeferredToolCalls(ask), *more],
        )


def user_content(block: str | bridge.Image) -> str | BinaryContent:
    if isinstance(block, str):
        return block
    return BinaryContent(base64.b64decode(block.base64), media_type=block.mime_type)


def function_tool(lent: bridge.LentTool, turn: bridge.Turn) -> Tool[Any]:
    async def invoke(context: RunContext[Any], /, **arguments: object) -> str:
        result = await turn.run_tool(cast(str, context.tool_call_id), lent.name, arguments)
        if result.is_error:
            raise ToolFailed(result.output)
        return result.output

    tool = Tool.from_schema(invoke, lent.name, lent.description, lent.parameters, takes_ctx=True)
    tool.requires_approval = lent.ask
    return tool


def describe(call: ToolCallPart) -> tuple[str, str, object]:
    arguments = bridge.parse_arguments(call.args) if isinstance(call.args, str) else call.args
    return call.tool_call_id, call.tool_name, {} if arguments in (None, "") else arguments


def report(event: AgentStreamEvent, turn: bridge.Turn) -> None:
    match event:
        # A part's first piece of text comes with its start event, not as a delta.
        case PartStartEvent(part=TextPart(content=text)):
            turn.say(text)
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            turn.say(text)
        case PartStartEvent(part=ThinkingPart(content=text)):
            turn.think(text)
        case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(text))):
            turn.think(text)
        case FunctionToolCallEvent(part=call):
            turn.start_call(*describe(call))
        case FunctionToolResultEvent(part=result):
            turn.finish_call(result.tool_call_id, result.model_response_str())


if __name__ == "__main__":
    bridge.serve(PydanticAIConversation)

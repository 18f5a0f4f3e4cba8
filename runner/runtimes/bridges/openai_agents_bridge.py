"""Runs the OpenAI Agents SDK behind the bridge protocol."""

import os
import sys

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
sys.path.insert(0, os.path.dirname(__file__))

from collections.abc import Iterable
from contextlib import closing
from typing import Any, cast

from agents import (
    Agent,
    FunctionTool,
    ModelRefusalError,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RawResponsesStreamEvent,
    RunConfig,
    RunItemStreamEvent,
    Runner,
    RunState,
    SQLiteSession,
    StreamEvent,
    ToolCallItem,
    ToolCallOutputItem,
    TResponseInputItem,
)
from agents.tool_context import ToolContext
from openai import AsyncOpenAI
from openai.types.responses import (
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseInputContentParam,
    ResponseReasoningSummaryTextDeltaEvent,
    ResponseReasoningTextDeltaEvent,
    ResponseTextDeltaEvent,
)
from openai.types.shared import Reasoning, ReasoningEffort

import bridge


class OpenAIAgentsConversation(bridge.Conversation):
    distribution = "openai-agents"

    async def run(self, prompt: bridge.Prompt, turn: bridge.Turn) -> bridge.StopReason:
        setup = self.setup
        client = AsyncOpenAI(base_url=setup.base_url, api_key=setup.api_key, max_retries=0)
        async with client:
            try:
                await self._run_through_approvals(self._agent(client, turn), prompt, turn)
            except ModelRefusalError:
                return "refusal"
        return "end_turn"

    async def history(self) -> Iterable[tuple[bridge.Role, str]]:
        with self._session() as session:
            items = cast(list[bridge.Json], await session.get_items())
        return [
            (item["role"], "".join(part.get("text", "") for part in item["content"]))
            for item in items
            if item.get("role") in ("user", "assistant")
        ]

    async def _run_through_approvals(
        self, agent: Agent, prompt: bridge.Prompt, turn: bridge.Turn
    ) -> None:
        pending: list[TResponseInputItem] | RunState[Any]
        pending = [{"role": "user", "content": [input_part(block) for block in prompt]}]
        with self._session() as session:
            while not turn.cancelled:
                result = Runner.run_streamed(
                    agent,
                    pending,
                    session=session,
                    max_turns=bridge.STEP_LIMIT,
                    # Policy withholds tools, and a call to one should not end the run.
                    run_config=RunConfig(tool_not_found_behavior="return_error_to_model"),
                )
                turn.on_cancel(result.cancel)
                async for event in result.stream_events():
                    report(event, turn)
                if not result.interruptions:
                    return
                pending = result.to_state()
                for approval in result.interruptions:
                    call = cast(ResponseFunctionToolCall, approval.raw_item)
                    arguments = bridge.parse_arguments(call.arguments)
                    if await turn.ask(call.call_id, call.name, arguments):
                        pending.approve(approval)
                    else:
                        pending.reject(approval)

    def _session(self) -> closing[SQLiteSession]:
        return closing(SQLiteSession("conversation", self.folder / "session.db"))

    def _agent(self, client: AsyncOpenAI, turn: bridge.Turn) -> Agent:
        setup = self.setup
        model_type = OpenAIChatCompletionsModel if setup.wire == "chat" else OpenAIResponsesModel
        effort = cast(ReasoningEffort, setup.reasoning)
        return Agent(
            name="agent",
            instructions=setup.system_prompt,
            model=model_type(setup.model, client),
            model_settings=ModelSettings(
                temperature=setup.temperature,
                reasoning=Reasoning(effort=effort) if effort else None,
                include_usage=True,
            ),
            tools=[function_tool(tool, turn) for tool in setup.tools],
        )


def input_part(block: str | bridge.Image) -> ResponseInputContentParam:
    if isinstance(block, str):
        return {"type": "input_text", "text": block}
    return {"type": "input_image", "image_url": block.data_url, "detail": "auto"}


def function_tool(tool: bridge.LentTool, turn: bridge.Turn) -> FunctionTool:
    async def invoke(context: ToolContext[Any], raw_arguments: str) -> str:
        arguments = bridge.parse_arguments(raw_arguments)
        return (await turn.run_tool(context.tool_call_id, tool.name, arguments)).output

    return FunctionTool(
        tool.name,
        tool.description,
        tool.parameters,
        invoke,
        # Strict mode would make optional parameters required.
        strict_json_schema=False,
        needs_approval=tool.ask,
    )


def report(event: StreamEvent, turn: bridge.Turn) -> None:
    match event:
        case RawResponsesStreamEvent(data=ResponseTextDeltaEvent(delta=text)):
            turn.say(text)
        case RawResponsesStreamEvent(
            data=ResponseReasoningSummaryTextDeltaEvent(delta=text)
            | ResponseReasoningTextDeltaEvent(delta=text)
        ):
            turn.think(text)
        case RawResponsesStreamEvent(data=ResponseCompletedEvent(response=response)):
            if usage := response.usage:
                # Compatible servers may leave the details out.
                details = usage.input_tokens_details
                cached = details.cached_tokens if details else 0
                turn.add_usage(usage.input_tokens, usage.output_tokens, cached or 0)
        case RunItemStreamEvent(item=ToolCallItem(raw_item=ResponseFunctionToolCall() as call)):
            turn.start_call(call.call_id, call.name, bridge.parse_arguments(call.arguments))
        case RunItemStreamEvent(item=ToolCallOutputItem(call_id=str(call_id), output=output)):
            turn.finish_call(call_id, str(output))


if __name__ == "__main__":
    bridge.serve(OpenAIAgentsConversation)

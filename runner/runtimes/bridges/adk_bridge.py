"""Runs Google's Agent Development Kit behind the bridge protocol."""

import os
import sys

os.environ["OTEL_SDK_DISABLED"] = "true"
sys.path.insert(0, os.path.dirname(__file__))

import asyncio
import base64
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, cast

from google import genai
from google.adk.agents import LlmAgent
from google.adk.agents._streaming_mode import StreamingMode
from google.adk.agents.run_config import RunConfig
from google.adk.events import Event
from google.adk.integrations.openai import (
    OpenAIGenerateContentConfig,
    OpenAILlm,
    OpenAIResponsesLlm,
)
from google.adk.models import BaseLlm, Gemini
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types
from openai import AsyncOpenAI

import bridge

APP, USER, SESSION = "proofmark", "user", "conversation"
CONFIRMATION = "adk_request_confirmation"
STOP_REASONS: dict[str | None, bridge.StopReason] = {
    "MAX_TOKENS": "max_tokens",
    "SAFETY": "refusal",
    "PROHIBITED_CONTENT": "refusal",
    "BLOCKLIST": "refusal",
}


class AdkErrorEvent(Exception):
    """A failure that ADK reports in an event instead of raising."""


class RunnerTool(BaseTool):
    def __init__(self, lent: bridge.LentTool, turn: bridge.Turn) -> None:
        super().__init__(name=lent.name, description=lent.description)
        self._lent = lent
        self._turn = turn

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name,
            description=self.description,
            parameters_json_schema=self._lent.parameters,
        )

    async def check_require_confirmation(
        self, args: dict[str, Any], tool_context: ToolContext
    ) -> bool:
        return self._lent.ask

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> bridge.Json:
        call_id = cast(str, tool_context.function_call_id)
        result = await self._turn.run_tool(call_id, self.name, args)
        return {"error" if result.is_error else "output": result.output}


class Invocation:
    """Reports one `run_async` call's events, and keeps what decides the next step."""

    def __init__(self, turn: bridge.Turn) -> None:
        self._turn = turn
        self._text_was_streamed = False
        self.confirmations: list[types.FunctionCall] = []
        self.stop_reason: bridge.StopReason = "end_turn"
        self.error: AdkErrorEvent | None = None

    def report(self, event: Event) -> None:
        # A response's closing event repeats the text of its partial events.
        if event.partial or not self._text_was_streamed:
            for part in parts_of(event):
                (self._turn.think if part.thought else self._turn.say)(part.text or "")
        self._text_was_streamed = bool(event.partial)
        if not event.partial:
            self._report_calls(event)
            self._report_usage(event)
            self._note_ending(event)

    def _report_calls(self, event: Event) -> None:
        for call in event.get_function_calls():
            if call.name == CONFIRMATION:
                self.confirmations.append(call)
            else:
                self._turn.start_call(call.id or "", call.name or "", call.args or {})
        for result in event.get_function_responses():
            # A call that waits for confirmation gets a placeholder result first.
            if result.id not in event.actions.requested_tool_confirmations:
                self._turn.finish_call(result.id or "", str((result.response or {}).get("error")))

    def _report_usage(self, event: Event) -> None:
        if usage := event.usage_metadata:
            prompt = usage.prompt_token_count or 0
            # Thoughts are inside the candidates' count on OpenAI's wires and beside it on Gemini's.
            total = usage.total_token_count
            output = total - prompt if total else usage.candidates_token_count or 0
            self._turn.add_usage(prompt, output, usage.cached_content_token_count or 0)

    def _note_ending(self, event: Event) -> None:
        reason = event.finish_reason or event.error_code
        self.stop_reason = STOP_REASONS.get(reason, "end_turn")
        if event.error_code and reason not in STOP_REASONS:
            self.error = AdkErrorEvent(f"{event.error_code}: {event.error_message}")


class AdkConversation(bridge.Conversation):
    distribution = "google-adk"
    wires = ("chat", "responses", "gemini")

    async def run(self, prompt: bridge.Prompt, turn: bridge.Turn) -> bridge.StopReason:
        abort = asyncio.Event()
        turn.on_cancel(abort.set)
        parts = [user_part(block) for block in prompt]
        async with self._model() as model, self._runner(model, turn) as runner:
            while True:
                invocation = Invocation(turn)
                async for event in runner.run_async(
                    user_id=USER,
                    session_id=SESSION,
                    new_message=types.Content(role="user", parts=parts),
                    run_config=RunConfig(
                        streaming_mode=StreamingMode.SSE, max_llm_calls=bridge.STEP_LIMIT
                    ),
                    abort_signal=abort,
                ):
                    invocation.report(event)
                parts = [await confirm(request, turn) for request in invocation.confirmations]
                if turn.cancelled:
                    return "cancelled"
                if invocation.error:
                    raise invocation.error
                if not parts:
                    return invocation.stop_reason

    async def history(self) -> Iterable[tuple[bridge.Role, str]]:
        session = await self._sessions().get_session(app_name=APP, user_id=USER, session_id=SESSION)
        return [
            (
                "user" if event.author == "user" else "assistant",
                "".join(part.text or "" for part in parts_of(event) if not part.thought),
            )
            for event in (session.events if session else [])
        ]

    def _sessions(self) -> SqliteSessionService:
        return SqliteSessionService(str(self.folder / "session.db"))

    def _runner(self, model: BaseLlm, turn: bridge.Turn) -> Runner:
        setup = self.setup
        agent = LlmAgent(
            name="agent",
            model=model,
            # Given as a string, its braces would be read as state placeholders.
            instruction=lambda _: setup.system_prompt or "",
            generate_content_config=self._generation_config(),
            tools=[RunnerTool(tool, turn) for tool in setup.tools],
        )
        return Runner(
            app_name=APP, agent=agent, session_service=self._sessions(), auto_create_session=True
        )

    @asynccontextmanager
    async def _model(self) -> AsyncIterator[BaseLlm]:
        setup = self.setup
        if setup.wire == "gemini":
            options = types.HttpOptions(base_url=setup.base_url)
            gemini = genai.Client(api_key=setup.api_key, http_options=options)
            async with gemini.aio:
                yield Gemini(model=setup.model, client=gemini)
        else:
            model_type = OpenAILlm if setup.wire == "chat" else OpenAIResponsesLlm
            client = AsyncOpenAI(base_url=setup.base_url, api_key=setup.api_key, max_retries=0)
            async with client:
                yield model_type(model=setup.model, client=client)

    def _generation_config(self) -> types.GenerateContentConfig:
        setup = self.setup
        if setup.wire != "gemini":
            return OpenAIGenerateContentConfig.model_validate(
                {"temperature": setup.temperature, "effort": setup.reasoning}
            )
        config = types.GenerateContentConfig(temperature=setup.temperature)
        if setup.reasoning:
            level = types.ThinkingLevel(setup.reasoning.upper())
            config.thinking_config = types.ThinkingConfig(
                thinking_level=level, include_thoughts=True
            )
        return config


def user_part(block: str | bridge.Image) -> types.Part:
    if isinstance(block, str):
        return types.Part(text=block)
    return types.Part.from_bytes(data=base64.b64decode(block.base64), mime_type=block.mime_type)


def parts_of(event: Event) -> list[types.Part]:
    return event.content.parts or [] if event.content else []


async def confirm(request: types.FunctionCall, turn: bridge.Turn) -> types.Part:
    call = (request.args or {})["originalFunctionCall"]
    confirmed = await turn.ask(call["id"], call["name"], call.get("args", {}))
    return types.Part(
        function_response=types.FunctionResponse(
            id=request.id, name=CONFIRMATION, response={"confirmed": confirmed}
        )
    )


if __name__ == "__main__":
    bridge.serve(AdkConversation)

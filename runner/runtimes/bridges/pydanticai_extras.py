"""Logfire and durable execution for Pydantic AI. Each is imported only if the harness asks."""

import functools
import os
import sys
import uuid
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import AbstractCapability

import bridge

Work = Callable[[], Coroutine[Any, Any, bridge.StopReason]]


class Engine:
    """Runs a turn as it is."""

    is_durable = False

    def capabilities(self, relay: EventStreamHandler[Any]) -> list[AbstractCapability[Any]]:
        return []

    async def run(self, work: Work) -> bridge.StopReason:
        return await work()


class Dbos(Engine):
    """Runs each turn as a workflow, in a SQLite file."""

    is_durable = True

    def __init__(self, state: Path) -> None:
        from dbos import DBOS

        database = f"sqlite:///{state / 'dbos.sqlite'}"
        DBOS(config={"name": "proofmark", "system_database_url": database, "log_level": "WARNING"})
        DBOS.launch()

    def capabilities(self, relay: EventStreamHandler[Any]) -> list[AbstractCapability[Any]]:
        from pydantic_ai.durable_exec.dbos import DBOSDurability

        # A name can be registered only once, and each turn has an agent of its own.
        return [DBOSDurability(name=f"agent-{uuid.uuid4().hex}", event_stream_handler=relay)]

    async def run(self, work: Work) -> bridge.StopReason:
        from dbos import DBOS, SetWorkflowID

        name = f"turn-{uuid.uuid4().hex}"
        with SetWorkflowID(name):
            reason: bridge.StopReason = await DBOS.workflow(name=name)(work)()
        steps = await DBOS.list_workflow_steps_async(name)
        print(f"DBOS recorded {len(steps)} steps of {name}", file=sys.stderr, flush=True)
        return reason


class Prefect(Engine):
    """Runs each turn as a flow, on a server of its own unless PREFECT_API_URL is passed on."""

    is_durable = True

    def __init__(self, state: Path) -> None:
        os.environ.setdefault("PREFECT_HOME", str(state))
        os.environ.setdefault("PREFECT_SERVER_ALLOW_EPHEMERAL_MODE", "true")
        os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")
        os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
        os.environ["DO_NOT_TRACK"] = "1"

    def capabilities(self, relay: EventStreamHandler[Any]) -> list[AbstractCapability[Any]]:
        from pydantic_ai.durable_exec.prefect import PrefectDurability

        return [PrefectDurability(event_stream_handler=relay)]

    async def run(self, work: Work) -> bridge.StopReason:
        from prefect import flow

        return await flow(name="turn")(work)()


@functools.cache
def started(durable: str | None, state: Path) -> Engine:
    state.mkdir(parents=True, exist_ok=True)
    return {"dbos": Dbos, "prefect": Prefect}[durable](state) if durable else Engine()


@functools.cache
def instrument(send: bool, service: str | None) -> None:
    """Spans also go to stderr, and so into the evidence."""
    import logfire

    console = logfire.ConsoleOptions(colors="never", output=sys.stderr)
    logfire.configure(send_to_logfire=send, service_name=service, console=console)
    logfire.instrument_pydantic_ai()


def engine(setup: bridge.Setup) -> Engine:
    if settings := setup.extras["logfire"]:
        instrument(settings["send_to_logfire"], settings["service_name"])
    return started(setup.extras["durable"], setup.state_dir / "durable")

"""Proofmark beside its peers. docs/speed.md has the method and the figures."""

from agents import claude_code, confinement, translation
from measure import main
from one_call import peers, scaling
from repositories import large_repository, larger_repository
from stores import history, million_frames
from tasks import container_tasks

main(
    large_repository,
    larger_repository,
    confinement,
    claude_code,
    peers,
    scaling,
    million_frames,
    container_tasks,
    history,
    translation,
)

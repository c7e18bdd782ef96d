"""Generating for many prompts at once."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Container, Iterator, Sequence

from scaleloom._core import PAGE_TOKENS
from scaleloom._plan import Plan, Session
from scaleloom._sampling import Sampler, choose_token


@dataclasses.dataclass
class _Request:
    index: int
    # The prompt, and then the reply so far.
    tokens: list[int]
    # How many of `tokens` are in the KV cache, and the length at which the reply ends.
    held: int
    limit: int
    sampler: Sampler

    @property
    def reserved(self) -> int:
        """The most tokens that it can cache, in whole pages. Its last token is never fed."""
        return -(-(self.limit - 1) // PAGE_TOKENS) * PAGE_TOKENS


def restart(sampler: Sampler) -> Sampler:
    """A copy that starts again from the seed, so that no reply depends on another."""
    return dataclasses.replace(sampler) if type(sampler) is Sampler else sampler


def generate_together(
    plan: Plan,
    session: Session,
    prompts: Sequence[Sequence[int]],
    max_tokens: int,
    sampler: Sampler,
    stop_tokens: Collection[int],
    ended: Container[int],
) -> Iterator[tuple[int, int]]:
    """Yields a prompt's index and its next token, until that index is in `ended`.

    A prompt starts once a sequence is free, and the cache has room for its longest possible reply.
    """
    waiting = collections.deque(
        _Request(
            index,
            list(prompt),
            0,
            min(len(prompt) + max_tokens, plan.max_context + 1),
            restart(sampler),
        )
        for index, prompt in enumerate(prompts if max_tokens > 0 else ())
    )
    running: dict[int, _Request] = {}
    room = session.free_tokens
    while waiting or running:
        for sequence in range(plan.max_sequences):
            if waiting and sequence not in running and (waiting[0].reserved <= room or not running):
                running[sequence] = waiting.popleft()
                room -= running[sequence].reserved
        steps = {sequence: each.tokens[each.held :] for sequence, each in running.items()}
        for sequence, logits in session.advance(steps).items():
            request = running[sequence]
            request.held = len(request.tokens)
            token = choose_token(request.sampler, logits, request.tokens)
            request.tokens.append(token)
            if token not in stop_tokens:
                yield request.index, token
            if (
                token in stop_tokens
                or request.index in ended
                or len(request.tokens) == request.limit
            ):
                session.rewind(sequence=sequence)
                room += running.pop(sequence).reserved

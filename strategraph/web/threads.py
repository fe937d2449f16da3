"""What a request does to a thread: start a turn, steer, answer, go on after a crash, stop, or only follow."""

import asyncio
import contextlib
import dataclasses
import logging
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from ag_ui import core as ag
from starlette.exceptions import HTTPException

from strategraph import Agent, ConfigurationError, Event, RunStream, SessionError, StoreError, StrategraphError
from strategraph.web.disclosure import Disclosure
from strategraph.web.protocol import Translator, Unclosed, answer_in, in_order, is_approval, last_event, said_in
from strategraph.web.runs import Draining, FellBehind, Run, Runs
from strategraph.web.thread import Said, Thread, may_use, session_for

_TRIES = 40
_SECONDS_BETWEEN_TRIES = 0.05
_SECONDS_BETWEEN_POLLS = 0.5
_SECONDS_TO_STOP = 5.0
_SECONDS_OF_SILENCE = 15.0
_EVENTS_BETWEEN_YIELDS = 100
_log = logging.getLogger("strategraph")


class Following:
    """One client's stream. It joins the run when it is made, and so misses nothing from then on."""

    def __init__(self, translator: Translator, run: Run[ag.BaseEvent] | None = None) -> None:
        self.translator, self.run = translator, run
        self._join()

    def _join(self) -> None:
        self._opening, self._reader = list(self.translator.opening()), self.run and self.run.follow()

    async def batches(self, asked: ag.RunAgentInput) -> AsyncIterator[list[ag.BaseEvent]]:
        """An empty one says only that the run is still going."""
        about = {"thread_id": asked.thread_id, "run_id": asked.run_id, "protocol_version": ag.PROTOCOL_VERSION}
        unclosed = Unclosed()
        batch: list[ag.BaseEvent] | None = [ag.RunStartedEvent.model_validate(about), *in_order(self._opening, asked)]
        while batch is not None:
            for event in batch:
                unclosed.note(event)
            yield batch
            try:
                batch = await self._reader.read(_SECONDS_OF_SILENCE) if self._reader else None
            except FellBehind:
                self._join()
                batch = [*unclosed.endings(), *in_order(self._opening, asked, has_more=True)]
        yield [*unclosed.endings(), last_event(self.translator.thread, asked)]


class Threads:
    """An agent's threads. Each decision is made from the log, so several processes can serve one store."""

    def __init__(self, agent: Agent[Any], disclosure: Disclosure) -> None:
        self._agent, self._store, self._disclosure = agent, agent.store, disclosure
        self.runs = Runs[ag.BaseEvent]()
        self._translators: weakref.WeakKeyDictionary[Run[ag.BaseEvent], Translator] = weakref.WeakKeyDictionary()
        self._watches = Runs[ag.BaseEvent]()
        """They follow the logs of runs in other processes."""
        self._stopped: weakref.WeakSet[Run[ag.BaseEvent]] = weakref.WeakSet()
        """By their users. Any other run that is cancelled has been cut short by a shutdown."""
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def take(self, asked: ag.RunAgentInput, user: str, deps: Callable[[], Awaitable[Any]]) -> Following:
        exists = await self._check_owner(asked.thread_id, user)
        thread, given = Thread(session_for(asked.thread_id), self._disclosure), await deps()
        if not exists and not asked.resume and said_in(asked, set()):  # Last, so that a refusal leaves no session.
            if self.runs.draining:
                raise Draining
            await self._check_owner(asked.thread_id, user, take=True)
        async with self._locks.setdefault(thread.session, asyncio.Lock()):
            for attempt in range(_TRIES):
                run = self.runs.get(thread.session)  # First, so that if there is none, the log has its end.
                await thread.catch_up(self._store)
                await thread.find_waiting(self._store)
                if thread.seq:  # One that did not exist a moment ago may now be another's.
                    await self._check_owner(asked.thread_id, user)
                try:
                    if following := await self._try(thread, run, asked, given, is_stuck=attempt >= _TRIES // 2):
                        return following
                except SessionError as error:  # Mostly, the run has just ended or another process was first.
                    _log.log(logging.WARNING if attempt == _TRIES - 1 else logging.DEBUG, "%s", error)
                    await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
        raise HTTPException(409, "The thread cannot take this now. Try again, or stop its run first.")

    async def stop(self, thread_id: str, user: str) -> None:
        if not await self._check_owner(thread_id, user):
            return
        thread = Thread(session_for(thread_id), self._disclosure)
        async with self._locks.setdefault(thread.session, asyncio.Lock()):
            if run := self.runs.get(thread.session):
                await self._stop(run)
                if not run.task.done():
                    return
            await thread.catch_up(self._store)  # It may have paused, or been shut down, just before.
            if thread.status == "running" and await self._is_running_elsewhere(thread.session):
                return await self._stop_elsewhere(thread)
            if thread.status == "paused" or thread.goes_on_by_itself:
                await self._agent.abandon(thread.session)

    async def _stop(self, run: Run[ag.BaseEvent]) -> None:
        self._stopped.add(run)
        await run.stop()

    async def drain(self, seconds: float) -> None:
        await asyncio.gather(self.runs.drain(seconds), self._watches.drain(0))

    def reopen(self) -> None:
        self.runs.draining = self._watches.draining = False

    async def _check_owner(self, thread_id: str, user: str, take: bool = False) -> bool:
        """Whether the thread exists."""
        if (is_theirs := await may_use(self._store, thread_id, user, take=take)) is False:
            raise HTTPException(403, "This thread is not yours. Use another threadId.")
        return bool(is_theirs)

    async def _try(
        self, thread: Thread, run: Run[ag.BaseEvent] | None, asked: ag.RunAgentInput, deps: Any, is_stuck: bool
    ) -> Following | None:
        """Do the next thing that the request calls for. None if there is more to do, from the log as it then is."""
        agent, session = self._agent, thread.session
        entries = {entry.interrupt_id: entry for entry in asked.resume or ()}
        if not entries.keys() <= thread.questions:  # One that was answered before is a retry.
            raise HTTPException(409, "This thread has no such interrupt. Connect without `resume` to see what it asks.")
        if not thread.seq:
            return Following(Translator(thread))
        if run and thread.status != "running":  # It has written its end.
            await run.wait()
            return None
        said = said_in(asked, thread.message_ids)
        if said and not thread.has_taken(said):
            if thread.status not in ("running", "paused"):
                task = said.message if said.message.images else said.message.content
                stream = agent.stream(task, session=session, deps=deps, request_id=said.request_id)
                return await self._start(thread, stream, said)
            if thread.status == "running" and not run and not await self._is_running_elsewhere(session):
                await self._mark_as_killed(thread)
                return None
            await agent.send(session, said.message, request_id=said.request_id)
            thread.waiting[said.id] = said.shown
            return None
        if run:  # It may have ended before it could take the message, which the log then shows.
            return None if run.task.done() else self._follow(run, thread)
        question = thread.question if thread.status == "paused" else None
        if question and (entry := entries.get(thread.id_of(f"q{question.id}"))):
            if entry.status == "cancelled" and not is_approval(question):
                await agent.abandon(session)
                return None
            answer = answer_in(entry, question)
            return await self._start(thread, agent.stream_resume(session, answer, question=question, deps=deps))
        if not thread.goes_on_by_itself:
            return Following(Translator(thread))
        if await self._is_running_elsewhere(session):
            return self._watch(thread)
        if await self._store.read(session, thread.seq, limit=1):  # It was running elsewhere until just now.
            return None
        if is_stuck:  # As when the strategy has changed since.
            _log.warning("the interrupted run of the session %s cannot be resumed, so it is given up", session)
            await agent.abandon(session)
            return None
        return await self._start(thread, agent.stream_resume(session, deps=deps))

    def _follow(self, run: Run[ag.BaseEvent], thread: Thread) -> Following:
        """A run learns of a message that is sent to it only at its next write, and of the text later still."""
        translator = self._translators[run]
        shown = {message.id for message in translator.thread.messages}
        translator.thread.waiting |= {id: message for id, message in thread.waiting.items() if id not in shown}
        return Following(translator, run)

    async def _start(self, thread: Thread, stream: RunStream[Any], said: Said | None = None) -> Following | None:
        """Raises what kept the run from beginning. None if there turned out to be nothing to run."""
        translator, begun = Translator(thread), asyncio.get_running_loop().create_future()
        run = self.runs.start(thread.session, lambda run: self._drive(run, stream, translator, said, begun))
        self._translators[run] = translator
        await asyncio.wait([begun, run.task], return_when=asyncio.FIRST_COMPLETED)
        if not begun.done():
            return None
        if isinstance(outcome := begun.result(), Exception):
            await run.wait()
            raise outcome
        following: Following = outcome
        return following

    async def _drive(
        self,
        run: Run[ag.BaseEvent],
        stream: RunStream[Any],
        translator: Translator,
        said: Said | None,
        begun: "asyncio.Future[Any]",
    ) -> None:
        thread, count = translator.thread, 0
        listening = asyncio.create_task(self._listen_for_stop(run, thread.session, thread.seq))
        try:
            async with stream:
                async for event in stream:
                    if event.seq > thread.seq + 1:  # Another process has had a turn since we read the log.
                        await thread.catch_up(self._store, before=event.seq)
                    run.publish(*translator.translate(event))
                    if event.type in ("run_started", "run_resumed") and not begun.done():
                        if said:
                            thread.begin_turn(said)
                        run.publish(*translator.update())
                        begun.set_result(Following(translator, run))
                    if (count := count + 1) % _EVENTS_BETWEEN_YIELDS == 0:
                        await asyncio.sleep(0)  # Or a burst would leave the quickest reader behind.
        except Exception as error:
            if not begun.done():
                begun.set_result(error)
            elif isinstance(error, ConfigurationError) and error.result and error.result.status == "paused":
                _log.info("an answer in the session %s would not do, so it asks again", thread.session)
            else:
                _log.error("the run of the session %s failed", thread.session, exc_info=error)
        finally:
            listening.cancel()
            with contextlib.suppress(StrategraphError):  # The client is then told that the run was interrupted.
                if run.task.cancelling() and run not in self._stopped:
                    await self._mark_as_shut_down(thread)
                if thread.status == "running":  # A stream that is cancelled does not give its last events.
                    await thread.catch_up(self._store)
            run.publish(*translator.closing())

    async def _mark_as_shut_down(self, thread: Thread) -> None:
        """So that it goes on when its client is back, unlike one that was told to stop."""
        for last in (await self._store.read(thread.session, thread.seq))[-1:]:
            if last.type == "run_ended" and last.data["status"] == "cancelled":
                again = dataclasses.replace(last, seq=last.seq + 1, data=last.data | {"shutdown": True})
                await self._store.append(thread.session, last.seq, [again])

    async def _mark_as_killed(self, thread: Thread) -> None:
        """So that a new message starts a turn, as after a shutdown. It may be that the run cannot be resumed."""
        for last in await self._store.read(thread.session, thread.seq - 1, limit=1):
            ending = {"status": "cancelled", "shutdown": True}
            event = Event(last.session, last.seq + 1, last.run, "", last.step, "run_ended", time.time(), ending)
            await self._store.append(thread.session, last.seq, [event])

    # Runs in other processes.

    async def _is_running_elsewhere(self, session: str) -> bool:
        try:
            async with self._store.claim(session):
                return False
        except SessionError:
            return True

    def _watch(self, thread: Thread) -> Following:
        """Tokens are never stored, so each message comes whole."""

        async def poll(run: Run[ag.BaseEvent]) -> None:
            is_alive = True
            while thread.status == "running" and is_alive:
                await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
                is_alive = await self._is_running_elsewhere(thread.session)
                for event in await self._store.read(thread.session, thread.seq):
                    run.publish(*translator.translate(event))
            run.publish(*translator.closing())

        if not (run := self._watches.get(thread.session)):
            run = self._watches.start(thread.session, poll)
            translator = self._translators[run] = Translator(thread)
        return self._follow(run, thread)

    async def _stop_elsewhere(self, thread: Thread) -> None:
        """Only its run may write to a busy session, so the request is a log of its own, for as long as it takes."""
        name = _stop_request(thread.session)
        request = Event(name, 1, "", "", 0, "custom.stop", time.time(), {"seq": thread.seq})
        with contextlib.suppress(SessionError):  # It has been asked already.
            await self._store.append(name, 0, [request])
        try:
            for _ in range(int(_SECONDS_TO_STOP / _SECONDS_BETWEEN_TRIES)):
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
                if any(event.type == "run_ended" for event in await self._store.read(thread.session, thread.seq)):
                    return
        finally:
            with contextlib.suppress(SessionError):
                await self._store.delete(name)
        raise HTTPException(409, "The run is in another process, which has not stopped it. Try again.")

    async def _listen_for_stop(self, run: Run[ag.BaseEvent], session: str, began_after: int) -> None:
        while True:
            await asyncio.sleep(2 * _SECONDS_BETWEEN_POLLS)
            with contextlib.suppress(SessionError, StoreError):
                for request in await self._store.read(_stop_request(session)):
                    if request.data["seq"] > began_after:
                        return await self._stop(run)
                    await self._store.delete(request.session)  # It was for an earlier run.


def _stop_request(session: str) -> str:
    return f"{session}-stop"

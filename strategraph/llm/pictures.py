"""Which pictures or documents a provider does not take. Its error seldom says which, so that is found by trying."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from strategraph.llm import failures
from strategraph.llm.attachments import Document, Image
from strategraph.llm.messages import Message

_TRIED_ALONE = 4


@dataclass(frozen=True)
class PictureLimits:
    """For pictures, or else for documents: a model may take either without the other."""

    most: int | None = None
    """In one request. The latest are sent."""
    refused: frozenset[frozenset[int]] = frozenset()
    """Hashes of URLs. In a group of several, any might be the bad one, so it counts only where all of it is present."""
    of_documents: bool = False

    def covers(self, image: Image) -> bool:
        return isinstance(image, Document) == self.of_documents

    def is_blamed(self, messages: Sequence[Message], error: Exception) -> bool:
        if not (sent := self.taken(messages)):
            return False
        if self.of_documents:
            return failures.is_about_documents(error, sent)
        return failures.is_about_pictures(error, sum(map(len, sent)))

    def takes_current(self, messages: Sequence[Message]) -> bool:
        """Whether it takes all that came with the user's latest request, and with the results since."""
        urls: set[str] = set()
        for message in reversed(messages):
            urls.update(image.url for image in message.images if self.covers(image))
            if message.role == "user" and message.origin == "user":
                break
        return urls <= set(self.taken(messages))

    def taken(self, messages: Sequence[Message]) -> list[str]:
        urls = [image.url for message in messages for image in message.images if self.covers(image)]
        present = set(map(hash, urls))
        bad = {key for group in self.refused if group <= present for key in group}
        urls = [url for url in urls if hash(url) not in bad]
        return urls if self.most is None else urls[max(len(urls) - self.most, 0) :]

    def apply(self, messages: Sequence[Message]) -> Sequence[Message]:
        """With a note in place of each one that is not taken."""
        if self.most is None and not self.refused:
            return messages
        taken, shown = self.taken(messages), []
        for message in reversed(messages):
            kept: list[Image] = []
            notes: list[str] = []
            for image in reversed(message.images):
                if not self.covers(image):
                    kept.insert(0, image)
                elif taken[-1:] == [image.url]:
                    kept.insert(0, image)
                    taken.pop()
                else:
                    notes.insert(0, _note(image))
            if notes:
                text = "\n".join(filter(None, [message.content, *notes]))
                message = replace(message, content=text, images=tuple(kept))
            shown.append(message)
        return shown[::-1]

    def tighter(self, messages: Sequence[Message], error: Exception) -> Iterator["PictureLimits"]:
        """The limits to try after this refusal, those that leave out the least first."""
        taken = self.taken(messages)
        most = None if self.of_documents else failures.most_pictures(error)
        if most is not None and most < len(taken):
            yield replace(self, most=most)
            return
        sent = list(dict.fromkeys(reversed(taken)))
        if failures.is_about("size", error):
            sent.sort(key=len, reverse=True)
            groups = [sent[:count] for count in range(1, _TRIED_ALONE + 1)]
        else:
            sent.sort(key=lambda url: url not in str(error))
            groups = [[url] for url in sent[:_TRIED_ALONE]]
        for group in dict.fromkeys(frozenset(map(hash, urls)) for urls in (*groups, sent)):
            yield replace(self, refused=self.refused | {group})


def _note(image: Image) -> str:
    what = f"The document {image.name}" if isinstance(image, Document) else "A picture"
    return f"[{what} is left out here, because this model did not take it.]"

"""Which pictures a provider does not take. Its error seldom says which one it means, so that is found by trying."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from strategraph.llm import failures
from strategraph.llm.messages import Image, Message

_TRIED_ALONE = 4
_NOTE = "[A picture is left out here, because this model did not take it.]"


@dataclass(frozen=True)
class PictureLimits:
    most: int | None = None
    """In one request. The latest are sent."""
    refused: frozenset[frozenset[int]] = frozenset()
    """Hashes of URLs. In a group of several, any might be the bad one, so it counts only where all of it is present."""

    def taken(self, messages: Sequence[Message]) -> list[str]:
        urls = [image.url for message in messages for image in message.images]
        present = set(map(hash, urls))
        bad = {key for group in self.refused if group <= present for key in group}
        urls = [url for url in urls if hash(url) not in bad]
        return urls if self.most is None else urls[max(len(urls) - self.most, 0) :]

    def apply(self, messages: Sequence[Message]) -> Sequence[Message]:
        """With a note in place of each picture that is not taken."""
        if self.most is None and not self.refused:
            return messages
        taken, shown = self.taken(messages), []
        for message in reversed(messages):
            kept: list[Image] = []
            for image in reversed(message.images):
                if taken[-1:] == [image.url]:
                    kept.insert(0, image)
                    taken.pop()
            if notes := [_NOTE] * (len(message.images) - len(kept)):
                text = "\n".join(filter(None, [message.content, *notes]))
                message = replace(message, content=text, images=tuple(kept))
            shown.append(message)
        return shown[::-1]

    def tighter(self, messages: Sequence[Message], error: Exception) -> Iterator["PictureLimits"]:
        """The limits to try after this refusal, those that leave out the least first."""
        taken = self.taken(messages)
        if (most := failures.most_pictures(error)) is not None and most < len(taken):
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


def current(messages: Sequence[Message]) -> set[str]:
    """The pictures of the user's latest request, and of the results since."""
    urls: set[str] = set()
    for message in reversed(messages):
        urls.update(image.url for image in message.images)
        if message.role == "user" and message.origin == "user":
            break
    return urls

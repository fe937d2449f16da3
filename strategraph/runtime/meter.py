"""Token accounting: the provider's last count, plus a calibrated estimate of what is new."""

from dataclasses import dataclass, field

_PRIOR_TOKENS = 400  # Keeps a provider's fixed overhead on a tiny request from skewing the scale.
_LEAST_PLAUSIBLE = 0.3  # Some servers count only what was not cached, or report a constant.
_ESTIMATE_SLACK = 0.85


@dataclass
class Meter:
    """Turns raw estimates of a request into the tokens that the provider would count."""

    scale: float = 1.0
    anchor: tuple[int, int] = (0, 0)
    """The provider's count of the last request and our raw estimate of it; zeros once the view changed."""
    windows: dict[str, int] = field(default_factory=dict)
    """By model, the window that overflows have taught this session."""
    largest_accepted: dict[str, int] = field(default_factory=dict)
    _proven: dict[str, int] | None = None
    """The windows as they were at the last accepted request, while there have only been overflows since."""

    def tokens(self, raw: int) -> int:
        reported, estimated = self.anchor
        return round(reported + (raw - estimated) * self.scale)

    def least_tokens(self, raw: int) -> int:
        reported, estimated = self.anchor
        return round(reported + (raw - estimated) * self.scale * (_ESTIMATE_SLACK if raw > estimated else 1))

    def observe(self, model: str, reported: int, raw: int) -> None:
        self._proven = None
        if reported >= raw * _LEAST_PLAUSIBLE:
            self.anchor = (reported, raw)
            self.scale = min((reported + _PRIOR_TOKENS) / (raw + _PRIOR_TOKENS), 3.0)
        self.largest_accepted[model] = max(self.largest_accepted.get(model, 0), self.tokens(raw))

    def learn_window(self, model: str, window: int) -> None:
        self._proven = dict(self.windows) if self._proven is None else self._proven
        self.windows[model] = window

    def forget_unproven_windows(self) -> None:
        """If no smaller request helped, the refusal may have had another cause."""
        if self._proven is not None:
            self.windows, self._proven = self._proven, None

    def drop_anchor(self) -> None:
        self.anchor = (0, 0)

    def window(self, model: str, configured: int | None) -> int | None:
        learnt = self.windows.get(model)
        return min(learnt, configured) if learnt and configured else learnt or configured

    def window_after_overflow(self, model: str, refused: int, stated: int | None, in_a_row: int) -> int:
        """The provider's stated limit if that explains the refusal, or else a guess below the request."""
        if stated and stated < refused:
            return stated
        guess = int(refused * (0.9 if stated else 0.75 / in_a_row))
        accepted = self.largest_accepted.get(model, 0)
        return max(guess, accepted if accepted < refused else 0, 1)

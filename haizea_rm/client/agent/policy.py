"""How much to lend: taken back quickly, given slowly, and not changed for noise."""

from collections import deque

CALM = 24  # readings in a row that must leave more to spare, before more is lent
ALARM = 2  # readings in a row that must leave too little, before any is taken back


class Allowance:
    """Of one resource: what is idle, less what is kept, in whole steps."""

    def __init__(self, keep: int, step: int) -> None:
        self._keep = keep
        self._step = step
        self._idle: deque[int] = deque(maxlen=CALM)
        self._lent = 0

    def after(self, idle: int) -> int:
        """What to lend, given one more reading."""
        self._idle.append(idle)
        lately = max(list(self._idle)[-ALARM:])
        # The owner may use half of what is kept before it costs anyone's work.
        if self._lent > self._in_steps(lately - self._keep // 2):
            self._lent = self._in_steps(lately - self._keep)
        self._lent = max(self._lent, self._in_steps(min(self._idle) - self._keep))
        return self._lent

    def _in_steps(self, amount: int) -> int:
        """The nearest: an idle machine is never quite idle."""
        return max(round(amount / self._step), 0) * self._step

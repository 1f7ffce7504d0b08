"""Keeping the page's confidences fitted to the person's marks and corrections."""

from contextlib import suppress

from fewcap.data.images.digests import Stamp
from fewcap.review.edit_session import EditSession
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.auditing.chance import Chances, judgements
from fewcap.runtime.errors import FewcapError

NEWS = 0.1  # the share of the corrections that must be new for another fit, which sorts every row again


class Refitting:
    def __init__(self, audit: Audit) -> None:
        self.audit, self.judged, self._fitted_on = audit, dict[str, bool](), dict[str, bool]()
        self.chances: Chances | None = None
        self._version: int | None = None  # the session's, when `judged` was read
        self._marks: Stamp | None = None

    def follow(self, session: EditSession, marks: Stamp | None) -> bool:
        """Say whether the rows' confidences have changed. `marks` is the stamp of the audit's table."""
        if (session.version, marks) == (self._version, self._marks):
            return False
        before, self.judged = self.chances, judgements(self.audit.drafts, session.record, session.edits)
        if marks != self._marks or len(self.judged.items() ^ self._fitted_on.items()) > NEWS * len(self._fitted_on):
            with suppress(FewcapError):  # a mark that cannot be read is named on the Audit screen
                self.chances, self._fitted_on = self.audit.chances(self.judged), self.judged
        if self.chances is not before:
            session.rate(self.chances.of if self.chances else {})
        self._version, self._marks = session.version, marks
        return self.chances is not before

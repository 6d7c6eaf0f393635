"""What the admin port needs of a gateway. A reload replaces some of it, so read it at each use."""

from typing import Protocol

from gatepost.admin.metrics import Metrics
from gatepost.audit.writer import AuditLog
from gatepost.config.model import Config
from gatepost.pins.book import PinBook
from gatepost.policy.approvals import Approvals
from gatepost.store.base import Store


class Services(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def store(self) -> Store: ...

    @property
    def audit(self) -> AuditLog: ...

    @property
    def pins(self) -> PinBook: ...

    @property
    def approvals(self) -> Approvals: ...

    @property
    def metrics(self) -> Metrics: ...

    @property
    def draining(self) -> bool: ...

"""The daemon's methods about offered capacity, typed."""

from collections.abc import Collection, Mapping

from haizea_rm.client.calls import Calls
from haizea_rm.client.structs import StatusStruct


class OfferCalls(Calls):
    def report_host(
        self,
        name: str,
        *,
        total: Mapping[str, float] | None = None,
        offers: Mapping[str, Mapping[str, float]] | None = None,
        rescind: Collection[str] = (),
    ) -> None:
        """`offers` are by id. Amounts are such as {"cpu": 2, "mem": 4096}."""
        listed = [{"id": offer_id, "resources": amounts} for offer_id, amounts in (offers or {}).items()]
        self._call(int, "report_host", name, {"total": total, "offers": listed, "rescind": rescind})

    def get_status(self) -> StatusStruct:
        return self._get(StatusStruct, "get_status")

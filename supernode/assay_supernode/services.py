"""The parts of one supernode, put together."""

from __future__ import annotations

import asyncio
import logging
import secrets

from assay_core.chain.history import History
from assay_core.config.home import Home
from assay_core.features.profiles import Listing
from assay_core.protocol.messages import Cancellation, Presence
from assay_supernode.cluster.peers import Peers
from assay_supernode.jobs.links import Links
from assay_supernode.requests.allowances import AllowanceReader
from assay_supernode.retrieval.catalogue import Catalogue
from assay_supernode.storage.store import Store

log = logging.getLogger(__name__)


class Services:
    def __init__(self, home: Home) -> None:
        self.home, self.key = home, home.key
        self.chain = home.chain()
        self.latest = self.chain.history()
        """The chain's state when it was last read, which is at least once a second."""
        self.name = self.latest.name_at(self.key.address)
        self.mark = secrets.token_hex(16)
        """By which providers tell this process from another coordinator."""
        self.store = Store(home.folder)
        self.peers = Peers(home.network, self.key, lambda: self.latest)
        self.catalogue = Catalogue()
        self.links = Links(self.chain, self.key, self._list)
        self.allowances = AllowanceReader(self.links)

    async def history(self) -> History:
        """The chain's state as of now."""
        await asyncio.to_thread(self.chain.history)
        self.latest = self.chain.last_history
        return self.latest

    def address_now(self, address: str) -> str:
        """The present address of the member that a seat names. It may have changed its key."""
        member = self.latest.member_at(address)
        return member.address if member else address

    def restock(self, history: History) -> None:
        """Make the catalogue hold the stored listings that the chain still stands by."""
        for entry in self.catalogue.entries():
            if not _offered(history, entry.listing.dataset):
                self.catalogue.remove(entry.listing.dataset)
        for listing in self.store.listings(
            [d for d in history.datasets if _offered(history, d) and not self.catalogue.get(d)]
        ):
            self.catalogue.put(listing, history.datasets[listing.dataset].provider)

    async def _list(self, provider: str, presence: Presence) -> None:
        history = await self.history()
        for listing in presence.listings:
            await asyncio.to_thread(self._accept, history, provider, listing)
        for request in presence.undecided:
            record = await asyncio.to_thread(self.store.request, request)
            if record and record.result.state == "cancelled":
                self.links.notify(provider, Cancellation(request=request))

    def _accept(self, history: History, provider: str, listing: Listing) -> None:
        record, owner = history.datasets.get(listing.dataset), history.member_at(provider)
        if not (
            record
            and owner
            and (record.provider, record.name) == (owner.name, listing.manifest.name)
            and record.listing == listing.digest()
        ):
            log.warning("%s sent a listing that is not the one on the chain", provider)
        elif _offered(history, record.id):
            known = self.catalogue.get(record.id)
            if known is None or known.listing != listing:
                self.store.put_listing(listing)
                self.catalogue.put(listing, owner.name)


def _offered(history: History, dataset: str) -> bool:
    record = history.datasets.get(dataset)
    return record is None or (not record.withdrawn and history.members[record.provider].active)

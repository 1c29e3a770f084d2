"""What every driver must do. A subclass gives the fixture `site`, with the hosts a and b."""

from contextlib import suppress

from haizea_rm.drivers.interface import DriverError, Presence
from tests.support.daemon import PATIENCE

VM = (1, 1)
RUNNING, SAVED = {VM: Presence.RUNNING}, {VM: Presence.SAVED}


def twice(call, *arguments):
    call(*arguments)
    call(*arguments)


class DriverContract:
    can_survey = True

    def expect(self, site, a, b, *guests):
        for name, vms in (("a", a), ("b", b)):
            host = site.hosts[name]
            survey = site.survey(host, [guest for guest in guests if guest.host == host])
            assert (survey and dict(survey.vms)) == (vms if self.can_survey else None)

    def test_a_whole_life_with_every_call_repeated(self, site):
        guest = site.guest()
        twice(site.start, guest)
        self.expect(site, RUNNING, {}, guest)
        twice(site.suspend, guest)
        self.expect(site, SAVED, {}, guest)
        moved = guest._replace(host=site.hosts["b"])
        twice(site.migrate, moved._replace(source=guest.host))
        self.expect(site, SAVED if site.driver.keeps_source else {}, SAVED, moved)
        twice(site.resume, moved)
        site.discard(VM, guest.host)
        self.expect(site, {}, RUNNING, moved)
        twice(site.stop, moved)
        self.expect(site, {}, {})
        assert site.driver.address(VM) == ""

    def test_a_vm_that_never_was_can_be_stopped_and_discarded(self, site):
        site.stop(site.guest())
        site.discard(VM, site.hosts["a"])
        self.expect(site, {}, {})

    def test_a_stopped_vm_can_start_afresh(self, site):
        guest = site.guest()
        for call in (site.start, site.suspend, site.stop, site.start):
            call(guest)
        self.expect(site, RUNNING, {}, guest)
        site.stop(guest)

    def test_a_stop_clears_the_source_of_a_move_too(self, site):
        guest = site.guest()
        site.start(guest)
        site.suspend(guest)
        site.stop(guest._replace(host=site.hosts["b"], source=guest.host))
        self.expect(site, {}, {})

    def test_a_stop_may_overtake_a_start(self, site):
        guest = site.guest()
        starting = site.begin("start", guest)
        site.stop(guest)
        with suppress(DriverError):
            starting.result(PATIENCE)
            site.stop(guest)
        self.expect(site, {}, {})

    def test_a_leftover_is_found_unasked_and_goes_alone(self, site):
        staying = site.guest()
        for call in [site.begin("start", guest) for guest in (staying, site.guest(lease_id=2))]:
            call.result(PATIENCE)
        self.expect(site, {**RUNNING, (2, 1): Presence.RUNNING}, {}, staying)
        twice(site.discard, (2, 1), site.hosts["a"])
        self.expect(site, RUNNING, {}, staying)
        site.stop(staying)

    def test_an_image_comes_and_goes_without_harm_to_a_vm(self, site):
        guest = site.guest()
        twice(site.transfer, guest.role.image, guest.role.image_size, [guest.host, site.hosts["b"]])
        site.start(guest)
        twice(site.evict, guest.role.image, guest.host)
        site.probe(guest.host)
        self.expect(site, RUNNING, {}, guest)
        site.stop(guest)

    def test_amending_is_done_once(self, site):
        request = site.guest().request
        assert site.driver.amend(request) == request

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

    def expect(self, site, a, b, *specs):
        for name, vms in (("a", a), ("b", b)):
            host = site.hosts[name]
            survey = site.survey(host, [spec for spec in specs if spec.host == host])
            assert (survey and dict(survey.vms)) == (vms if self.can_survey else None)

    def test_a_whole_life_with_every_call_repeated(self, site):
        spec = site.spec()
        twice(site.start, spec)
        self.expect(site, RUNNING, {}, spec)
        twice(site.suspend, spec)
        self.expect(site, SAVED, {}, spec)
        moved = spec._replace(host=site.hosts["b"])
        twice(site.migrate, moved._replace(source=spec.host))
        self.expect(site, SAVED if site.driver.keeps_source else {}, SAVED, moved)
        twice(site.resume, moved)
        site.discard(VM, spec.host)
        self.expect(site, {}, RUNNING, moved)
        twice(site.stop, moved)
        self.expect(site, {}, {})
        assert site.driver.address(VM) == ""

    def test_a_vm_that_never_was_can_be_stopped_and_discarded(self, site):
        site.stop(site.spec())
        site.discard(VM, site.hosts["a"])
        self.expect(site, {}, {})

    def test_a_stopped_vm_can_start_afresh(self, site):
        spec = site.spec()
        for call in (site.start, site.suspend, site.stop, site.start):
            call(spec)
        self.expect(site, RUNNING, {}, spec)
        site.stop(spec)

    def test_a_stop_clears_the_source_of_a_move_too(self, site):
        spec = site.spec()
        site.start(spec)
        site.suspend(spec)
        site.stop(spec._replace(host=site.hosts["b"], source=spec.host))
        self.expect(site, {}, {})

    def test_a_stop_may_overtake_a_start(self, site):
        spec = site.spec()
        starting = site.begin("start", spec)
        site.stop(spec)
        with suppress(DriverError):
            starting.result(PATIENCE)
            site.stop(spec)
        self.expect(site, {}, {})

    def test_a_leftover_is_found_unasked_and_goes_alone(self, site):
        staying = site.spec()
        for call in [site.begin("start", spec) for spec in (staying, site.spec(lease_id=2))]:
            call.result(PATIENCE)
        self.expect(site, {**RUNNING, (2, 1): Presence.RUNNING}, {}, staying)
        twice(site.discard, (2, 1), site.hosts["a"])
        self.expect(site, RUNNING, {}, staying)
        site.stop(staying)

    def test_an_image_comes_and_goes_without_harm_to_a_vm(self, site):
        spec = site.spec()
        twice(site.transfer, spec.role.image, spec.role.image_size, [spec.host, site.hosts["b"]])
        site.start(spec)
        twice(site.evict, spec.role.image, spec.host)
        site.probe(spec.host)
        self.expect(site, RUNNING, {}, spec)
        site.stop(spec)

    def test_amending_is_done_once(self, site):
        request = site.spec().request
        assert site.driver.amend(request) == request

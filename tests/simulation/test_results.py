import io

from haizea_rm.model.hosts import Host
from haizea_rm.model.resources import Resources
from haizea_rm.simulation.results import write_hosts


def test_hosts_are_listed_in_cores_and_their_names_stay_text():
    file = io.StringIO()
    write_hosts(file, [Host(1, "n1", Resources(250, 2048)), Host(2, "=a,b", Resources(1000, 512))])
    assert file.getvalue() == 'name,cpu,mem\nn1,2.5,2048\n"\'=a,b",10,512\n'

import pytest

from rigvitals.daemon.negotiation import choose_format, wants_gzip
from rigvitals.metrics.encoding import Format

OM = "application/openmetrics-text"
PROMETHEUS_2 = f"{OM};version=1.0.0,{OM};version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1"
PROMETHEUS_3 = (
    f"{OM};version=1.0.0;escaping=allow-utf-8;q=0.6,{OM};version=0.0.1;q=0.5,"
    "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"
)


@pytest.mark.parametrize(
    "accept",
    [PROMETHEUS_2, PROMETHEUS_3, OM, f"*/*, {OM}", f'text/plain;q=0.1, {OM.upper()}; version="1.0.0" ; q=0.2'],
)
def test_openmetrics_is_chosen(accept):
    assert choose_format(accept) is Format.OPENMETRICS


@pytest.mark.parametrize(
    "accept",
    ["", "*/*", "text/html", f"{OM};q=0.2,text/plain;q=0.9", f"{OM};q=0", f"{OM};version=2.0.0", f"text/plain,{OM}"]
    + [f"{OM};q={weight}" for weight in ("nan", "x", "-1", "")],
)
def test_text_is_chosen(accept):
    assert choose_format(accept) is Format.TEXT


def test_gzip_follows_its_weight():
    assert all(map(wants_gzip, ["gzip", "br, GZIP;q=0.5", "*"]))
    assert not any(map(wants_gzip, ["", "br", "gzip;q=0", "gzip;q=0, *", "identity, gzip;q=0.5"]))

"""What a running driver stores about itself, so that any login node can find its dashboard and its time to go."""

import getpass
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel, Field

from tcsys.campaign.paths import CampaignPaths
from tcsys.core import lease
from tcsys.core.storage import read_record, write_atomically


class ExpectedCost(NamedTuple):
    """What the driver expects of a whole case before it runs: this many `seconds`, on this many `ranks`."""

    seconds: float
    ranks: int


class DriverRecord(BaseModel, frozen=True):
    """driver.json. `cores` are those of all the workers that the driver may have, and `costs` are by case key."""

    host: str
    dashboard_port: int
    started: datetime | None = None
    cores: int = 0
    costs: dict[str, ExpectedCost] = Field(default_factory=dict)


class DashboardAccess(NamedTuple):
    """A dashboard's port and secret. They outlast the driver, so that an open page finds the next one."""

    port: int
    token: str


def load_driver(paths: CampaignPaths) -> DriverRecord | None:
    """Return the running driver's record, or None if there is no driver or it is still making its checks."""
    record = read_record(paths.driver) if lease.holder(paths.driver_lease) else None
    return DriverRecord.model_validate(record) if record else None


def load_access(paths: CampaignPaths) -> DashboardAccess | None:
    """Return the last dashboard's port and secret, or None if there was none or it is another user's."""
    try:
        port, token = paths.dashboard_access.read_text().split()
        return DashboardAccess(int(port), token)
    except OSError, ValueError:
        return None


def save_access(paths: CampaignPaths, access: DashboardAccess) -> None:
    with write_atomically(paths.dashboard_access) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_text(f"{access.port} {access.token}\n")


def describe_driver(paths: CampaignPaths, with_secret: bool = True) -> str:
    """Say whether a driver is running, and how to reach its dashboard."""
    if not lease.holder(paths.driver_lease):
        return "No driver is running."
    driver = load_driver(paths)
    if not driver:
        return "The driver is making its checks."
    access = load_access(paths)
    if not (access and with_secret):
        return (
            f"Dashboard: on {driver.host}. `tcsys campaign status` gives its address to the campaign's owner."
        )
    port = driver.dashboard_port
    return (
        f"Dashboard: http://127.0.0.1:{port}/campaign?token={access.token} on {driver.host}. "
        "From elsewhere, first run:\n"
        f"  ssh -N -L {port}:127.0.0.1:{port} -J LOGIN_NODE {getpass.getuser()}@{driver.host}"
    )

"""A session that reads inputs as engines do."""

from armnn.session import Session


class LenientSession(Session):
    """Lets one symbolic dimension have different sizes in different inputs."""

    _checks_symbols = False

"""The bounds of the service, and how it says no."""

MIB = 1 << 20

CONNECTIONS = 128
CONTEXTS = 32
REQUEST_BYTES = 8 * MIB
CODE_BYTES = 2 * MIB
ENV_BYTES = 100 << 10

# These count what one cell sends, as it is on the wire.
OUTPUT_BYTES = 16 * MIB
RESULT_BYTES = 16 * MIB
ALL_RESULTS_BYTES = 64 * MIB
RESULTS = 1000

START_SECONDS = 30
INTERRUPT_SECONDS = 5
SOCKET_SECONDS = 600


class Refusal(Exception):
    """What is missing has status 404, whatever it is, since the SDK shows that body and drops most others."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
